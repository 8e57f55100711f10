"""The journal of a run, as its owner writes it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from teamwright.context import Artifact
from teamwright.errors import StorageError
from teamwright.events import Event, ReasoningDelta, Stored, TextDelta
from teamwright.journal.state import JournalState
from teamwright.store.records import Change, RunRecord
from teamwright.store.runs import RunStore

# Events that follow one another within this time share a commit.
LINGER_SECONDS = 0.004
GATHER_SECONDS = 1 / 30
T = TypeVar("T")
RETRY_SECONDS = 1


class Fenced(Exception):
    """The run was cancelled, deleted or taken over, so this process may not write to it."""


class Voice(NamedTuple):
    """Who writes, and what kind of text."""

    agent: str
    scope: str
    final: bool = False
    is_reasoning: bool = False

    def delta(self, text: str) -> TextDelta | ReasoningDelta:
        if self.is_reasoning:
            return ReasoningDelta(agent=self.agent, scope=self.scope, delta=text)
        return TextDelta(agent=self.agent, scope=self.scope, delta=text, final=self.final)


class Audience(Protocol):
    def listening(self, run_id: str) -> bool: ...

    def publish(self, run: RunRecord, events: Sequence[Event]) -> None: ...

    def interrupt(self, run_id: str, error: StorageError) -> None: ...


class Writer:
    """Commits events in order without making the run wait, and shows them to clients once they are committed."""

    def __init__(self, store: RunStore, run: RunRecord, state: JournalState, audience: Audience) -> None:
        self.state = state
        self.fenced = False
        self._store, self._run, self._audience = store, run, audience
        self._next = Change([])
        self._unpublished: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None
        self._writer: asyncio.Task[None] | None = None
        self._committed: list[asyncio.Future[None]] = []
        self._tokens: dict[Voice, list[str]] = {}
        self._gathering: asyncio.TimerHandle | None = None

    @property
    def listening(self) -> bool:
        return self._audience.listening(self._run.id)

    def add(self, event: Stored, artifacts: Sequence[Artifact] = ()) -> None:
        """Does nothing if the key is recorded, so replayed code may add its events again."""
        if event.key in self.state.records:
            return
        self._show_tokens()
        self.state.add(event)
        self._next.events.append(event)
        self._next.artifacts += artifacts
        self._unpublished.append(event)
        if not self._timer and not self._writer:
            self._timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.commit_soon)

    def say(self, voice: Voice, token: str) -> None:
        """The first token is shown at once. Those that follow it share deltas, still often enough to look smooth."""
        self._tokens.setdefault(voice, []).append(token)
        if not self._gathering:
            self._gather()

    def commit_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if not self._writer and self._unpublished and not self.fenced:
            self._writer = asyncio.create_task(self._write())

    async def flush(self) -> None:
        """Waits until everything added so far is on disk."""
        self._show_tokens()
        if self._unpublished and not self.fenced:
            self._committed.append(committed := asyncio.get_running_loop().create_future())
            self.commit_soon()
            await committed
        if self.fenced:
            raise Fenced

    async def close(self, change: Change) -> None:
        """Commits the run's last events together with its new status."""
        self._show_tokens()
        self._unpublished += change.events
        change.events[:0], change.artifacts = self._next.events, self._next.artifacts
        self._next = change
        await self.flush()

    def abandon(self) -> None:
        self.fenced = True
        if self._writer:
            self._writer.cancel()
        if self._gathering:
            self._gathering.cancel()
            # Its context refers to the run, which would then stay until the next collection.
            self._gathering = None

    def _gather(self) -> None:
        self._gathering = asyncio.get_running_loop().call_later(GATHER_SECONDS, self._gather) if self._tokens else None
        self._show_tokens()

    def _show_tokens(self) -> None:
        """They go after any event that came before them."""
        if not self._tokens:
            return
        deltas = [voice.delta("".join(tokens)) for voice, tokens in self._tokens.items()]
        self._tokens.clear()
        if self._unpublished:
            self._unpublished += deltas
            self.commit_soon()
        elif not self.fenced:
            self._audience.publish(self._run, deltas)

    async def _write(self) -> None:
        waiting: list[asyncio.Future[None]] = []
        try:
            while self._unpublished:
                change, self._next = self._next, Change([])
                waiting, self._committed = self._committed, []
                count = len(self._unpublished)
                if change.events and not await self._append(change):
                    break
                self._audience.publish(self._run, self._unpublished[:count])
                del self._unpublished[:count]
                _wake(waiting)
        finally:
            self.fenced = self.fenced or bool(self._unpublished)
            self._writer = None
            _wake(waiting + self._committed)

    async def _append(self, change: Change) -> bool:
        """Keeps trying while the database is down: a finished tool's result exists nowhere else."""
        unsure = False
        while True:
            try:
                return await self._store.append(self._run, change, unsure)
            except StorageError as error:
                self._audience.interrupt(self._run.id, error)
                unsure = True
                await asyncio.sleep(RETRY_SECONDS)


def _wake(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


async def patiently(read: Callable[[], Awaitable[T]]) -> T:
    """A run outlasts an outage of the database, so what it must know before it goes on is read until that works."""
    while True:
        try:
            return await read()
        except StorageError:
            await asyncio.sleep(RETRY_SECONDS)
