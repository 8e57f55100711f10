"""Starts, reloads and stops all that one process needs to run a team."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from teamwright.agents.base import Team
from teamwright.agents.blueprint import load_blueprint
from teamwright.agents.team import build_team
from teamwright.errors import ConfigError
from teamwright.models.base import Model
from teamwright.observe.logs import JsonlLogs
from teamwright.observe.metrics import SAVE_SECONDS, Metrics
from teamwright.observe.tracing import Tracing
from teamwright.runs.chores import every
from teamwright.runs.dispatcher import Dispatcher
from teamwright.runs.reach import Reach
from teamwright.runs.scheduling.alarms import Alarms
from teamwright.runs.scheduling.cancellations import Cancellations
from teamwright.runs.scheduling.scheduler import LocalScheduler, Scheduler
from teamwright.runs.scheduling.sweeper import sweep
from teamwright.runs.scheduling.timers import Timers
from teamwright.runs.triggers.schedules import Schedules
from teamwright.settings import Settings
from teamwright.store.engine import resolve_url
from teamwright.store.store import Store
from teamwright.toolbox.base import Tool

if TYPE_CHECKING:
    from teamwright.runs.triggers.notifications import Notifier

NOT_STARTED = "The runtime has not been started. Use it inside `async with Runtime() as team:`."


class Host:
    """The life of a `Runtime`, which adds what callers can ask of it."""

    def __init__(
        self,
        root: Path | str | None = None,
        *,
        env: Mapping[str, str] | None = None,
        model: Model | None = None,
        intercept: Callable[[Tool], Tool] | None = None,
        recover: bool = False,
    ) -> None:
        self.settings = Settings.load(root, env)
        self.config_error: str | None = None
        """Why the last `reload` was refused."""
        self._model, self._intercept, self._recover = model, intercept, recover
        self.team = self._build_team()
        self._url = resolve_url(self.settings.database_url, self.settings.root)

    # Entering the block sets these.

    @cached_property
    def store(self) -> Store:
        raise RuntimeError(NOT_STARTED)

    @cached_property
    def dispatcher(self) -> Dispatcher:
        raise RuntimeError(NOT_STARTED)

    @cached_property
    def reach(self) -> Reach:
        raise RuntimeError(NOT_STARTED)

    async def __aenter__(self) -> Self:
        settings = self.settings
        async with AsyncExitStack() as stack:
            stack.enter_context(settings.project.running())
            self.store = Store(self._url)
            stack.push_async_callback(self.store.database.aclose)
            self.reach = Reach(self.store, settings)
            logs = JsonlLogs(settings.root / settings.log_dir, lambda: self.team.redact)
            stack.callback(logs.close)
            self._loop = asyncio.get_running_loop()
            self._retiring: list[Future[None]] = []
            stack.push_async_callback(self._close_teams)
            scheduler = self._scheduler()
            self.metrics = Metrics(self.store, lambda: self.team.blueprint.toolbox.tools)
            stack.push_async_callback(self.metrics.aclose)
            self.dispatcher = Dispatcher(self.team, self.store, scheduler, settings, self.metrics)
            tracing = Tracing(self.dispatcher, settings)
            stack.push_async_callback(tracing.aclose)
            self.dispatcher.hub.observers += [logs, self.metrics, tracing]
            self.dispatcher.summary_observers.append(tracing.summary)
            await scheduler.start(self.dispatcher.advance)
            stack.push_async_callback(scheduler.aclose)
            self.timers = Timers(self.store.due, only_own=not self._recover)
            self.alarms = Alarms(self.dispatcher, self.timers, self._recover, settings.max_runs_per_user)
            self.dispatcher.hub.observers.append(self.alarms)
            stack.callback(self.alarms.close)
            self._cancellations = Cancellations(self.dispatcher, self.timers)
            self.dispatcher.hub.observers.append(self._cancellations)
            self.schedules = Schedules(self.dispatcher, self.timers)
            self.notifier: Notifier | None = None
            self._configure_triggers()
            for work in (
                self.timers.run(),
                *([self.schedules.run()] if self._recover and settings.fire_schedules else []),
                sweep(self.dispatcher, self._recover, settings.retention_days),
                every(SAVE_SECONDS, self.metrics.save),
            ):
                stack.push_async_callback(asyncio.wait, [task := asyncio.create_task(work)])
                stack.callback(task.cancel)
            stack.push_async_callback(self._close_notifier)
            stack.push_async_callback(self._cancellations.aclose)
            stack.push_async_callback(self.dispatcher.drain)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._stack.aclose()

    async def drain(self) -> None:
        """Refuses new runs, lets running tools finish, and leaves every run to another process."""
        await self.dispatcher.drain()

    def reload(self) -> None:
        """Reads the config again. If it is refused, the last good one stays. Runs under way keep the one they have."""
        replaced = self.team
        try:
            self.team = self.dispatcher.team = self._build_team()
        except ConfigError as error:
            self.config_error = str(error)
        else:
            self.config_error = None
            self._loop.call_soon_threadsafe(self._configure_triggers)
            retire = _close_team(replaced, after=list(self.dispatcher.tasks.values()))
            self._retiring = [future for future in self._retiring if not future.done()]
            self._retiring.append(asyncio.run_coroutine_threadsafe(retire, self._loop))

    def _build_team(self) -> Team:
        blueprint = load_blueprint(self.settings, check_models=self._model is None)
        return build_team(blueprint, self.settings, self._model, self._intercept)

    def _configure_triggers(self) -> None:
        self.schedules.changed.set()
        self.alarms.configure()
        self._cancellations.configure()
        receivers = self.team.blueprint.config.notify if self.settings.send_notifications else ()
        if receivers and not self.notifier:
            # Its HTTP client is slow to import.
            from teamwright.runs.triggers.notifications import Notifier

            self.notifier = Notifier(self.store, self.timers, self.metrics, self.settings)
            self.dispatcher.hub.observers.append(self.notifier)
        if self.notifier:
            self.notifier.configure(receivers)

    async def _close_notifier(self) -> None:
        if self.notifier:
            await self.notifier.aclose()

    def _scheduler(self) -> Scheduler:
        if self._url.get_backend_name() == "sqlite":
            return LocalScheduler(Path(self._url.database or ""))
        # Its packages are optional.
        from teamwright.runs.scheduling.postgres_scheduler import PostgresScheduler

        def has_room() -> bool:
            return self.dispatcher.has_room and not self.settings.accept_only

        return PostgresScheduler(self.store.database.engine, has_room if self._recover else None)

    async def _close_teams(self) -> None:
        await asyncio.gather(_close_team(self.team), *map(asyncio.wrap_future, self._retiring))


async def _close_team(team: Team, after: Sequence[asyncio.Task[None]] = ()) -> None:
    """Ends its MCP servers and connections, once the runs that may be using it have ended or paused."""
    if after:
        await asyncio.wait(after)
    await team.blueprint.toolbox.aclose()
    await team.models.aclose()
    await asyncio.gather(*(remote.aclose() for remote in team.remotes.values()))
