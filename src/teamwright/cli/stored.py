"""Reaches the project's runs without its team, so that no key is needed and a broken config is no obstacle.

Commands such as `check` import this too, so what needs SQLAlchemy is imported only when it is used.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from teamwright.agents.blueprint import load_blueprint
from teamwright.errors import ConfigError, NotFound
from teamwright.events import Stored
from teamwright.runs.replies import current_reply
from teamwright.secrets import Redactor
from teamwright.settings import Settings
from teamwright.store.records import RunRecord
from teamwright.text import Json

if TYPE_CHECKING:
    from teamwright.store.store import Store

T = TypeVar("T")


class NoStore(NotFound):
    """Nothing has run yet, and looking must not create a database."""


def with_store(settings: Settings, work: Callable[["Store"], Awaitable[T]]) -> T:
    from teamwright.store.engine import resolve_url
    from teamwright.store.store import Store

    url = resolve_url(settings.database_url, settings.root)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        raise NoStore(f"There are no runs: {url.database} does not exist yet.")

    async def open_and_work() -> T:
        store = Store(url)
        async with aclosing(store.database):
            return await work(store)

    return asyncio.run(open_and_work())


def look_up(root: Path, read: Callable[["Store"], Awaitable[T]]) -> T | None:
    """None if nothing has run yet."""
    try:
        return with_store(Settings.load(root), read)
    except NoStore:
        return None


def read_run(root: Path, run_id: str) -> tuple[RunRecord, list[Stored]]:
    return with_store(Settings.load(root), lambda store: store.runs.read(run_id, None))


def reply_with_request(run: RunRecord, events: list[Stored]) -> Json:
    reply = current_reply(run, events)
    return {**reply, "run": {**reply["run"], "message": run.message, "caller": run.caller}}


def cancel_run(root: Path, run_id: str) -> Json:
    """The process that works on the run notices, and stops."""
    from teamwright.observe.logs import JsonlLogs
    from teamwright.runs import transitions

    settings = Settings.load(root)
    run, earlier, change = with_store(settings, lambda store: store.runs.amend(run_id, None, transitions.cancel))
    if change:
        redact = project_redactor(settings)
        with closing(JsonlLogs(settings.root / settings.log_dir, lambda: redact)) as logs:
            logs(run, change.events)
    return dict(current_reply(run, change.events if change else earlier))


def project_redactor(settings: Settings) -> Redactor:
    try:
        return Redactor(settings.secrets | load_blueprint(settings, check_models=False).config.secrets)
    except ConfigError:
        return Redactor(settings.secrets)
