"""Which database the team works on: ANALYST_DATABASE_URL, or else the project's own."""

import os
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from teamwright import ToolError
from teamwright.context import RunState
from teamwright.settings import PROJECT_ROOT
from tools import database

SETTING = "ANALYST_DATABASE_URL"
DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}


def database_url() -> str:
    if url := _configured():
        return url
    database.connect().close()  # Seeds it on first use.
    return f"sqlite:///{database.FILE}"


def engine_url() -> URL:
    """The same database, as SQLAlchemy names it."""
    try:
        url = make_url(database_url())
        url = url.set(drivername=DRIVERS[url.get_backend_name().lower()])
    except (ArgumentError, KeyError, ValueError):
        raise ToolError(f"{SETTING} should be a URL that starts with one of: {', '.join(DRIVERS)}.") from None
    if url.drivername == "sqlite":
        return url.set(database=str(PROJECT_ROOT / Path(url.database or "").expanduser()))
    return url


def ask_before_writing_elsewhere(tools: list[str], state: RunState) -> list[str]:
    """A tool filter: nothing is written to a database of yours until a person approves."""
    withheld = "load_people" if _configured() else "load_people_with_approval"
    return [name for name in tools if name != withheld]


def _configured() -> str:
    return os.environ.get(SETTING, "").strip()
