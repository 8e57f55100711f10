"""Agno: a team whose members respond directly."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run.team import RunContentEvent
from agno.team import Team
from openai import AsyncOpenAI

from benchmarks.peer_apps.serving import DATABASE, USES_RESPONSES, Peer, make_app
from benchmarks.team import MODEL, SUPERVISOR, SUPERVISOR_PROMPT, WORKERS

ALL_TURNS = 1000


class AgnoTeam:
    def __init__(self, client: AsyncOpenAI) -> None:
        def model() -> OpenAIChat | OpenAIResponses:
            if USES_RESPONSES:
                return OpenAIResponses(id=MODEL, async_client=client, store=False)
            return OpenAIChat(id=MODEL, async_client=client)

        self.team = Team(
            name=SUPERVISOR,
            model=model(),
            instructions=SUPERVISOR_PROMPT,
            members=[
                Agent(
                    id=w.name,
                    role=w.description,
                    model=model(),
                    system_message=w.prompt,
                    tools=[w.tool],
                    telemetry=False,
                )
                for w in WORKERS
            ],
            respond_directly=True,
            db=SqliteDb(db_file=DATABASE),
            cache_session=True,
            add_history_to_context=True,
            num_history_runs=ALL_TURNS,
            add_team_history_to_members=True,
            num_team_history_runs=ALL_TURNS,
            stream_member_events=False,
            telemetry=False,
        )

    async def answer(self, message: str, thread: str) -> str:
        return str((await self.team.arun(message, session_id=thread)).content)

    async def stream(self, message: str, thread: str) -> AsyncIterator[str]:
        async for event in self.team.arun(message, session_id=thread, stream=True):
            if isinstance(event, RunContentEvent) and event.content:
                yield event.content


@asynccontextmanager
async def build(client: AsyncOpenAI) -> AsyncIterator[Peer]:
    yield AgnoTeam(client)


app = make_app(build)
