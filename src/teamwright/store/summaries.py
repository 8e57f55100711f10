"""The summaries of a thread's older turns. Each is claimed before it is written, and never changes afterwards."""

import time
from collections.abc import Container

import orjson
from sqlalchemy import Connection, bindparam, func, insert, select, update

from teamwright.store import openings, threads
from teamwright.store.openings import LAST_TURN
from teamwright.store.prepared import Prepared
from teamwright.store.records import Exchange, Fold, RunRecord, encode
from teamwright.store.tables import runs, summaries

MOST_TURNS_BETWEEN_TRIES = 16

_SEEN = Prepared(
    select(summaries.c.body)
    .where(summaries.c.caller == bindparam("caller"), summaries.c.thread_id == bindparam("thread"))
    .where(summaries.c.last_turn >= bindparam("turn"), summaries.c.first_turn <= bindparam("turn"))
)


def seen_by(connection: Connection, run: RunRecord) -> list[Exchange]:
    """For each budget, the latest summary that was there when the run began. The largest budget comes first.

    The thread's opening follows them, if it has one.
    """
    where = {"caller": run.caller, "thread": run.thread_id, "turn": run.turn}
    bodies = [orjson.loads(body) for (body,) in _SEEN.rows(connection, where)]
    opening = [turn for body in bodies if "turns" in body for turn in openings.turns_in(body, run)]
    bodies = [body for body in bodies if "fold" in body]
    bodies.sort(key=lambda body: -body["fold"]["budget"])
    made = [Exchange(**body | {"fold": Fold(**body["fold"])}) for body in bodies]
    return made + opening


def owners(connection: Connection, run: RunRecord, fold: Fold) -> list[str]:
    """The process that last claimed the summary, if any has."""
    return list(connection.execute(select(summaries.c.owner).filter_by(**_key(run, fold))).scalars())


def claim(connection: Connection, run: RunRecord, fold: Fold, seconds: float, owner: str, dead: Container[str]) -> bool:
    """Gives `run` the sole right to write the summary, for `seconds` or until its `owner` dies.

    Each try that fails puts off the next further.
    """
    if not _lock_thread(connection, run):
        return False
    key, now = _key(run, fold), time.time()
    mine = {"run_id": run.id, "owner": owner, "held_until": now + seconds}
    held = connection.execute(select(summaries).filter_by(**key)).first()
    if held is None:
        connection.execute(insert(summaries), {**key, **mine, "tries": 1, "next_try": run.turn + 1})
        return True
    if held.body or (held.held_until > now and held.owner not in dead) or run.turn < held.next_try:
        return False
    next_try = run.turn + min(2**held.tries, MOST_TURNS_BETWEEN_TRIES)
    connection.execute(update(summaries).filter_by(**key).values(**mine, tries=held.tries + 1, next_try=next_try))
    return True


def release(connection: Connection, run: RunRecord, fold: Fold) -> None:
    connection.execute(update(summaries).filter_by(**_key(run, fold), run_id=run.id).values(held_until=0))


def put(connection: Connection, run: RunRecord, summary: Exchange) -> None:
    """Stores nothing if the claim has passed to another run, or the thread has been deleted."""
    fold = summary.fold
    assert fold
    key = _key(run, fold)
    claimed = select(summaries.c.number).filter_by(**key, run_id=run.id, body=None)
    if not _lock_thread(connection, run) or not connection.execute(claimed).first():
        return
    thread = {"caller": run.caller, "thread_id": run.thread_id}
    # Runs that have begun go on without it, even if they are played again.
    latest = connection.execute(select(func.max(runs.c.turn)).filter_by(**thread)).scalar_one()
    connection.execute(update(summaries).filter_by(**key | {"number": fold.number - 1}).values(last_turn=latest))
    body = encode({name: getattr(summary, name) for name in ("message", "answer", "chain", "fold", "cut_for")})
    connection.execute(update(summaries).filter_by(**key).values(body=body, first_turn=latest + 1, last_turn=LAST_TURN))


def _key(run: RunRecord, fold: Fold) -> dict[str, object]:
    return {"caller": run.caller, "thread_id": run.thread_id, "budget": fold.budget, "number": fold.number}


def _lock_thread(connection: Connection, run: RunRecord) -> bool:
    """False if the run has been deleted, even if its thread's id is in use again."""
    threads.hold(connection, run)
    return connection.execute(select(runs.c.id).filter_by(id=run.id)).first() is not None
