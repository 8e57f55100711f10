"""Copies people from a source in randomuser.me's format into the `person` table."""

import asyncio
import os
import threading
from typing import Annotated

from pydantic import AliasPath, BaseModel, Field, ValidationError
from sqlalchemy import Column, Integer, MetaData, NullPool, String, Table, UniqueConstraint, create_engine, func, select
from sqlalchemy.exc import DBAPIError

from teamwright import ToolError
from teamwright.settings import PROJECT_ROOT
from teamwright.toolbox.builtin import BuiltinError, make_builtin
from tools.analyst.source import engine_url

SAMPLE = PROJECT_ROOT / "data" / "people.json"
FIELDS = ("name", "country", "gender")
PERSON = Table(
    "person",
    MetaData(),
    Column("id", Integer, primary_key=True),
    *(Column(name, String(200), nullable=False) for name in FIELDS),
    UniqueConstraint(*FIELDS),
)
# Two loads at once would each find the same people missing.
_loading = threading.Lock()


class Person(BaseModel, str_strip_whitespace=True):
    first: str = Field(validation_alias=AliasPath("name", "first"))
    last: str = Field(validation_alias=AliasPath("name", "last"))
    country: str = Field(validation_alias=AliasPath("location", "country"))
    gender: str


class Page(BaseModel):
    results: list[Person]


async def load_people(
    count: Annotated[int, Field(ge=1, le=5000, description="How many people to add")] = 50,
) -> dict[str, object]:
    api = os.environ.get("PEOPLE_API_URL", "").strip()
    try:
        page = await _download(api, count) if api else Page.model_validate_json(SAMPLE.read_text("utf-8-sig"))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the reply"
        raise ToolError(f"The source is not in randomuser.me's format ({place}: {problem['msg']}).") from None
    inserted, total = await asyncio.to_thread(_insert, page.results, count)
    note = {"note": "The source had no more people who are not in the table yet."} if inserted < count else {}
    return {
        "source": "the API" if api else "the synthetic sample",
        "inserted": inserted,
        "rows_in_table": total,
        **note,
    }


async def _download(url: str, count: int) -> Page:
    try:
        endpoint = make_builtin("http", {"url": url, "max_bytes": 20_000_000}, PROJECT_ROOT)
    except BuiltinError as error:
        raise ToolError(f"PEOPLE_API_URL cannot be used: {error}") from None
    return Page.model_validate(await endpoint.function(results=count))


def _insert(people: list[Person], count: int) -> tuple[int, int]:
    """Adds up to `count` people who are not there yet, in one transaction. Returns how many, and the table's size."""
    rows = dict.fromkeys((f"{person.first} {person.last}", person.country, person.gender) for person in people)
    namesakes = select(*PERSON.c[FIELDS]).where(PERSON.c.name.in_([name for name, _, _ in rows]))
    try:
        with _loading, create_engine(engine_url(), poolclass=NullPool).begin() as connection:
            PERSON.create(connection, checkfirst=True)
            present = set(map(tuple, connection.execute(namesakes)))
            if new := [dict(zip(FIELDS, row, strict=True)) for row in rows if row not in present][:count]:
                connection.execute(PERSON.insert(), new)
            return len(new), connection.execute(select(func.count()).select_from(PERSON)).scalar_one()
    except DBAPIError as error:
        raise ToolError(f"Nobody was added. The database said: {error.orig}") from None
