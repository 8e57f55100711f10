"""The passages of a folder's files, with their words and vectors, in one SQLite file that processes share."""

import hashlib
import json
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from teamwright.errors import ToolError
from teamwright.search import words
from teamwright.search.passages import Place
from teamwright.search.readers import Document
from teamwright.text import Json

FORMAT = 3
"""Raise it when the tables, the readers, the passages or the terms change. Indexes are then built anew."""
_TABLES = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT, problem TEXT);
CREATE INDEX IF NOT EXISTS problems ON files (path, problem) WHERE problem != '';
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, digest BLOB, line INT, start INT, place TEXT, text TEXT
);
CREATE INDEX IF NOT EXISTS by_path ON passages (path, digest);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB);
{words.TABLE}
"""
# "0" follows "/" in ASCII.
_BELOW = "(path = :below OR (path > :below || '/' AND path < :below || '0'))"
_IDS_BELOW = f"SELECT id FROM passages WHERE {_BELOW}"


class Shelf:
    """Any thread may use it. Without a file, it is kept in memory."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._database = sqlite3.connect(file or ":memory:", timeout=30, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        with self._transaction() as database:
            database.executescript(_TABLES)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            raise ToolError(f"The index cannot be used: {error}. It is safe to delete {self._file}.") from None

    def stamps(self) -> dict[str, str]:
        with self._transaction() as database:
            return dict(database.execute("SELECT path, stamp FROM files"))

    def problems(self, below: str = "") -> dict[str, str]:
        found = f"SELECT path, problem FROM files WHERE problem != '' AND {_BELOW if below else 1} ORDER BY path"
        with self._transaction() as database:
            return dict(database.execute(found, {"below": below}))

    def remove(self, paths: Iterable[str]) -> None:
        with self._transaction() as database:
            for path in paths:
                _remove(database, path)

    def put(self, path: str, stamp: str, document: Document) -> None:
        rows, line, counted = [], 1, 0
        for passage in document.passages():
            line += document.text.count("\n", counted, passage.offset)
            counted = passage.offset
            text = _in_context(path, passage.place, passage.text)
            digest = hashlib.sha256(text.encode()).digest()[:16]
            rows.append(((path, digest, line, counted, json.dumps(passage.place), passage.text), words.spelt(text)))
        with self._transaction() as database:
            _remove(database, path)
            database.execute("INSERT INTO files VALUES (?, ?, ?)", (path, stamp, document.gap))
            for row, spelt in rows:
                added = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
                database.execute(words.ADD, (added.lastrowid, spelt))

    def word_scores(self, query: str, count: int, below: str) -> dict[int, float]:
        with self._transaction() as database:
            return words.scores(database, query, count, _IDS_BELOW if below else "", below=below)

    def matches(self, ids: Iterable[int]) -> list[Json]:
        found = "SELECT path, place, line, start, text FROM passages WHERE id = ?"
        with self._transaction() as database:
            rows = [row for id in ids for row in database.execute(found, (id,))]
        return [
            {"path": path, **json.loads(place), "line": line, "offset": offset, "text": text}
            for path, place, line, offset, text in rows
        ]

    def ids(self, below: str) -> list[int]:
        with self._transaction() as database:
            return [id for (id,) in database.execute(_IDS_BELOW, {"below": below})]

    def without_vectors(self) -> dict[bytes, str]:
        """Vectors go by the digest of their text, so an edit keeps those of the passages that it leaves alone."""
        missing = "SELECT digest, path, place, text FROM passages WHERE digest NOT IN (SELECT digest FROM vectors)"
        with self._transaction() as database:
            database.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)")
            rows = database.execute(missing)
            return {digest: _in_context(path, json.loads(place), text) for digest, path, place, text in rows}

    def put_vectors(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", vectors)

    def vectors(self) -> tuple[list[int], bytearray]:
        ids, joined = [], bytearray()
        with self._transaction() as database:
            for id, vector in database.execute("SELECT id, vector FROM passages JOIN vectors USING (digest)"):
                ids.append(id)
                joined += vector
        return ids, joined

    def version(self) -> tuple[int, int]:
        """It differs after any process has written."""
        with self._transaction() as database:
            return database.execute("PRAGMA data_version").fetchone()[0], database.total_changes


def _remove(database: sqlite3.Connection, path: str) -> None:
    database.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (path,))
    database.execute("DELETE FROM passages WHERE path = ?", (path,))
    database.execute("DELETE FROM files WHERE path = ?", (path,))


def _in_context(path: str, place: Place, text: str) -> str:
    """A passage is also about what its file, its headings and its columns are called."""
    name = re.sub(r"[_/-]+", " ", path.removesuffix(PurePosixPath(path).suffix))
    return "\n".join([name, *(label for label in place.values() if isinstance(label, str)), text])
