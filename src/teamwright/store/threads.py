"""Threads: each is its runs' questions and answers."""

import re
from dataclasses import dataclass

import orjson
from sqlalchemy import Connection, bindparam, delete, exists, func, select, text

from teamwright.events import FINISHED, RunStatus
from teamwright.store import approvals, pending
from teamwright.store.database import Database
from teamwright.store.pending import Latest, Unsettled
from teamwright.store.prepared import Prepared
from teamwright.store.records import RunRecord, digest, encode
from teamwright.store.tables import (
    artifacts,
    attachments,
    due,
    events,
    feedback,
    files,
    notes,
    runs,
    summaries,
    threads,
)
from teamwright.text import Json, shorten, timestamp
from teamwright.typed import AnsweredQuestion

_IN_THREAD = (runs.c.caller == bindparam("caller"), runs.c.thread_id == bindparam("thread"))
_LATEST = Prepared(
    select(runs.c.id, runs.c.status, runs.c.turn, runs.c.position + runs.c.size, runs.c.earlier)
    .where(*_IN_THREAD)
    .order_by(runs.c.turn.desc())
    .limit(1)
)
# SQLite and PostgreSQL spell this alike. A thread that exists is locked, so that its turns start one at a time,
# and is left as it is.
_CREATE_OR_LOCK = Prepared(
    text(
        "INSERT INTO tw_threads (caller, id, agent, identifier, title, created_at, updated_at, last_run)"
        " VALUES (:caller, :thread, :agent, :identifier, :title, :now, :now, :run)"
        " ON CONFLICT (caller, id) DO UPDATE SET last_run = :run WHERE 1 = 0 RETURNING id"
    )
)
_TOUCH = Prepared(
    text(
        "UPDATE tw_threads SET updated_at = :now, last_run = :run"
        " WHERE caller = :caller AND id = :thread RETURNING identifier"
    )
)
_OWN_RUNS = (runs.c.caller == threads.c.caller, runs.c.thread_id == threads.c.id)
_RUN_IDS = select(runs.c.id).where(*_IN_THREAD)
_LOCK_RUNS = _RUN_IDS.with_for_update()
_DELETE_THREAD = delete(threads).filter_by(caller=bindparam("caller"), id=bindparam("thread"))
_DELETE_CONTENTS = (
    *(delete(of).where(of.c.run_id.in_(_RUN_IDS)) for of in (events, artifacts, attachments, files, feedback, due)),
    delete(notes).where(notes.c.space.in_(bindparam("spaces", expanding=True))),
    delete(summaries).filter_by(caller=bindparam("caller"), thread_id=bindparam("thread")),
    approvals.DELETE_UNDECIDED.filter_by(caller=bindparam("caller"), thread_id=bindparam("thread")),
    delete(runs).where(*_IN_THREAD),
)


@dataclass
class ThreadRecord:
    id: str
    agent: str
    identifier: str | None
    title: str
    created_at: float
    updated_at: float
    last_run: str
    turns: int
    status: RunStatus
    """That of its latest unfinished run, or else of its latest run."""

    def public(self) -> Json:
        shown = {name: value for name, value in vars(self).items() if name != "last_run"}
        return shown | {"created_at": timestamp(self.created_at), "updated_at": timestamp(self.updated_at)}


def is_in_use(connection: Connection, run: RunRecord) -> bool:
    return bool(_LATEST.first(connection, {"caller": run.caller, "thread": run.thread_id}))


def hold(connection: Connection, run: RunRecord) -> None:
    """Locks the thread of `run`, if there is one."""
    connection.execute(select(threads.c.id).filter_by(caller=run.caller, id=run.thread_id).with_for_update()).all()


def lock(connection: Connection, run: RunRecord) -> Latest | None:
    """Locks the thread of `run`. If there is none, this makes it, with `run` as its first turn, and returns None."""
    where = {"caller": run.caller, "thread": run.thread_id}
    title = encode(shorten(" ".join(run.message[:400].split()), 80))
    details = {"agent": run.agent, "identifier": encode(run.identifier), "title": title}
    if _CREATE_OR_LOCK.first(connection, {**where, **details, "now": run.created_at, "run": run.id}):
        return None
    return Latest(*_LATEST.first(connection, where))


def add_turn(connection: Connection, run: RunRecord, latest: Latest, others: list[Unsettled]) -> None:
    """Gives `run` the next place in its thread."""
    run.turn, run.position = latest.turn + 1, latest.end
    pending.overtake(connection, run, latest, others)
    identifier = touch(connection, run)
    if run.identifier is None:
        run.identifier = identifier


def touch(connection: Connection, run: RunRecord) -> str | None:
    """Makes the thread the most recently used, and returns its identifier."""
    values = {"caller": run.caller, "thread": run.thread_id, "now": run.created_at, "run": run.id}
    identifier: str | None = orjson.loads(_TOUCH.first(connection, values)[0])
    return identifier


def receipts(caller: str, thread_id: str) -> str:
    """The space of the notes that say which requests have answered the thread's questions."""
    return digest("receipts", caller, thread_id)


def remote_contexts(caller: str, thread_id: str) -> str:
    """The space of the notes that say what each remote agent calls the thread."""
    return digest("remote", caller, thread_id)


def whole_results(caller: str, thread_id: str) -> str:
    """The space of the notes that hold the results that were too large for the journal, by call id."""
    return digest("results", caller, thread_id)


def doubts(caller: str, thread_id: str) -> str:
    """The space of the notes that hold the calls whose outcome is unknown, by call id."""
    return digest("doubts", caller, thread_id)


class ThreadStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def page(
        self, caller: str, limit: int, before: str | None = None, thread_id: str | None = None, words: str = ""
    ) -> list[ThreadRecord]:
        """Most recently used first. `before` is a thread's `last_run`. Each of the `words` must be in a message."""
        turns = select(func.max(runs.c.turn)).where(*_OWN_RUNS).scalar_subquery().label("turns")
        telling = select(runs.c.status).where(*_OWN_RUNS).order_by(runs.c.status.in_(FINISHED), runs.c.turn.desc())
        own = (column for column in threads.c if column.name != "caller")
        query = select(*own, turns, telling.limit(1).scalar_subquery().label("status")).filter_by(caller=caller)
        for word in set(words.split()):
            # Messages are stored as JSON. SQLite's LIKE would ignore case only in ASCII.
            pattern = f"(?i){re.escape(encode(word)[1:-1])}"
            query = query.where(exists().where(*_OWN_RUNS, runs.c.message.regexp_match(pattern)))
        if before:
            query = query.where(threads.c.last_run < before)
        if thread_id:
            query = query.where(threads.c.id == thread_id)
        query = query.order_by(threads.c.last_run.desc()).limit(limit)
        rows = await self.database.read(lambda connection: connection.execute(query).all())
        decoded = [{"identifier": orjson.loads(row.identifier), "title": orjson.loads(row.title)} for row in rows]
        return [ThreadRecord(**row._asdict() | texts) for row, texts in zip(rows, decoded, strict=True)]

    async def find(self, caller: str, thread_id: str) -> ThreadRecord | None:
        found = await self.page(caller, 1, None, thread_id) if _can_exist(thread_id) else []
        return found[0] if found else None

    async def owners(self, thread_id: str, run_id: str | None) -> list[str]:
        """The callers who have a thread of this id, or the one whose thread holds the run. The latest comes first."""
        if not _can_exist(thread_id):
            return []
        query = select(threads.c.caller).filter_by(id=thread_id).order_by(threads.c.last_run.desc())
        if run_id:
            query = select(runs.c.caller).filter_by(id=run_id, thread_id=thread_id)
        return await self.database.read(lambda connection: list(connection.execute(query).scalars()))

    async def answered(self, run_ids: list[str]) -> dict[str, list[AnsweredQuestion]]:
        """By run, its questions with the user's answers. A run that has not ended has them only in its journal."""
        # Only a run that has changed hands before its end can have paused.
        resumed = (runs.c.id.in_(run_ids), runs.c.epoch > 1, runs.c.exchange.is_not(None))
        rows = await self.database.read(lambda c: c.execute(select(runs.c.id, runs.c.exchange).where(*resumed)).all())
        asked = {run_id: orjson.loads(stored).get("asked", []) for run_id, stored in rows}
        return {run: [{"question": text, "answer": said} for text, said in asked.get(run, ())] for run in run_ids}

    async def delete(self, caller: str, thread_id: str) -> None:
        await self.database.write(lambda connection: _delete(connection, caller, thread_id))

    async def delete_idle(self, since: float, limit: int = 100) -> int:
        """Deletes up to `limit` threads with nothing unfinished and nothing done after `since`."""
        alive = exists().where(*_OWN_RUNS, runs.c.status.not_in(FINISHED) | (runs.c.updated_at > since))
        query = select(threads.c.caller, threads.c.id).where(threads.c.updated_at <= since, ~alive).limit(limit)
        query = query.with_for_update(skip_locked=True)
        return await self.database.write(lambda c: sum(_delete(c, *row) for row in c.execute(query).all()))


def _can_exist(thread_id: str) -> bool:
    """PostgreSQL refuses to look for a NUL."""
    return bool(thread_id) and thread_id.isprintable()


def _delete(connection: Connection, caller: str, thread_id: str) -> bool:
    where = {"caller": caller, "thread": thread_id}
    if not connection.execute(_DELETE_THREAD, where).rowcount:
        # Then no row is locked, and any run that turns up belongs to a new thread of this id.
        return False
    # Locking the runs first keeps their owners from appending behind the deletion.
    connection.execute(_LOCK_RUNS, where).all()
    spaces = [space(caller, thread_id) for space in (receipts, whole_results, doubts, remote_contexts)]
    for statement in _DELETE_CONTENTS:
        connection.execute(statement, {**where, "spaces": spaces})
    return True
