"""Wakes sleeping runs, and rejects the approvals that have expired."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from teamwright.errors import NotFound, RateLimited, StorageError
from teamwright.events import Done, Event
from teamwright.runs import transitions
from teamwright.runs.dispatcher import Dispatcher
from teamwright.runs.scheduling.timers import POLL_SECONDS, Kind, Timers
from teamwright.store import usage
from teamwright.store.due import ALARM
from teamwright.store.records import Due, RunRecord
from teamwright.store.runs import Admit
from teamwright.text import Json, seconds_of

RETRY_SECONDS = 0.25
# Each time that an alarm finds its user at the cap, its row is put off by this much more.
PUT_OFF_SECONDS = 2


def next_alarm(run: Json) -> float | None:
    """When the run of a reply next goes on by itself."""
    times = [run["wakes_at"], *(approval["expires_at"] for approval in run["approvals"])]
    return min((seconds_of(one) for one in times if one), default=None)


class Alarms:
    """An observer of the hub. A server looks after every run, and any other process after those that paused in it."""

    def __init__(self, dispatcher: Dispatcher, timers: Timers, every_run: bool, most_at_work: int) -> None:
        self._dispatcher, self._timers, self._every_run = dispatcher, timers, every_run
        self._most_at_work = most_at_work
        self._own: dict[str, asyncio.Task[None]] = {}
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._rare = False

    def configure(self) -> None:
        self._rare = not self._dispatcher.team.blueprint.has_timed_waits
        if self._every_run:
            self._timers.kinds[ALARM] = Kind(self._on_due, hold_seconds=1, rare=self._rare)
            # The config before a reload may have left some.
            self._timers.look_now()

    def __call__(self, run: RunRecord, events: Sequence[Event]) -> None:
        if not isinstance(done := events[-1], Done):
            return
        if earlier := self._own.pop(run.id, None):
            earlier.cancel()
        at = next_alarm(done.result["run"])
        if at and not self._every_run:
            self._own[run.id] = asyncio.create_task(self._ring_in_line(run, at))
        elif at and (self._rare or at < time.time() + POLL_SECONDS):
            self._timers.look_now()

    async def ring(self, run_id: str, now: float | None = None, admit: Admit | None = None) -> None:
        """Ends the run's waits whose time has come. An eval gives a later `now`."""
        with suppress(NotFound):
            await self._dispatcher.amend(run_id, None, partial(transitions.elapse, now=now or time.time()), admit)

    def close(self) -> None:
        for task in self._own.values():
            task.cancel()

    async def _ring_within_cap(self, run: RunRecord, at: float) -> None:
        """An end user could otherwise let many runs sleep, and have them all go to work at once."""
        within_cap = partial(usage.admit, caller=run.caller, budget=None, most_at_work=self._most_at_work)
        # The clock may have been set back since the time came.
        await self.ring(run.id, max(time.time(), at), within_cap if run.who.is_end_user else None)

    async def _on_due(self, item: Due) -> float | None:
        with suppress(NotFound):
            run = await self._dispatcher.store.runs.get(item.run_id or "", None)
            try:
                await self._ring_within_cap(run, item.body)
            except RateLimited:
                if run.id not in self._own:
                    self._own[run.id] = asyncio.create_task(self._ring_in_line(run, item.body))
                # The row is for when this process dies first.
                return time.time() + item.tries * PUT_OFF_SECONDS
        return None

    async def _ring_in_line(self, run: RunRecord, at: float) -> None:
        """Of one caller's runs, only the first in line keeps trying."""
        await asyncio.sleep(at - time.time())
        async with self._lines.setdefault(run.caller, asyncio.Lock()):
            while True:
                with suppress(RateLimited, StorageError):
                    await self._ring_within_cap(run, at)
                    break
                await asyncio.sleep(RETRY_SECONDS)
        self._own.pop(run.id, None)
