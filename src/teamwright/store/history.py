"""Reads the earlier turns of a thread as a run is to see them, which is the same however often it is played."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, bindparam, literal_column, select

from teamwright.store import files, pending, summaries
from teamwright.store.prepared import Prepared
from teamwright.store.records import Exchange, Part, PastCall, RunRecord, user_id_in, with_files
from teamwright.store.tables import runs

# The search goes back a bounded number of turns, even if they are tiny.
FEWEST_TURNS, SIZE_PER_TURN = 500, 128
TURNS_AT_ONCE = 64


class _Row(NamedTuple):
    id: str
    turn: int
    position: int
    image_count: int
    message: str
    exchange: str
    identifier: str
    asker: str | None


_TURNS = (
    select(*(runs.c[name] for name in _Row._fields))
    .where(runs.c.caller == bindparam("caller"), runs.c.thread_id == bindparam("thread"))
    .where(runs.c.position >= bindparam("start"), runs.c.position < bindparam("end"), runs.c.exchange.is_not(None))
    .limit(literal_column(str(TURNS_AT_ONCE)))
)
# By position and not by turn, since an answer that came late has its place where it came.
_NEWEST, _OLDEST = Prepared(_TURNS.order_by(runs.c.position.desc())), Prepared(_TURNS.order_by(runs.c.position))


def most_turns(size: int) -> int:
    return max(FEWEST_TURNS, size // SIZE_PER_TURN)


def read(connection: Connection, run: RunRecord, size: int, attached: Sequence[Part]) -> list[Exchange]:
    """The summaries, and then the turns. `size` is the largest budget. Only the last turn with images keeps them."""
    if not (size and run.has_past):
        return []
    made = summaries.seen_by(connection, run)
    folds = [summary.fold for summary in made if summary.fold]
    has_own = any(fold.budget == size for fold in folds)
    start = min(fold.through for fold in folds) + 1 if has_own else 0
    turns, is_full = _up_to(size, run, attached, _rows(connection, _NEWEST, run, start, run.position))
    for row, parts in turns:
        if row.image_count and not orjson.loads(row.exchange)["message"]:
            given = files.given_to(connection, row.id)
            parts[0].images = given.images
            for answer, part in enumerate(parts[1:], 1):
                part.images = [one.as_image for one in given.files if one.is_image and one.answer == answer]
            break
    turns.reverse()
    if is_full and (has_own or not folds):
        # The summary is behind. The next one must go on where it ended, so those turns are read too.
        turns[:0] = _up_to(size, run, attached, _rows(connection, _OLDEST, run, start, turns[0][0].position))[0]
    waiting = [replace(turn, position=run.position) for turn in pending.as_turns(run)]
    made = [one for one in made if one.fold or not has_own or one.position >= start]
    if any(parts[0].images for _, parts in turns):
        made = [replace(one, images=()) for one in made]
    return [*made, *(part for _, parts in turns for part in parts), *waiting]


def turns_through(connection: Connection, run: RunRecord, position: int) -> list[Exchange]:
    """The latest turns that start at or before `position`, oldest first."""
    rows = islice(_rows(connection, _NEWEST, run, 0, position + 1), FEWEST_TURNS)
    return [turn for row in reversed(list(rows)) for turn in _exchanges(run, row, ())]


def _up_to(
    size: int, run: RunRecord, attached: Sequence[Part], rows: Iterator[_Row]
) -> tuple[list[tuple[_Row, list[Exchange]]], bool]:
    """The turns up to the first that is past the budget, and whether there is one."""
    overtaken = {one.run_id for one in run.pending}
    # A run whose answer came late has since been placed after turns that it never saw.
    seen = (row for row in rows if row.turn < run.turn and row.id not in overtaken)
    turns, room = [], size
    for row in islice(seen, most_turns(size)):
        parts = _exchanges(run, row, attached)
        turns.append((row, parts))
        # A long turn is shortened before it is shown.
        room -= min(size // 2, sum(map(attrgetter("size"), parts)))
        if room < 0:
            break
    return turns, room < 0


def _rows(connection: Connection, query: Prepared, run: RunRecord, start: int, end: int) -> Iterator[_Row]:
    where = {"caller": run.caller, "thread": run.thread_id, "start": start, "end": end}
    while True:
        rows = [*map(_Row._make, query.rows(connection, where))]
        yield from rows
        if len(rows) < TURNS_AT_ONCE:
            return
        where |= {"end": rows[-1].position} if query is _NEWEST else {"start": rows[-1].position + 1}


def _exchanges(run: RunRecord, row: _Row, attached: Sequence[Part]) -> list[Exchange]:
    """A turn has one more for each question that the user answered in it."""
    fields = orjson.loads(row.exchange)
    message = fields["message"] or orjson.loads(row.message)
    found = [Exchange(fields["answer"], message, fields["chain"], turn=row.turn, position=row.position)]
    for question, said in fields.get("asked", ()):
        found.append(replace(found[-1], message=said, answers_question=True))
        found[-2].answer = question
    for answer, turn in enumerate(found if attached else ()):
        own = (one for one in attached if (one.run_id, one.answer, one.resent) == (row.id, answer, False))
        turn.message = with_files(turn.message, own)
    # One key may ask for several people in one thread, and a result may be meant for one of them alone.
    same_user = row.asker == run.asker or user_id_in(row.asker) == user_id_in(run.asker)
    if "calls" in fields and same_user and orjson.loads(row.identifier) == run.identifier:
        found[-1].calls = [PastCall(**call | {"run_id": row.id}) for call in fields["calls"]]
    return found
