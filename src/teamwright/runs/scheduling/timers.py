"""Does the store's due work when its time comes.

To add a kind of work, put a `Kind` in `Timers.kinds`, and store each `Due` through a run's `Change` or `store.due.add`.
"""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from teamwright.errors import StorageError
from teamwright.runs.chores import every
from teamwright.store.due import DueStore
from teamwright.store.records import Due

logger = logging.getLogger("teamwright")

# How soon a process learns of work that another has added.
POLL_SECONDS = 1
RARE_POLL_SECONDS = 60
# The waits double from 2 seconds to an hour, so these tries take a day.
MOST_TRIES, LONGEST_WAIT = 35, 3600
# How long a process that is ending goes on working. Another does what is left.
LAST_SECONDS = 3


def next_try(item: Due, at_least: float = 0) -> float | None:
    """When work that has failed is due again, or None if it is given up."""
    if item.tries >= MOST_TRIES:
        return None
    return time.time() + min(max(2.0**item.tries, at_least), LONGEST_WAIT) * random.uniform(1, 1.1)


@dataclass(frozen=True)
class Kind:
    do: Callable[[Due], Awaitable[float | None]]
    """Returns when the work is due again, or None if it is over. After a crash or an error it is called again."""
    hold_seconds: float = 2
    """How long one call has the work to itself."""
    at_once: int = 100
    """The most calls in one process. Each kind has its own, so that a slow one holds up no other."""
    rare: bool = False
    """Only another config would have stored any. It is seldom looked for, until some is found."""


class Timers:
    def __init__(self, store: DueStore, only_own: bool = False) -> None:
        """With `only_own`, it does just the work that this process has stored under an `own_key`."""
        self.kinds: dict[str, Kind] = {}
        """Work of any other kind is left to other processes. With none, the store is not asked."""
        self._store, self._only_own = store, only_own
        self._at_work: defaultdict[str, set[asyncio.Task[None]]] = defaultdict(set)
        self._sooner = asyncio.Event()
        self._looking = asyncio.Lock()
        self._alarm: asyncio.TimerHandle | None = None
        self._look_for_rare_at = 0.0

    async def run(self) -> None:
        """Until cancelled."""
        try:
            await every(POLL_SECONDS, self._look, self._sooner)
        finally:
            for task in set().union(*self._at_work.values()):
                task.cancel()

    def look_now(self) -> None:
        self._look_for_rare_at = 0
        self._sooner.set()

    async def finish(self) -> None:
        """Gives a process that is about to end the time to do what is due now."""
        with suppress(TimeoutError, StorageError):
            async with asyncio.timeout(LAST_SECONDS):
                await self._look()
                await asyncio.gather(*set().union(*self._at_work.values()))

    async def _look(self) -> None:
        # So that `finish` sees the work that the loop is just taking.
        async with self._looking:
            await self._start_due()

    async def _start_due(self) -> None:
        with_rare = time.monotonic() >= self._look_for_rare_at
        kinds = {name: kind for name, kind in self.kinds.items() if with_rare or not kind.rare}
        earliest = await self._store.earliest(tuple(kinds), self._only_own) if kinds else {}
        if with_rare and not any(kinds[name].rare for name in earliest) and not self._sooner.is_set():
            self._look_for_rare_at = time.monotonic() + RARE_POLL_SECONDS
        now = time.time()
        if self._alarm:
            self._alarm.cancel()
        if coming := [at - now for at in earliest.values() if at > now]:
            self._alarm = asyncio.get_running_loop().call_later(min(coming), self.look_now)
        for name, at in earliest.items():
            kind, tasks = kinds[name], self._at_work[name]
            if at <= now and len(tasks) < kind.at_once:
                for item in await self._store.take(name, kind.at_once - len(tasks), kind.hold_seconds, self._only_own):
                    task = asyncio.create_task(self._do(kind, item))
                    tasks.add(task)
                    task.add_done_callback(tasks.discard)

    async def _do(self, kind: Kind, item: Due) -> None:
        try:
            await self._store.settle(item, await kind.do(item))
        except Exception as error:
            unforeseen = not isinstance(error, StorageError)
            logger.warning("Due work (%s) failed, and will be tried again: %s", item.kind, error, exc_info=unforeseen)
        self.look_now()
