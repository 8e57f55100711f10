"""`check`: every problem in the config and the environment, at once."""

import re
import time
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from teamwright.agents.blueprint import load_blueprint
from teamwright.cli.documents import document_problems
from teamwright.cli.terminal import counted, out
from teamwright.config.triggers import Schedule, firings
from teamwright.environment import real_environment
from teamwright.errors import ConfigError, Problem
from teamwright.settings import Settings

SQLITE_FILE = re.compile(r"sqlite:///[^:?]+")


def check(
    context: typer.Context,
    live: Annotated[bool, typer.Option("--live", help="Also try each model and MCP server. It uses tokens.")] = False,
) -> None:
    """Report every problem in the config and the environment. Only --live calls a model or a server."""
    settings, problems = _settings(context.obj)
    problems += _database_problems(settings)
    try:
        blueprint = load_blueprint(settings)
    except ConfigError as error:
        raise ConfigError(problems + error.problems) from None
    if problems:
        raise ConfigError(problems)
    config = blueprint.config
    sizes = {"agent": len(config.nodes), "tool": len(config.tools), "MCP server": len(config.mcp_servers)}
    sizes["API"] = len(config.apis)
    unread = document_problems(config, settings.root)
    verdict = "Some documents cannot be read. The config is valid" if unread else "No problems"
    out(f"{verdict}: {', '.join(counted(size, noun) for noun, size in sizes.items() if size)}.")
    names = {"offline (not a language model)" if spec.offline else spec.model for spec in config.models.values()}
    out(f"Models: {', '.join(sorted(names))}")
    for schedule in config.schedules.values():
        out(f"Schedule {schedule.id} ({schedule.timezone}) fires next at: {_next_firings(schedule)}")
    if not settings.public_url and any(receiver.format == "slack" for receiver in config.notify):
        out(f"Note: Slack messages link to {settings.address}. Set PUBLIC_URL if people reach the server elsewhere.")
    for note in [*config.notes, *_role_notes(settings)]:
        out(f"Note: {note}")
    for problem in unread:
        out(f"Warning: {problem}")
    if live:
        from teamwright.cli.live import check_live

        raise typer.Exit(check_live(blueprint, settings))


def _settings(root: Path) -> tuple[Settings, list[Problem]]:
    """A bad setting must not hide the config's problems, so it is reported and then left at its default."""
    try:
        return Settings.load(root), []
    except ConfigError as error:
        try:
            return Settings.load(root, {problem.path: "" for problem in error.problems}), error.problems
        except ConfigError:
            return Settings(root=root, env=real_environment()), error.problems


def _next_firings(schedule: Schedule) -> str:
    times = islice(firings(schedule.cron, schedule.timezone, time.time()), 3)
    return ", ".join(f"{datetime.fromtimestamp(at, ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S}" for at in times)


def _role_notes(settings: Settings) -> list[str]:
    """It is no problem, since Python code may call under any name."""
    strangers = [name for name in settings.roles if name not in settings.api_keys.values()]
    return [f"ROLES gives roles to '{name}', but no key in API_KEYS has that name." for name in strangers]


def _database_problems(settings: Settings) -> list[Problem]:
    if SQLITE_FILE.fullmatch(settings.database_url):
        return []
    # SQLAlchemy is slow to import, and only less usual URLs need it.
    from teamwright.store.engine import resolve_url

    try:
        resolve_url(settings.database_url, settings.root)
    except ConfigError as error:
        return error.problems
    return []
