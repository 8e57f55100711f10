"""Approvals across runs: those that wait are the inbox, and those that were decided are the audit.

A row is written in the transaction of its event. A decided one outlives its run.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, Row, and_, delete, func, insert, or_, select, true, update

from teamwright.callers import EVERY_ROLE, Caller
from teamwright.deciders import REQUESTER, Deciders
from teamwright.events import Approval, Decision, Stored
from teamwright.store.database import Database
from teamwright.store.records import RunRecord, encode
from teamwright.store.tables import approvals, runs
from teamwright.text import Json, timestamp
from teamwright.typed import AuditPage, InboxPage

AnyRow = Row[*tuple[Any, ...]]
OPEN, CLOSED = "open", "closed"
"""The states of a row that nobody has decided. Any other state is the decision."""
_IS_OPEN = approvals.c.state == OPEN
_CARD = {"call_id", "arguments", "in_doubt", "decisions", "by", "description", "expires_at"}
_DECIDING = approvals.c.caller, approvals.c.roles, approvals.c.own
DELETE_UNDECIDED = delete(approvals).where(approvals.c.decided.is_(None))


class InThread(NamedTuple):
    deciders: Deciders
    turn: int
    open: bool
    run_id: str


def record(connection: Connection, run: RunRecord, new: Sequence[Stored]) -> None:
    for event in new:
        if isinstance(event, Approval):
            connection.execute(insert(approvals), _opened(run, event))
        elif isinstance(event, Decision):
            connection.execute(update(approvals).filter_by(run_id=run.id, id=event.approval_id), _decided(event))


def close(connection: Connection, run_id: str) -> None:
    """The run is over, so nothing of it waits any more."""
    connection.execute(update(approvals).where(_open_in(run_id)).values(state=CLOSED))


def open_in(connection: Connection, run_id: str) -> Sequence[AnyRow]:
    return connection.execute(select(approvals.c.tool, approvals.c.own).where(_open_in(run_id))).all()


def _open_in(run_id: str) -> ColumnElement[bool]:
    # The state is compared as an expression, so that no planner looks through all that is open.
    return and_(approvals.c.run_id == run_id, approvals.c.state.concat("") == OPEN)


def threads_of(connection: Connection, caller: str) -> set[str]:
    """The caller's threads that have or have had an approval."""
    return set(connection.execute(select(approvals.c.thread_id).filter_by(caller=caller).distinct()).scalars())


def erase(connection: Connection, caller: str, **equal: str | None) -> None:
    """Removes the text of a caller's approvals. Who asked and decided, the tool, the decision and the times stay."""
    connection.execute(DELETE_UNDECIDED.filter_by(caller=caller, **equal))
    blank = {"thread_id": "", "identifier": encode(None), "user_id": None, "card": None, "verdict": None}
    connection.execute(update(approvals).filter_by(caller=caller, **equal).values(blank))


def _deciders_of(row: AnyRow) -> Deciders:
    return Deciders(Caller(row.caller), orjson.loads(row.roles), bool(row.own))


class ApprovalStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def deciders(self, run_id: str) -> list[Deciders]:
        """Of the approvals that the run has or has had."""
        if not run_id.isalnum():
            return []
        query = select(*_DECIDING).filter_by(run_id=run_id).distinct()
        return await self.database.read(lambda connection: [*map(_deciders_of, connection.execute(query))])

    async def in_thread(self, caller: str, thread_id: str) -> list[InThread]:
        # The join leaves out the audit of a deleted thread that had the same id.
        query = select(*_DECIDING, approvals.c.state, approvals.c.run_id, runs.c.turn)
        query = query.join(runs, runs.c.id == approvals.c.run_id)
        query = query.where(approvals.c.caller == caller, approvals.c.thread_id == thread_id)
        rows = await self.database.read(lambda connection: connection.execute(query).all())
        return [InThread(_deciders_of(row), row.turn, row.state == OPEN, row.run_id) for row in rows]

    async def inbox(self, caller: Caller, limit: int, after: str | None = None) -> InboxPage:
        """Those that the caller may decide, oldest first."""

        def page(connection: Connection) -> Sequence[AnyRow]:
            chosen = select(approvals.c.run_id, approvals.c.id).where(_IS_OPEN, _decidable(connection, caller))
            if after:
                chosen = chosen.where(approvals.c.asked > after)
            keys = chosen.order_by(approvals.c.asked).limit(limit + 1).subquery()
            query = select(approvals, runs.c.message).select_from(keys)
            query = query.join(approvals, and_(approvals.c.run_id == keys.c.run_id, approvals.c.id == keys.c.id))
            query = query.join(runs, runs.c.id == keys.c.run_id)
            return connection.execute(query.order_by(approvals.c.asked)).all()

        rows = await self.database.read(page)
        cursor = rows[limit - 1].asked if rows[limit:] else None
        return {"approvals": [_card(row, caller) for row in rows[:limit]], "next": cursor}

    async def audit(
        self,
        limit: int,
        before: str | None,
        since: str | None,
        requester: str | None,
        decided_by: str | None,
        run_id: str | None,
    ) -> AuditPage:
        """The decisions, newest first. `since` is a day in UTC."""
        start = datetime.fromisoformat(since).replace(tzinfo=UTC).timestamp() if since else 0
        equal = {"caller": requester, "decided_by": decided_by and encode(decided_by), "run_id": run_id}
        query = select(approvals).filter_by(**{name: value for name, value in equal.items() if value})
        query = query.where(approvals.c.decided >= _place(start))
        if before:
            query = query.where(approvals.c.decided < before)
        query = query.order_by(approvals.c.decided.desc()).limit(limit + 1)
        rows = await self.database.read(lambda connection: connection.execute(query).all())
        return {"audit": [*map(_entry, rows[:limit])], "next": rows[limit - 1].decided if rows[limit:] else None}

    async def count_open(self) -> int:
        query = select(func.count()).where(_IS_OPEN)
        return await self.database.read(lambda connection: connection.execute(query).scalar_one())


def _decidable(connection: Connection, caller: Caller) -> ColumnElement[bool]:
    """`Deciders.include`, as a condition on rows."""
    if EVERY_ROLE in caller.roles:
        return true()
    # There are only as many lists of roles as the config has.
    lists = connection.execute(select(approvals.c.roles).where(_IS_OPEN).distinct()).scalars() if caller.roles else ()
    held = [roles for roles in lists if caller.has_role(*orjson.loads(roles))]
    own = and_(approvals.c.caller == caller.name, approvals.c.own == 1)
    anothers = and_(approvals.c.caller != caller.name, approvals.c.token_maker != caller.name)
    return or_(own, and_(anothers, approvals.c.roles.in_(held)))


def _place(at: float, approval_id: str = "") -> str:
    """Sorts by time, and so serves as a paging cursor."""
    return f"{max(0, round(at * 1e6)):014x}{approval_id}"


def _time_of(place: str) -> float:
    return int(place[:14], 16) / 1e6


def _opened(run: RunRecord, approval: Approval) -> Json:
    deciders = Deciders.of(approval, run.who)
    return {
        "run_id": run.id,
        "id": approval.id,
        "state": OPEN,
        "asked": _place(approval.at, approval.id),
        "caller": run.caller,
        "token_maker": run.who.token_maker or "",
        "roles": encode(deciders.roles),
        "own": int(deciders.own),
        "thread_id": run.thread_id,
        "identifier": encode(run.identifier),
        "user_id": run.marks["user_id"],
        "agent": approval.agent,
        "kind": approval.kind,
        "tool": encode(approval.tool),
        "card": approval.model_dump_json(include=_CARD),
    }


def _decided(decision: Decision) -> Json:
    return {
        "state": decision.decision,
        "decided": _place(decision.at, decision.approval_id),
        "decided_by": encode(decision.by),
        "verdict": decision.model_dump_json(include={"arguments", "reason"}),
    }


def _common(row: AnyRow) -> Json:
    return {
        "id": row.id,
        "run_id": row.run_id,
        "thread_id": row.thread_id or None,
        "requester": row.caller,
        "identifier": orjson.loads(row.identifier),
        "kind": row.kind,
        "agent": row.agent,
        "tool": orjson.loads(row.tool),
        "asked_at": timestamp(_time_of(row.asked)),
    }


def _card(row: AnyRow, caller: Caller) -> Any:
    card = orjson.loads(row.card)
    shown = {name: card[name] for name in ("call_id", "arguments", "in_doubt", "by", "description")}
    if caller.is_end_user and caller == row.caller:
        shown["by"] = [REQUESTER]
    decisions = _deciders_of(row).allowed(caller, card["decisions"])
    shown["expires_at"] = card.get("expires_at")
    return {**_common(row), **shown, "decisions": decisions, "message": orjson.loads(row.message)}


def _entry(row: AnyRow) -> Any:
    card, verdict = orjson.loads(row.card or "{}"), orjson.loads(row.verdict or "{}")
    return {
        **_common(row),
        "arguments": card.get("arguments"),
        "decision": row.state,
        "edited_arguments": verdict.get("arguments"),
        "reason": verdict.get("reason"),
        "decided_by": orjson.loads(row.decided_by),
        "decided_at": timestamp(_time_of(row.decided)),
        "erased": row.card is None,
    }
