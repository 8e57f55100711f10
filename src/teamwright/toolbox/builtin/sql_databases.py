"""How each kind of database is held to reading, within the caps."""

import json
import math
import re
import sqlite3
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from teamwright.errors import ToolError
from teamwright.text import shorten
from teamwright.toolbox.builtin import sql_rows
from teamwright.toolbox.builtin.sql_rows import OWN_DATABASE, READ_ONLY, Caps, collect
from teamwright.toolbox.builtin.sql_statement import Statement
from teamwright.toolbox.progress import held_up

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

Values = dict[str, Any] | None
"""The parameters of a fixed statement."""

QUERIES_AT_ONCE = 8
MAX_ROW_BYTES = 5_000_000
TOO_LARGE = "A row is too large. Select fewer columns, or part of a value"

# Comments and brackets may come first. Possessive, so that a long run of them is read once.
_SELECT = re.compile(r"(?:[\s(]|--[^\r\n]*+|/\*.*?\*/)*+(?:select|with|values|table)\b", re.IGNORECASE | re.DOTALL)


class Database(ABC):
    dialect: str

    def __init__(self, url: str, caps: Caps, **engine_options: Any) -> None:
        self._url, self._engine_options = url, engine_options
        self._caps = caps
        self._slots = threading.BoundedSemaphore(QUERIES_AT_ONCE)

    def schema(self, table: str | None) -> str:
        from teamwright.toolbox.builtin.sql_schema import describe

        with self._slot(), self._connect() as connection:
            return describe(connection, table, self._caps.chars)

    def query(self, query: str, values: Values = None) -> dict[str, Any]:
        with self._slot():
            return self._query(query, values)

    def problems_with(self, statement: Statement) -> list[str]:
        """What the database would say of it, where that can be found out with no connection."""
        return []

    @contextmanager
    def _slot(self) -> Iterator[None]:
        with held_up("Too many other queries were running."):
            self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release()

    @abstractmethod
    def _query(self, query: str, values: Values) -> dict[str, Any]: ...

    @cached_property
    def _engine(self) -> "Engine":
        from sqlalchemy import NullPool, create_engine

        # No pool: whatever a query does to its session ends with it.
        return create_engine(self._url, poolclass=NullPool, **self._engine_options)

    @contextmanager
    def _connect(self) -> Iterator["Connection"]:
        from sqlalchemy.exc import SQLAlchemyError

        try:
            with self._engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise ToolError(shorten(str(getattr(error, "orig", error)), 1000)) from None


class SQLite(Database):
    dialect = "SQLite"

    def __init__(self, path: Path, caps: Caps) -> None:
        super().__init__("sqlite://", caps, creator=lambda: sqlite3.connect(self._uri(), uri=True))
        self._path = path

    def _uri(self) -> str:
        if not self._path.is_file():
            raise ToolError(f"The database file '{self._path.name}' does not exist.")
        return f"{self._path.resolve().as_uri()}?mode=ro"

    def problems_with(self, statement: Statement) -> list[str]:
        """Compiles it and runs nothing. Until the file has been made, only the syntax can be checked."""
        exists = self._path.is_file() and self._path.stat().st_size > 0
        try:
            with closing(sqlite3.connect(self._uri() if exists else ":memory:", uri=True, timeout=0)) as connection:
                connection.execute(
                    f"EXPLAIN {sql_rows.with_strict_names(statement.text)}", dict.fromkeys(statement.names)
                )
        except sqlite3.Error as error:
            is_mistake = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
            if is_mistake and (exists or "no such table" not in str(error)):
                return [f"SQLite refuses it: {error}."]
        return []

    def _query(self, query: str, values: Values) -> dict[str, Any]:
        request = json.dumps([self._uri(), query, values or {}, self._caps]).encode()
        done = subprocess.run([sys.executable, "-I", "-S", sql_rows.__file__], input=request, capture_output=True)
        if done.returncode == sql_rows.TIMED_OUT:
            raise ToolError(f"The query was stopped after {self._caps.seconds:g} seconds. Make it cheaper.")
        if done.returncode:
            raise ToolError(f"The query's process failed: {done.stderr.decode(errors='replace')[-300:]}")
        result: dict[str, Any] = json.loads(done.stdout)
        if "error" in result:
            raise ToolError(shorten(result["error"], 1000))
        return result


class PostgreSQL(Database):
    dialect = "PostgreSQL"

    # A read-only transaction still lets compiled functions write files, end sessions or open a second connection.
    # The catalog marks all such functions volatile.
    _ACTING_FUNCTIONS = """
        SELECT proname FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = prolang
        WHERE proname = ANY(%s) AND provolatile = 'v'
          AND (lanname IN ('c', 'internal') OR pronamespace = 'pg_catalog'::regnamespace)
          AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype)
          AND proname !~ '^(random.*|clock_timestamp|timeofday|gen_random_uuid|pg_sleep|pg_.*_size)$'
    """

    _READS_RUNS = """
        SELECT 1 FROM pg_catalog.pg_class WHERE relname IN ('tw_runs', 'tw_events')
          AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT')
    """

    def __init__(self, url: str, caps: Caps) -> None:
        super().__init__(url, caps, connect_args={"connect_timeout": 10, "client_encoding": "utf8"})

    def _query(self, query: str, values: Values) -> dict[str, Any]:
        if not _SELECT.match(query):
            raise ToolError(READ_ONLY)
        with self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            driver.read_only = True
            driver.execute(f"SET LOCAL statement_timeout = {math.ceil(self._caps.seconds * 1000)}")
            if driver.execute(self._READS_RUNS).fetchone():
                raise ToolError(OWN_DATABASE)
            self._refuse_acting_functions(driver, query)
            # Declaring a cursor runs nothing, and the server accepts only a single SELECT for it.
            with driver.cursor("probe") as probe:
                columns = [column.name for column in probe.execute(query, values).description or ()]
            with closing(driver.cursor().stream(self._capped(query), values)) as rows:
                return collect(columns, (row[:-1] for row in rows), self._caps)

    def _refuse_acting_functions(self, driver: Any, query: str) -> None:
        if 'u&"' in query.lower():
            raise ToolError('Write names without U&"…" escapes.')
        words = list(set(re.findall(r"[a-z_]\w*", query.lower())))
        if found := driver.execute(self._ACTING_FUNCTIONS, [words]).fetchone():
            raise ToolError(f"{READ_ONLY} The function {found[0]} can have side effects.")

    def _capped(self, query: str) -> str:
        """Adds a last column that fails on the server, before an oversized row is sent."""
        body = query[:-2000] + re.sub(r";(?:[\s;]|--[^\n'\"]*+|/\*[^*'\"]*+\*/)*+\Z", "", query[-2000:])
        guard = f"CASE WHEN octet_length(ROW(q.*)::text) > {MAX_ROW_BYTES} THEN '{TOO_LARGE}' ELSE '0' END::int"
        return f"SELECT q.*, {guard} FROM (\n{body}\n) AS q LIMIT {self._caps.rows + 1}"


class MySQL(Database):
    dialect = "MySQL"

    # What a SELECT can still do in a read-only session: touch files, or lift the caps through a special comment.
    _ACTING = re.compile(r"/\*(?:m?!|\+)|(?:outfile|dumpfile|load_file)\b", re.IGNORECASE)

    def __init__(self, url: str, caps: Caps) -> None:
        # With no client flags, the server refuses a second statement.
        options = {"client_flag": 0, "local_infile": False, "read_timeout": caps.seconds + 5}
        super().__init__(url, caps, connect_args=options)

    def _query(self, query: str, values: Values) -> dict[str, Any]:
        from pymysql.cursors import SSCursor

        if not _SELECT.match(query) or self._ACTING.search(query) or re.search(r"\r(?!\n)", query):
            raise ToolError(READ_ONLY)
        with self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            time_cap = f"max_execution_time = {math.ceil(self._caps.seconds * 1000)}"
            if "mariadb" in driver.get_server_info().lower():
                time_cap = f"max_statement_time = {self._caps.seconds:f}"
            with driver.cursor(SSCursor) as cursor:
                cursor.execute(f"SET SESSION {time_cap}, sql_select_limit = {self._caps.rows + 1}")
                cursor.execute("SET SESSION TRANSACTION READ ONLY")
                cursor.execute("START TRANSACTION READ ONLY")
                cursor.execute(query, values)
                return collect([column[0] for column in cursor.description or ()], cursor, self._caps)
