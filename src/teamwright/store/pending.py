"""Runs that their thread has gone on without, because they wait for something other than their caller.

Each turn records which earlier runs were unfinished when it began. So what it is told stays the same however often
it is resumed, and a thread in which nothing waits costs no query.
"""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, bindparam, select, update

from teamwright.errors import Conflict
from teamwright.events import FINISHED, PAUSED, Done, RunStatus, Stored, UserAnswer
from teamwright.store import approvals
from teamwright.store.records import Exchange, Pending, RunRecord, encode, pending_in
from teamwright.store.tables import runs
from teamwright.text import shorten

MOST_PENDING, LONGEST_MESSAGE = 25, 1000
NOTE = "[This request is not finished: {}. Its answer will appear in this conversation. Do not start it again.]"
_UNSETTLED = (
    select(runs.c.id, runs.c.status, runs.c.message, runs.c.size)
    .where(runs.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(runs.c.turn)
)


class Latest(NamedTuple):
    """A thread's latest run."""

    id: str
    status: RunStatus
    turn: int
    end: int
    earlier: str | None


class Unsettled(NamedTuple):
    """A run that the latest turn's history lacks."""

    id: str
    status: RunStatus
    message: str
    size: int


def to_settle(connection: Connection, latest: Latest) -> list[Unsettled]:
    """Oldest first: the runs that were pending when the latest began, and the latest if it is unfinished."""
    ids = [one.run_id for one in pending_in(latest.earlier)]
    if latest.status not in FINISHED:
        ids.append(latest.id)
    if not ids:
        return []
    return [Unsettled(*row) for row in connection.execute(_UNSETTLED, {"ids": ids})]


def has_asked(events: Sequence[Stored]) -> bool:
    """Whether the user has been put a question and not answered it. A timer may have set the run going since."""
    for event in reversed(events):
        if isinstance(event, UserAnswer):
            break
        if isinstance(event, Done) and event.result["run"]["status"] == "awaiting_input":
            return True
    return False


def overtake(connection: Connection, run: RunRecord, latest: Latest, others: list[Unsettled]) -> None:
    """Places `run` after `others`, unless one of them blocks the thread."""
    pending = []
    for other in others:
        if other.status in FINISHED:
            # A late answer joins the history where it came, so the turns before it stay as they were.
            connection.execute(update(runs).filter_by(id=other.id).values(position=run.position))
            run.position += other.size
            continue
        if other.id == latest.id and other.status not in PAUSED:
            raise Conflict(f"Run {other.id} in this thread is still going. Wait for it, or cancel it.", "thread_busy")
        message = shorten(orjson.loads(other.message), LONGEST_MESSAGE)
        pending.append(Pending(other.id, message, _waits_for(connection, other)))
    if len(pending) > MOST_PENDING:
        message = f"{len(pending)} requests in this thread are waiting. Cancel one, or start another thread."
        raise Conflict(message, "thread_paused")
    run.earlier = encode([list(one) for one in pending]) if pending else None


def _waits_for(connection: Connection, run: Unsettled) -> str:
    """What later turns are told of an unfinished run. One that waits for its own caller allows no later turn."""
    if run.status == "sleeping":
        return "it waits for a set time, and will then go on by itself"
    if run.status != "awaiting_approval":
        return "it is being carried out"
    waiting = approvals.open_in(connection, run.id)
    if any(row.own for row in waiting):
        raise Conflict(f"Run {run.id} in this thread waits for approval. Decide or cancel it first.", "thread_paused")
    # Any agent may be asked next, so the arguments stay out.
    tools = ", ".join(sorted({f"'{orjson.loads(row.tool)}'" for row in waiting}))
    return f"it waits for someone other than the user to decide on {tools}"


def as_turns(run: RunRecord) -> list[Exchange]:
    """They end the history, so guardrails and middleware treat them as any other turn."""
    return [Exchange(NOTE.format(one.state), one.message, pending=True) for one in run.pending]
