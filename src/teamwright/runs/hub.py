"""Passes events from the runs in this process to whoever follows them here."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Container, Sequence
from itertools import groupby
from operator import attrgetter
from weakref import ref

from teamwright.errors import Unavailable
from teamwright.events import SETTLED, Checkpoint, Done, Event, Message, ReasoningDelta, Status, TextDelta
from teamwright.runs.reach import Whose
from teamwright.store.records import RunRecord
from teamwright.store.runs import RunStore

logger = logging.getLogger("teamwright")

Observer = Callable[[RunRecord, Sequence[Event]], None]
"""Told of a run's stored events once they are committed, in the process that committed them."""

# A reader who is this many events behind gets longer deltas, and fewer.
JOIN_AFTER = 2000


class Subscription:
    """One reader's place in a run. Whatever it misses, it reads from the store."""

    def __init__(self, store: RunStore, run_id: str, caller: str, after: int, deltas: bool) -> None:
        self.run_id, self.caller, self.deltas = run_id, caller, deltas
        self.reader: Whose = caller
        """Who reads. `caller` is whose run it is."""
        self.view: Callable[[list[Event]], list[Event]] = list
        """Gives what the reader may see of a batch."""
        self.after = after
        """The last stored event that the reader has, or does not want."""
        self.awaits_end = False
        """The reader wants only the reply, so nothing before `done` need wake it."""
        self.stale = True
        self.error: Unavailable | None = None
        self.backlog: list[Event] = []
        self.woken = asyncio.Event()
        self._store = store
        self._join_at = JOIN_AFTER

    def offer(self, events: Sequence[Event], stored: Sequence[Event]) -> None:
        """`stored` are those of the events that are no deltas."""
        self.backlog += events if self.deltas else stored
        if len(self.backlog) > self._join_at:
            self.backlog = _join_deltas(self.backlog)
            self._join_at = 2 * len(self.backlog) + JOIN_AFTER
        if self.awaits_end and not _ends(stored):
            return
        if stored or self.deltas:
            self.woken.set()

    async def batches(self) -> AsyncIterator[list[Event]]:
        """Ends when the run ends or pauses. An empty batch is a chance to keep a connection alive."""
        # For a reader who comes late, what is stored goes before any delta.
        late = self.stale and not any(event.seq == self.after + 1 for event in self.backlog)
        while True:
            self.woken.clear()
            batch, over, late = [] if late else self._take_backlog(), False, False
            if self.stale and not _ends(batch):
                over = await self._catch_up()
                batch += self._take_backlog()
            yield self.view(past_pauses_as_status(batch))
            if over or _ends(batch):
                return
            if self.error and not self.backlog:
                raise self.error
            await self.woken.wait()

    async def _catch_up(self) -> bool:
        """Puts the events that were not heard before those that were. True if there is nothing left to wait for."""
        self.stale = False
        run, missed = await self._store.read_shared(self.run_id, self.caller, self.after)
        if not missed:
            self.after = min(self.after, run.last_seq)
        if heard := [event.seq for event in self.backlog if event.seq and event.seq > self.after]:
            self.backlog[:0] = missed[: heard[0] - self.after - 1]
            return False
        self.backlog = [*missed, *([] if _ends(missed) else self.backlog)]
        return run.status in SETTLED and not missed

    def _take_backlog(self) -> list[Event]:
        batch: list[Event] = []
        for place, event in enumerate(self.backlog):
            if event.seq is None:
                batch.append(event)
            elif event.seq == self.after + 1:
                batch.append(event)
                self.after += 1
            elif event.seq > self.after:
                # Another process has written in between. What follows waits until that has been read.
                self.backlog, self.stale = self.backlog[place:], True
                self.woken.set()
                return batch
        self.backlog = []
        return batch


def _ends(events: Sequence[Event]) -> bool:
    return bool(events) and isinstance(events[-1], Done)


def _join_deltas(events: list[Event]) -> list[Event]:
    """Makes each agent's deltas between two stored events one, so a slow reader holds no more than the run does."""
    joined: list[Event] = []
    for _, stretch in groupby(events, attrgetter("seq")):
        pieces: dict[tuple[str, str], list[TextDelta | ReasoningDelta]] = {}
        for event in stretch:
            if isinstance(event, (TextDelta, ReasoningDelta)):
                pieces.setdefault((event.type, event.scope), []).append(event)
            else:
                joined.append(event)
        joined += [alike[0].model_copy(update={"delta": "".join(e.delta for e in alike)}) for alike in pieces.values()]
    return joined


def past_pauses_as_status(events: Sequence[Event]) -> list[Event]:
    """Clients stop at `done`, so a pause that has since been lifted is shown as a status."""
    return [
        Status(
            **event.model_dump(include={"agent", "scope", "seq", "at"}),
            status=event.result["run"]["status"],
            reason="paused",
        )
        if isinstance(event, Done) and event is not events[-1]
        else event
        for event in events
    ]


class Hub:
    def __init__(self, store: RunStore) -> None:
        self.observers: list[Observer] = []
        self._store = store
        self._closed: Unavailable | None = None
        # Held weakly, so a reader that goes away needs no cleaning up.
        self._subscriptions: dict[str, list[ref[Subscription]]] = {}
        self._written: dict[str, dict[str, list[Event]]] = {}
        """By run and scope: the deltas of the model replies that are under way."""

    def subscribe(self, run_id: str, caller: str, after: int = 0, deltas: bool = False) -> Subscription:
        subscription = Subscription(self._store, run_id, caller, after, deltas)
        subscription.error = self._closed
        self._subscriptions.setdefault(run_id, []).append(ref(subscription))
        return subscription

    def listening(self, run_id: str) -> bool:
        """A listener who has had deltas and is gone may only be reloading a page."""
        return run_id in self._written or any(one.deltas for one in self._readers(run_id))

    def written(self, run_id: str) -> list[Event]:
        """What the run's unfinished model replies have streamed so far."""
        return _join_deltas([delta for deltas in self._written.get(run_id, {}).values() for delta in deltas])

    def forget(self, run_id: str) -> None:
        """This process has stopped working on the run."""
        self._written.pop(run_id, None)

    def _readers(self, run_id: str) -> list[Subscription]:
        return [reader for weak in self._subscriptions.get(run_id, ()) if (reader := weak())]

    def _keep_written(self, run_id: str, events: Sequence[Event]) -> None:
        for event in events:
            if not event.seq:
                self._written.setdefault(run_id, {}).setdefault(event.scope, []).append(event)
            elif run_id not in self._written:
                continue
            elif isinstance(event, Done):
                self.forget(run_id)
            elif isinstance(event, Status | Checkpoint) or (isinstance(event, Message) and event.via != "middleware"):
                self._written[run_id].pop(event.scope, None)

    def publish(self, run: RunRecord, events: Sequence[Event]) -> None:
        self._keep_written(run.id, events)
        if stored := [event for event in events if event.seq]:
            for observer in self.observers:
                try:
                    observer(run, stored)
                except Exception:
                    logger.exception("Could not log or measure run %s", run.id)
        for subscription in self._readers(run.id):
            subscription.offer(events, stored)

    def interrupt(self, run_id: str, error: Unavailable) -> None:
        """Ends the wait of the run's readers. The run itself is not over."""
        for subscription in self._readers(run_id):
            subscription.error = error
            subscription.woken.set()

    def close(self, error: Unavailable) -> None:
        """Ends the wait of every reader, also of those whose requests are still on their way."""
        self._closed = error
        for run_id in self._subscriptions:
            self.interrupt(run_id, error)

    def poll(self, local: Container[str], keep_alive: bool) -> None:
        """Has the readers of runs that are elsewhere look in the store."""
        for run_id in list(self._subscriptions):
            subscriptions = self._readers(run_id)
            self._subscriptions[run_id] = [*map(ref, subscriptions)]
            if not subscriptions:
                del self._subscriptions[run_id]
            elif keep_alive or run_id not in local:
                for subscription in subscriptions:
                    subscription.stale = subscription.stale or not keep_alive
                    subscription.woken.set()
