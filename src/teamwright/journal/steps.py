"""The two things that an agent can do: take a step, which happens once, and wait for a response."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from teamwright.context import Artifact
from teamwright.errors import RunError
from teamwright.events import Approval, Event, Question, Stored, Timer
from teamwright.journal import keys
from teamwright.journal.state import JournalState
from teamwright.journal.writer import Writer

E = TypeVar("E", bound=Stored)


class Halt(Exception):
    """This branch cannot go on now: it waits, or the run has failed or is being handed over."""


@dataclass
class Play:
    """Says whether a run that is being played from its start may begin anything new."""

    writer: Writer
    failure: RunError | None = None
    failed_scopes: set[str] = field(default_factory=set)
    draining: bool = False
    tools_running: int = 0
    unreached: set[str] = field(default_factory=set)
    """The keys of recorded work that the replay has yet to come to."""
    held: bool = False
    """A branch came to new work before the replay had reached all recorded work."""
    giving_way: asyncio.Event | None = None
    """Branches with new work wait for this, so that they go on in the order in which they came."""
    in_turn: Callable[[str], Awaitable[None]] | None = None
    """For `replay`: holds a call, by its id, until all has ended that had when the recorded run judged it."""

    def fail(self, error: RunError, scope: str | None = None) -> Halt:
        """Calls in flight finish and are recorded. No new one starts. `scope` is the agent's at fault, if one is."""
        self.failed_scopes.add(scope or self.writer.state.root.id)
        self.failure = self.failure or error
        return Halt()

    def config_changed(self, what: str) -> Halt:
        message = f"The config changed while this run was under way: {what}. Nothing further was run. Ask again."
        return self.fail(RunError(message, "config_changed"))

    def ensure_alive(self) -> None:
        if self.failure or self.draining or self.writer.fenced:
            raise Halt

    async def give_way(self) -> None:
        """Lets parallel calls reach their records. Otherwise each decision on one of them would take a second play."""
        if not self.giving_way:
            self.giving_way = asyncio.Event()
            asyncio.get_running_loop().call_soon(self.giving_way.set)
        await self.giving_way.wait()
        self.giving_way = None

    def ensure_replayed(self) -> None:
        # Once one branch is held, all are, so that they go on together in the next play.
        self.held = self.held or bool(self.unreached)
        if self.held:
            raise Halt


class Screen(Protocol):
    async def withholds(self, event: Event) -> bool: ...


@dataclass(frozen=True)
class Journal:
    """The journal as one agent uses it for one task. It gives each event its key, agent and scope."""

    play: Play
    agent: str
    scope: str
    screen: Screen | None = None

    @property
    def state(self) -> JournalState:
        return self.play.writer.state

    def recall(self, key: str, kind: type[E]) -> E | None:
        """The record under `key`, which now counts as reached."""
        recorded = self.state.get(key, kind)
        if recorded:
            self.play.unreached.discard(key)
        return recorded

    async def step(self, key: str, kind: type[E], produce: Callable[[], Awaitable[E]]) -> E:
        """Returns the record, or does the work and records it.

        `produce` may record its event itself, if that must happen while it still holds something.
        """
        recorded = self.recall(key, kind)
        if recorded:
            return recorded
        if self.play.unreached or self.play.giving_way:
            await self.play.give_way()
        self.play.ensure_replayed()
        return await self.record(key, await produce())

    async def mark(self, key: str, event: E) -> E:
        """A step with no work to do."""

        async def produce() -> E:
            return event

        return await self.step(key, type(event), produce)

    async def wait(self, key: str, request: Approval | Question | Timer, kind: type[E]) -> E:
        """Records the request once, and returns the response to it. Until there is one, this branch halts."""
        request.id = keys.request_id(key)
        if key not in self.state.records:
            self.play.ensure_alive()
        await self.mark(key, request)
        response = self.recall(keys.response(request.id), kind)
        if response is None:
            raise Halt
        return response

    async def record(self, key: str, event: E, artifacts: Sequence[Artifact] = ()) -> E:
        if key not in self.state.records:
            event.withheld = await self.withholds(event)
            self.add(key, event, artifacts)
        return event

    async def withholds(self, event: Event) -> bool:
        return event.withheld or (self.screen is not None and await self.screen.withholds(event))

    def add(self, key: str, event: Stored, artifacts: Sequence[Artifact] = ()) -> None:
        """Records an event that has been screened, or that holds no text."""
        event.key, event.agent, event.scope = key, self.agent, self.scope
        self.play.writer.add(event, artifacts)
