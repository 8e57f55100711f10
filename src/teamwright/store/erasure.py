"""Finds and removes what the store holds of one person."""

from dataclasses import dataclass
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, delete, select

from teamwright.callers import LONGEST_ID
from teamwright.errors import RequestError
from teamwright.events import FINISHED
from teamwright.store import approvals, openings
from teamwright.store import notes as note_store
from teamwright.store.records import digest, encode, mark, user_id_in
from teamwright.store.tables import notes, runs, usage
from teamwright.store.usage import EVERYONE, POOLED
from teamwright.text import clean


@dataclass(frozen=True)
class Subject:
    """A caller or, with one of the other two, a person for whom that caller asks."""

    caller: str
    identifier: str | None = None
    user_id: str | None = None

    def __post_init__(self) -> None:
        if not self.caller or "\0" in self.caller or len(self.caller) > 4 * LONGEST_ID:
            raise RequestError("caller: it is not the name of a caller.")
        if self.identifier is not None and self.user_id is not None:
            raise RequestError("Give `identifier` or `user_id`, and not both.")
        for name, value in vars(self).items():
            # An empty one must not stand for everything of the caller's.
            if value is not None and (not value or clean(value) != value):
                raise RequestError(f"{name}: it is empty, or is not valid text.")

    @property
    def whole(self) -> bool:
        return self.identifier is None and self.user_id is None

    @property
    def marks(self) -> dict[str, str | None]:
        """What notes and log lines say of this person, by the name of the field."""
        return {name: mark(value) for name, value in vars(self).items() if value is not None and name != "caller"}

    def asked(self, identifier: str, asker: str | None) -> bool:
        """It takes a run's columns."""
        if self.identifier is not None:
            return bool(orjson.loads(identifier) == self.identifier)
        return self.whole or user_id_in(asker) == self.user_id


class Found(NamedTuple):
    threads: list[str]
    runs: set[str]
    unfinished: list[str]
    named_threads: set[str]
    """The threads that the identifier names, whether or not they still exist."""


def find(connection: Connection, subject: Subject) -> Found:
    """A thread goes whole, since its later turns may quote any earlier one."""
    columns = runs.c.id, runs.c.thread_id, runs.c.status, runs.c.identifier, runs.c.asker
    rows = connection.execute(select(*columns).filter_by(caller=subject.caller)).all()
    chosen = {row.thread_id for row in rows if subject.asked(row.identifier, row.asker)}
    copied = openings.people(connection, caller=subject.caller)
    chosen |= {thread_id for thread_id, person in copied if subject.asked(*person)}
    rows = [row for row in rows if row.thread_id in chosen]
    named = set()
    if subject.identifier is not None:
        agents = connection.execute(select(usage.c.agent).filter_by(pooled=POOLED, caller=EVERYONE).distinct())
        named = {digest(subject.caller, agent, subject.identifier) for agent in agents.scalars()}
    unfinished = [row.id for row in rows if row.status not in FINISHED]
    return Found(sorted(chosen), {row.id for row in rows}, unfinished, named)


def blank_audit(connection: Connection, subject: Subject, threads: list[str]) -> None:
    """It covers `threads` whole, and the person's approvals in threads that were deleted earlier."""
    narrowed = subject.marks if subject.identifier is None else {"identifier": encode(subject.identifier)}
    approvals.erase(connection, subject.caller, **narrowed)
    for thread in sorted(approvals.threads_of(connection, subject.caller).intersection(threads)):
        approvals.erase(connection, subject.caller, thread_id=thread)


def remove_notes(connection: Connection, subject: Subject) -> int:
    removed = connection.execute(delete(notes).filter_by(caller=subject.caller, **subject.marks)).rowcount
    if subject.user_id is not None:
        return removed
    # Format 0001 did not say whose a memory is. Its space can be worked out, if the identifier is known.
    space = digest("memory", subject.caller, subject.identifier)
    removed += connection.execute(delete(notes).filter_by(space=space)).rowcount
    if subject.whole:
        note_store.disown(connection, subject.caller)
    return removed
