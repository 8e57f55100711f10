"""The files and images that users attach. Each is a row, which goes with its run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson
from sqlalchemy import Connection, Row, bindparam, insert, literal, select, update

from teamwright.errors import NotFound
from teamwright.events import FINISHED
from teamwright.store.database import Database
from teamwright.store.prepared import Prepared
from teamwright.store.records import Attachments, Part, RunRecord, encode
from teamwright.store.tables import attachments, files, runs

MOST_IN_REACH, MOST_INHERITED = 50, 10
_ABOUT = (files.c.run_id, files.c.number, files.c.digest, files.c.about)
_WHOLE = select(*_ABOUT, files.c.text, files.c.data).order_by(files.c.number)
_AFTER = _WHOLE.where(files.c.run_id == bindparam("run"), files.c.number > bindparam("after"))
_HELD = select(attachments.c.body).filter_by(run_id=bindparam("run"))
_IN_THREAD = (files.c.caller == bindparam("caller"), files.c.thread_id == bindparam("thread"))
# Most threads have no files, and this finds that out for much less than `_EARLIER`.
_ANY = Prepared(select(files.c.number).where(*_IN_THREAD).limit(1))
_OF_A_SOUND_RUN = runs.c.status.in_(["completed", "cancelled"]) | runs.c.id.in_(bindparam("pending", expanding=True))
# These belong to the turns with which the thread opens, and stay as those do, whatever comes of its first run.
_OF_THE_OPENING = (runs.c.turn == 1) & files.c.about.contains('"resent":true')
_EARLIER = (
    select(*_ABOUT)
    .join(runs, runs.c.id == files.c.run_id)
    .where(*_IN_THREAD, runs.c.turn < bindparam("turn"), _OF_A_SOUND_RUN | _OF_THE_OPENING)
    .order_by(runs.c.turn.desc(), files.c.number.desc())
    .limit(MOST_IN_REACH)
)


def listing(parts: Sequence[Part]) -> str | None:
    """The stored form of `RunRecord.listed_files`."""
    listed = [
        {"name": one.name, "media_type": one.media_type, "size": one.size, "url": one.url, "answer": one.answer}
        for one in parts
        if not (one.resent or one.is_link)
    ]
    return encode(listed) if listed else None


def numbered(parts: Sequence[Part], run_id: str, after: int = 0) -> list[Part]:
    return [replace(part, run_id=run_id, number=number) for number, part in enumerate(parts, after + 1)]


def add_request(connection: Connection, run: RunRecord, given: Attachments) -> None:
    if given.history or given.instructions:
        body = encode({"history": given.history, "instructions": given.instructions})
        connection.execute(insert(attachments), {"run_id": run.id, "body": body})
    _add(connection, run, given.files)


def _add(connection: Connection, run: RunRecord, parts: Sequence[Part]) -> None:
    for part in parts:
        connection.execute(insert(files), {**_row(run, part), "text": encode(part.text), "data": part.data})


def inherit(connection: Connection, run: RunRecord, source: RunRecord, after: int) -> list[Part]:
    """Copies the latest files that `source` could read to a run that has branched off it, into a thread of its own."""
    unfinished = [] if source.status in FINISHED else [source.id]
    known = before(connection, replace(source, turn=source.turn + 1), unfinished)
    originals = [part for part in known if not part.is_image][-MOST_INHERITED:]
    copies = numbered([replace(part, answer=0, resent=True) for part in originals], run.id, after)
    for original, copy in zip(originals, copies, strict=True):
        row = _row(run, copy)
        content = select(*map(literal, row.values()), files.c.text, files.c.data)
        content = content.where(files.c.run_id == original.run_id, files.c.number == original.number)
        connection.execute(insert(files).from_select([*row, "text", "data"], content))
    return copies


def _row(run: RunRecord, part: Part) -> dict[str, Any]:
    about = {name: getattr(part, name) for name in ("name", "media_type", "size", "shown", "answer", "resent")}
    where = {"run_id": run.id, "number": part.number, "caller": run.caller, "thread_id": run.thread_id}
    return {**where, "digest": part.digest, "about": encode(about)}


def add_to_answer(connection: Connection, run: RunRecord, given: Attachments, answer: int) -> None:
    """`given` came with the run's answer of this number."""
    had = [_part(row) for row in connection.execute(select(*_ABOUT).filter_by(run_id=run.id).order_by(files.c.number))]
    # A client that holds the conversation sends the latest images again.
    seen = {part.digest for part in had if part.is_image} if given.history else ()
    new = [replace(part, answer=answer) for part in given.files if not part.resent and part.digest not in seen]
    new = numbered(new, run.id, len(had))
    _add(connection, run, new)
    run.files, run.image_count = listing([*had, *new]), run.image_count + sum(part.is_image for part in new)
    connection.execute(update(runs).filter_by(id=run.id).values(files=run.files, image_count=run.image_count))


def held_by_client(connection: Connection, run_id: str) -> Attachments:
    body = connection.execute(_HELD, {"run": run_id}).scalar()
    # An earlier release kept the images in the body.
    return Attachments(**orjson.loads(body)) if body else Attachments()


def given_to(connection: Connection, run_id: str) -> Attachments:
    given = held_by_client(connection, run_id)
    given.files = _after(connection, run_id, 0)
    given.images += [part.as_image for part in given.files if part.is_image and not part.answer]
    return given


def before(connection: Connection, run: RunRecord, unfinished: Sequence[str] = ()) -> list[Part]:
    """Those of the turns before this one, oldest first and without their content. A failed run's may be blocked."""
    where = {"caller": run.caller, "thread": run.thread_id, "turn": run.turn}
    if run.turn == 1 or not _ANY.first(connection, where):
        return []
    pending = [*unfinished, *(one.run_id for one in run.pending)]
    rows = connection.execute(_EARLIER, where | {"pending": pending}).all()
    return [_part(row) for row in reversed(rows)]


def _after(connection: Connection, run_id: str, number: int) -> list[Part]:
    return [_part(row) for row in connection.execute(_AFTER, {"run": run_id, "after": number})]


def _part(row: Row[*tuple[Any, ...]]) -> Part:
    fields = row._asdict()
    about, text = orjson.loads(fields.pop("about")), orjson.loads(fields.pop("text", '""'))
    return Part(**fields, **about, text=text)


class FileStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    async def get(self, run_id: str, number: int, data: bool = True) -> Part:
        query = (_WHOLE if data else select(*_ABOUT, files.c.text)).filter_by(run_id=run_id, number=number)
        row = await self.database.read(lambda c: c.execute(query).first()) if 0 < number < 2**31 else None
        if not row or _part(row).is_link:
            raise NotFound(f"The run has no file {number}.")
        return _part(row)

    async def after(self, run_id: str, number: int) -> list[Part]:
        return await self.database.read(lambda connection: _after(connection, run_id, number))

    async def text_of(self, caller: str, digest: str) -> str | None:
        """What was read from this content when the caller last sent it."""
        query = select(files.c.text).filter_by(caller=caller, digest=digest).limit(1)
        stored = await self.database.read(lambda connection: connection.execute(query).scalar())
        return str(orjson.loads(stored)) if stored else None
