"""Opens the database that DATABASE_URL names, and brings its schema up to date."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError

from teamwright.errors import ConfigError, Problem
from teamwright.store.prepared import Prepared
from teamwright.store.tables import REVISION, metadata

READERS = 4
LOCK_WAIT_SECONDS = 8
CACHE_KIB = 256
MIGRATION_LOCK = 0x7465616D
# A database that vanishes from the network is noticed in about 15 seconds. The URL may override these.
POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 2,
    "client_encoding": "utf8",
    "fallback_application_name": "teamwright",
}
_LOCK_NAME = text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))")
_BEGIN_IN_SQLITE = Prepared(text("BEGIN IMMEDIATE"))


def _refuse(message: str) -> ConfigError:
    return ConfigError([Problem("environment", "DATABASE_URL", message)])


def resolve_url(written: str | URL, root: Path) -> URL:
    """The URL with a SQLite path made absolute, and PostgreSQL's driver named."""
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        raise _refuse("is not a URL such as sqlite:///database/teamwright.sqlite or postgresql://HOST/DB.") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if not (find_spec("psycopg") and find_spec("procrastinate")):
            packages = Path(__file__).parents[1] / "requirements-postgres.txt"
            raise _refuse(f'PostgreSQL needs more packages: pip install -r "{packages}"')
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise _refuse(f"'{url.get_backend_name()}' is not supported. Use SQLite or PostgreSQL.")
    if not url.database or url.database == ":memory:":
        raise _refuse("an in-memory database cannot keep runs. Name a file.")
    return url.set(drivername="sqlite", database=str((root / url.database).resolve()))


def shown(url: URL) -> str:
    """Without its password."""
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string()


@contextmanager
def clear_errors(url: URL) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, OSError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise _refuse(f"cannot open {shown(url)}: {cause}") from None


def open_engine(url: URL) -> Engine:
    """Its connections commit each statement at once, until `begin_writing`."""
    with clear_errors(url):
        return _open_sqlite(url) if url.get_backend_name() == "sqlite" else _open_postgres(url)


def begin_writing(connection: Connection) -> None:
    """SQLite must take its write lock before the first read, or a later write fails without waiting."""
    if connection.dialect.name == "sqlite":
        _BEGIN_IN_SQLITE.rows(connection, {})
    else:
        # Through SQLAlchemy, which then replaces the whole pool if this connection has gone stale.
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")


def lock_name(connection: Connection, name: str) -> None:
    """Holds the name until the commit, where there is no row to lock. SQLite has one writer at a time anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(_LOCK_NAME, {"name": name})


def lock_schema(connection: Connection) -> None:
    """Begins a transaction in PostgreSQL, for which replicas that start together take turns."""
    begin_writing(connection)
    connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s'")
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")


def _open_sqlite(url: URL) -> Engine:
    path = Path(url.database or "")
    path.parent.mkdir(parents=True, exist_ok=True)
    arguments = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}
    engine = create_engine(url, connect_args=arguments, pool_size=READERS + 1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def make_durable(connection: sqlite3.Connection, _: object) -> None:
        # For a new file. A commit writes each page that it has touched, and most get only one small row.
        connection.execute("PRAGMA page_size=2048")
        connection.execute("PRAGMA wal_autocheckpoint=2000")
        connection.execute("PRAGMA synchronous=FULL")
        # Erasure could otherwise not reach text that was deleted before it.
        connection.execute("PRAGMA secure_delete=ON")
        # The default is 2 MB for each connection. The system caches the file too, and a commit empties the readers'.
        connection.execute(f"PRAGMA cache_size=-{CACHE_KIB}")

    # Switching to WAL does not wait for other processes that are starting at the same moment.
    with FileLock(f"{path}-setup"), engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        _migrate(connection, begin_writing)
        _clear_old_deletions(connection)
    return engine


def _clear_old_deletions(connection: Connection) -> None:
    """Rewrites the file once, since format 0001 could leave deleted text in it."""
    if connection.exec_driver_sql("PRAGMA user_version").scalar():
        return
    try:
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA user_version = 1")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    except DBAPIError as error:
        logging.getLogger("teamwright").warning("Deleted text may stay in SQLite until the next start: %s", error.orig)


def _open_postgres(url: URL) -> Engine:
    # Its package is optional.
    from teamwright.store.postgres_cursor import WholeBatchCursor

    options = {name: value for name, value in POSTGRES_OPTIONS.items() if name not in url.query}
    arguments = {**options, "autocommit": True, "cursor_factory": WholeBatchCursor}
    engine = create_engine(url, connect_args=arguments, pool_size=READERS + 1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def limit_locks(connection: DBAPIConnection, _: object) -> None:
        # A replica that freezes inside a transaction must not keep its row locks.
        connection.cursor().execute("SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '15s'")

    with engine.connect() as connection:
        _migrate(connection, lock_schema)
    return engine


def _migrate(connection: Connection, lock: Callable[[Connection], None]) -> None:
    known = inspect(connection).has_table("tw_version")
    found = connection.exec_driver_sql("SELECT version_num FROM tw_version").scalar() if known else None
    if found == REVISION:
        return
    if found and found > REVISION:
        raise _refuse(f"the database has format {found}, from a newer Teamwright. This one reads up to {REVISION}.")
    lock(connection)
    # Another process may have made the tables while this one waited.
    if inspect(connection).has_table("tw_version"):
        upgrade(connection)
    else:
        metadata.create_all(connection)
        connection.exec_driver_sql("CREATE TABLE tw_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        connection.exec_driver_sql(f"INSERT INTO tw_version VALUES ('{REVISION}')")
    connection.commit()


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Applies the revisions that the database lacks."""
    # Alembic takes a quarter of a second to import, and stays in memory.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)
