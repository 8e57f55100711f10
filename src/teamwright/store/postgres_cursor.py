"""Sends an INSERT's many rows to PostgreSQL as one statement.

psycopg's own `executemany` is a pipeline, during which the session does not count as idle. A replica that froze in it
would keep its locks past `idle_in_transaction_session_timeout`, and hold up the replicas that take its runs over.

Values stay parameters, because PostgreSQL logs the text of a statement that fails, where erasure cannot reach it.
"""

import re
from collections.abc import Iterable
from typing import Any

from psycopg import Cursor

MOST_PARAMETERS = 65_535
_INSERT = re.compile(r"(INSERT INTO [^%]+ VALUES )(\((?:[^()]|\([^()]*\))+\))( ON CONFLICT [^%]+)?")
_PARAMETER = re.compile(r"%\((\w+)\)s")


class WholeBatchCursor(Cursor[Any]):
    def executemany(self, query: Any, params_seq: Iterable[Any], *, returning: bool = False) -> None:
        """The rows of an upsert must differ in their keys."""
        rows = list(params_seq)
        insert = _INSERT.fullmatch(str(query))
        if not insert or not (names := _PARAMETER.findall(insert[2])):
            for row in rows:
                self.execute(query, row)
            return
        start, places, end = insert[1], _PARAMETER.sub("%s", insert[2]), insert[3] or ""
        at_once = MOST_PARAMETERS // len(names)
        for first in range(0, len(rows), at_once):
            batch = rows[first : first + at_once]
            self.execute(start + ", ".join([places] * len(batch)) + end, [row[name] for row in batch for name in names])
