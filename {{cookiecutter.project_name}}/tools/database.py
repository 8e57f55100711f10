"""The database for your tools: database/data.sqlite, filled from database/seed.sql on first use.

Delete the file to seed it again. Runs and threads are kept elsewhere, in database/teamwright.sqlite.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

SEED = Path(__file__).resolve().parents[1] / "database" / "seed.sql"
FILE = SEED.with_name("data.sqlite")


def query(sql: str, **parameters: object) -> list[dict[str, Any]]:
    """Run one statement and return its rows. Pass values as parameters: `query("... WHERE id = :id", id=7)`."""
    with closing(connect()) as database, database:
        return [dict(row) for row in database.execute(sql, parameters)]


def connect() -> sqlite3.Connection:
    database = sqlite3.connect(FILE, timeout=30)
    database.row_factory = sqlite3.Row
    if not _is_seeded(database):
        _seed(database)
    database.execute("PRAGMA foreign_keys = ON")
    return database


def _is_seeded(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = '_seeded'").fetchall())


def _seed(database: sqlite3.Connection) -> None:
    # One transaction, so nobody sees half the data. Of several processes, all but the first fail to make the marker.
    script = f"BEGIN IMMEDIATE; CREATE TABLE _seeded (marker);\n{SEED.read_text('utf-8-sig')}\n;COMMIT;"
    try:
        database.executescript(script)
    except sqlite3.Error:
        database.rollback()
        if not _is_seeded(database):
            database.close()
            raise
