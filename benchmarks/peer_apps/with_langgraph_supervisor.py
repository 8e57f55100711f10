"""langgraph-supervisor: the supervisor hands off, then forwards the worker's answer without writing it again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypedDict, cast

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import add_messages
from langgraph.managed import RemainingSteps
from langgraph_supervisor import create_forward_message_tool, create_supervisor
from openai import AsyncOpenAI

from benchmarks.peer_apps.serving import DATABASE, USES_RESPONSES, Peer, make_app
from benchmarks.team import MODEL, SUPERVISOR, SUPERVISOR_PROMPT, WORKERS


def add_once(left: Any, right: Any) -> list[BaseMessage]:
    """Drops the forwarded copy of an answer, which would double the history to store and send."""
    messages = cast(list[BaseMessage], add_messages(left, right))
    forwarded = len(messages) > 1 and messages[-1].name == SUPERVISOR and messages[-1].content == messages[-2].content
    return messages[:-1] if forwarded else messages


class State(TypedDict):
    messages: Annotated[list[BaseMessage], add_once]
    remaining_steps: RemainingSteps


class Supervisor:
    def __init__(self, client: AsyncOpenAI, saver: AsyncSqliteSaver) -> None:
        model = ChatOpenAI(
            model=MODEL,
            root_async_client=client,
            async_client=client.chat.completions,
            use_responses_api=USES_RESPONSES,
            store=False,
        )
        workers: list[Any] = [
            create_agent(model, [w.tool], system_prompt=w.prompt, name=w.name, checkpointer=False) for w in WORKERS
        ]
        self.graph = create_supervisor(
            workers,
            model=model,
            prompt=SUPERVISOR_PROMPT,
            tools=[create_forward_message_tool(SUPERVISOR)],
            supervisor_name=SUPERVISOR,
            state_schema=State,
            add_handoff_messages=False,
        ).compile(checkpointer=saver)

    async def answer(self, message: str, thread: str) -> str:
        state = await self.graph.ainvoke(*self._arguments(message, thread), durability="exit")
        return str(state["messages"][-1].text)

    async def stream(self, message: str, thread: str) -> AsyncIterator[str]:
        arguments = self._arguments(message, thread)
        parts: AsyncIterator[Any] = self.graph.astream(
            *arguments, stream_mode="messages", subgraphs=True, durability="exit"
        )
        async for _, (chunk, _) in parts:
            if isinstance(chunk, AIMessageChunk) and chunk.text:
                yield chunk.text

    @staticmethod
    def _arguments(message: str, thread: str) -> tuple[dict[str, Any], RunnableConfig]:
        return {"messages": [("user", message)]}, {"configurable": {"thread_id": thread}}


@asynccontextmanager
async def build(client: AsyncOpenAI) -> AsyncIterator[Peer]:
    async with AsyncSqliteSaver.from_conn_string(DATABASE) as saver:
        yield Supervisor(client, saver)


app = make_app(build)
