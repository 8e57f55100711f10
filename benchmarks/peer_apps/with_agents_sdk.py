"""The OpenAI Agents SDK: the supervisor hands off, and the worker answers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    TResponseInputItem,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

from benchmarks.peer_apps.serving import DATABASE, USES_RESPONSES, Peer, make_app
from benchmarks.team import MODEL, SUPERVISOR, SUPERVISOR_PROMPT, WORKERS


def questions_and_answers(history: list[TResponseInputItem], new: list[TResponseInputItem]) -> list[TResponseInputItem]:
    """Leaves out earlier turns' handoffs and tool calls, which would triple the messages to send."""
    return [item for item in history if "role" in item] + new


class Handoffs:
    def __init__(self, client: AsyncOpenAI) -> None:
        model = (OpenAIResponsesModel if USES_RESPONSES else OpenAIChatCompletionsModel)(MODEL, client)
        self.config = RunConfig(
            model=model,
            model_settings=ModelSettings(store=False),
            session_input_callback=questions_and_answers,
            tracing_disabled=True,
        )
        self.supervisor: Agent[None] = Agent(
            SUPERVISOR,
            instructions=SUPERVISOR_PROMPT,
            handoffs=[
                Agent(w.name, handoff_description=w.description, instructions=w.prompt, tools=[function_tool(w.tool)])
                for w in WORKERS
            ],
        )

    async def answer(self, message: str, thread: str) -> str:
        with closing(SQLiteSession(thread, DATABASE)) as session:
            return str(
                (await Runner.run(self.supervisor, message, session=session, run_config=self.config)).final_output
            )

    async def stream(self, message: str, thread: str) -> AsyncIterator[str]:
        with closing(SQLiteSession(thread, DATABASE)) as session:
            run = Runner.run_streamed(self.supervisor, message, session=session, run_config=self.config)
            async for event in run.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    yield event.data.delta


@asynccontextmanager
async def build(client: AsyncOpenAI) -> AsyncIterator[Peer]:
    set_tracing_disabled(True)
    # While one connection stays open, closing a request's own does not checkpoint and delete SQLite's log.
    with closing(SQLiteSession("held-open", DATABASE)) as held:
        await held.get_items()
        yield Handoffs(client)


app = make_app(build)
