"""Direct SQL on a measured server's database."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from benchmarks.server import Server

RUN_TABLES = ("tw_threads", "tw_runs", "tw_events")
ID_COLUMNS = {"id", "run_id", "thread_id", "last_run"}


@contextmanager
def _connect(url: sa.URL) -> Iterator[sa.Connection]:
    driver = url if url.drivername == "sqlite" else url.set(drivername="postgresql+psycopg")
    with sa.create_engine(driver, poolclass=sa.NullPool).connect() as connection:
        yield connection


def _url_of(server: Server) -> sa.URL:
    default = sa.URL.create("sqlite", database=str(server.folder / "database" / "teamwright.sqlite"))
    return sa.make_url(server.env.get("DATABASE_URL", default))


@contextmanager
def scratch_database(postgres_url: str | None) -> Iterator[dict[str, str]]:
    """The variables that give a server an empty database. The one that the URL names is never written to."""
    if postgres_url is None:
        yield {}
        return
    url, name = sa.make_url(postgres_url), f"teamwright_benchmark_{uuid.uuid4().hex}"
    with _connect(url) as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield {"DATABASE_URL": url.set(database=name).render_as_string(hide_password=False)}
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def stored_bytes(server: Server) -> int:
    """The size of the tables and indexes, without the write-ahead log."""
    with _connect(_url_of(server)) as connection:
        if connection.dialect.name == "sqlite":
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        else:
            query = "SELECT pg_database_size(current_database())"
        return int(connection.exec_driver_sql(query).scalar_one())


def clone_runs(server: Server, copies: int) -> int:
    """Copies every run, with its thread and events, under new ids. Returns how many runs there are then."""
    with _connect(_url_of(server)) as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE copies (suffix TEXT)")
        for number in range(copies):
            connection.execute(sa.text("INSERT INTO copies VALUES (:suffix)"), {"suffix": f"{number:06}"})
        for table in RUN_TABLES:
            names = [column["name"] for column in sa.inspect(connection).get_columns(table)]
            values = ", ".join(f'"{name}" || suffix' if name in ID_COLUMNS else f'"{name}"' for name in names)
            connection.exec_driver_sql(f"INSERT INTO {table} SELECT {values} FROM {table}, copies")
        if connection.dialect.name == "postgresql":
            # Autovacuum would have done so in a store that grew over time. Nothing does in SQLite.
            connection.exec_driver_sql("ANALYZE")
        connection.commit()
        return int(connection.exec_driver_sql("SELECT count(*) FROM tw_runs").scalar_one())
