"""Passes events from the runs in this process to whoever follows them here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Container, Sequence
from weakref import WeakSet

from teamwright.errors import Unavailable
from teamwright.events import SETTLED, Done, Event, Status
from teamwright.store.records import RunRecord
from teamwright.store.runs import RunStore

logger = logging.getLogger("teamwright")

Observer = Callable[[RunRecord, Sequence[Event]], None]
"""Told of a run's stored events once they are committed, in the process that committed them."""

LONGEST_BACKLOG = 5000


class Subscription:
    """One reader's place in a run. Whatever it misses, it reads from the store."""

    def __init__(self, store: RunStore, run_id: str, caller: str | None, after: int, deltas: bool) -> None:
        self.run_id, self.deltas = run_id, deltas
        self.stale = True
        self.error: Unavailable | None = None
        self.backlog: list[Event] = []
        self.woken = asyncio.Event()
        self._store, self._caller, self._after = store, caller, after

    def offer(self, events: Sequence[Event]) -> None:
        self.backlog += events if self.deltas else [event for event in events if event.seq]
        if len(self.backlog) > LONGEST_BACKLOG:
            self.backlog, self.stale = [], True
        self.woken.set()

    async def batches(self) -> AsyncIterator[list[Event]]:
        """Ends when the run ends or pauses. An empty batch is a chance to keep a connection alive."""
        while True:
            self.woken.clear()
            batch, over = self._take_backlog(), False
            if self.stale and not (batch and isinstance(batch[-1], Done)):
                self.stale = False
                run, missed = await self._store.read(self.run_id, self._caller, self._after)
                batch += missed
                over = run.status in SETTLED and not missed
                self._after = (missed[-1].seq or 0) if missed else min(self._after, run.last_seq)
            yield past_pauses_as_status(batch)
            if over or (batch and isinstance(batch[-1], Done)):
                return
            if self.error and not self.backlog:
                raise self.error
            await self.woken.wait()

    def _take_backlog(self) -> list[Event]:
        batch: list[Event] = []
        for place, event in enumerate(self.backlog):
            if event.seq is None:
                batch.append(event)
            elif event.seq == self._after + 1:
                batch.append(event)
                self._after += 1
            elif event.seq > self._after:
                # Another process has written in between. What follows waits until that has been read.
                self.backlog, self.stale = self.backlog[place:], True
                self.woken.set()
                return batch
        self.backlog = []
        return batch


def past_pauses_as_status(events: Sequence[Event]) -> list[Event]:
    """Clients stop at `done`, so a pause that has since been lifted is shown as a status."""
    return [
        Status(**event.model_dump(include={"agent", "scope", "seq", "at"}), status="awaiting_approval", reason="paused")
        if isinstance(event, Done) and event is not events[-1]
        else event
        for event in events
    ]


class Hub:
    def __init__(self, store: RunStore) -> None:
        self.observers: list[Observer] = []
        self._store = store
        # Held weakly, so a reader that goes away needs no cleaning up.
        self._subscriptions: dict[str, WeakSet[Subscription]] = {}

    def subscribe(self, run_id: str, caller: str | None, after: int = 0, deltas: bool = False) -> Subscription:
        subscription = Subscription(self._store, run_id, caller, after, deltas)
        self._subscriptions.setdefault(run_id, WeakSet()).add(subscription)
        return subscription

    def listening(self, run_id: str) -> bool:
        return any(subscription.deltas for subscription in self._subscriptions.get(run_id, ()))

    def publish(self, run: RunRecord, events: Sequence[Event]) -> None:
        if stored := [event for event in events if event.seq]:
            for observer in self.observers:
                try:
                    observer(run, stored)
                except Exception:
                    logger.exception("Could not log or measure run %s", run.id)
        for subscription in self._subscriptions.get(run.id, ()):
            subscription.offer(events)

    def interrupt(self, run_id: str, error: Unavailable) -> None:
        """Ends the wait of the run's readers. The run itself is not over."""
        for subscription in self._subscriptions.get(run_id, ()):
            subscription.error = error
            subscription.woken.set()

    def interrupt_all(self, error: Unavailable) -> None:
        for run_id in self._subscriptions:
            self.interrupt(run_id, error)

    def poll(self, local: Container[str], keep_alive: bool) -> None:
        """Has the readers of runs that are elsewhere look in the store."""
        for run_id, subscriptions in list(self._subscriptions.items()):
            if not subscriptions:
                del self._subscriptions[run_id]
            elif keep_alive or run_id not in local:
                for subscription in subscriptions:
                    subscription.stale = subscription.stale or not keep_alive
                    subscription.woken.set()
