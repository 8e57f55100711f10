"""Statements that every request runs, compiled once and sent straight to the driver.

`Connection.execute` costs several times what SQLite takes to run such a statement.
"""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]
Bind = Callable[[Values], Any]


class Prepared:
    """Its parameters and columns must be plain text and numbers, which need no conversion."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], tuple[str, Bind]] = {}

    def rows(self, connection: Connection, values: Values, *more: Values) -> Sequence[Any]:
        """Runs it once for each set of values. An INSERT or UPDATE takes its columns from their names."""
        dialect = connection.dialect
        form = (dialect.name, *values)
        if form not in self._compiled:
            self._compiled[form] = self._compile(dialect, values)
        sql, bind = self._compiled[form]
        try:
            cursor = connection.connection.cursor()
            if more:
                cursor.executemany(sql, [*map(bind, (values, *more))])
            else:
                cursor.execute(sql, bind(values))
            return cursor.fetchall() if cursor.description else ()
        except dialect.loaded_dbapi.Error as error:
            raise DBAPIError(sql, None, error) from error

    def first(self, connection: Connection, values: Values) -> Any:
        return next(iter(self.rows(connection, values)), None)

    def _compile(self, dialect: Dialect, values: Values) -> tuple[str, Bind]:
        """The SQL, and what makes the driver's parameters from values with these names."""
        compiled = self._statement.compile(dialect=dialect, column_keys=list(values))
        assert isinstance(compiled, SQLCompiler)
        constants = {name: value for name, value in (compiled.params or {}).items() if name not in values}
        order = compiled.positiontup
        if order is None:
            return compiled.string, lambda given: {**constants, **given}
        if len(order) > 1 and not constants:
            return compiled.string, itemgetter(*order)
        return compiled.string, lambda given: [constants[name] if name in constants else given[name] for name in order]
