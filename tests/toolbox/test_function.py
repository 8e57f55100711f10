import asyncio
import collections
import dataclasses
import datetime
import enum
import functools
import itertools
import json
import sqlite3
import sys
import threading
from contextlib import closing
from decimal import Decimal
from typing import Annotated, Literal

import orjson
import pytest
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, ToolException, tool
from pydantic import BaseModel, Field

from teamwright import ToolContext, ToolError
from teamwright.toolbox.function import as_tool
from teamwright.toolbox.results import CUT, MAX_YIELDS, json_value
from teamwright.toolbox.signature import SignatureError

CONTEXT = ToolContext("alice", "id", "thread", "run", "call")


def run(target, **arguments):
    return asyncio.run(as_tool(target).run(arguments, CONTEXT))


class Size(enum.Enum):
    SMALL = "s"


class Book(BaseModel):
    title: str
    price: Decimal = Decimal(1)


class Tree(BaseModel):
    children: list["Tree"] = []


@dataclasses.dataclass
class Point:
    x: float


def test_the_schema_comes_from_the_signature_without_noise():
    def find(
        title: Annotated[str, "The title."],
        size: Size,
        context: "ToolContext | None" = None,
        order: Literal["up", "down"] = "up",
        limit: int = Field(5, description="At most.", gt=0),
    ):
        """Finds books."""

    function = as_tool(find)
    assert function.description == "Finds books."
    assert function.parameters.json == {
        "type": "object",
        "properties": {
            "title": {"type": "string", "description": "The title."},
            "size": {"type": "string", "enum": ["s"]},
            "order": {"type": "string", "enum": ["up", "down"], "default": "up"},
            "limit": {"type": "integer", "description": "At most.", "exclusiveMinimum": 0, "default": 5},
        },
        "required": ["title", "size"],
        "additionalProperties": False,
    }


def test_arguments_arrive_as_their_types():
    seen = []

    def take(n: int, /, day: datetime.date, books: list[Book], size: Size, *, c: ToolContext, k: int = Field(5)):
        seen.extend([type(n), day, books, size, c, k])

    run(take, n=2.0, day="2027-01-03", books=[{"title": "T"}], size="s")
    assert seen == [int, datetime.date(2027, 1, 3), [Book(title="T")], Size.SMALL, CONTEXT, 5]
    with pytest.raises(ToolError, match="day: "):
        run(take, n=2, day="soon", books=[], size="s")


def test_a_recursive_model_keeps_its_definition():
    def walk(tree: Tree): ...

    schema = as_tool(walk).parameters
    assert schema.problem({"tree": {"children": [{"children": []}]}}) is None
    assert schema.problem({"tree": {"children": [{"children": [1]}]}}).startswith("tree.children[0].children[0]")


def test_a_model_cannot_supply_the_context():
    def who(context: ToolContext, **rest):
        return context.caller

    assert run(who, context="mallory") == "alice"


def test_a_tool_cannot_change_the_record_of_its_call():
    arguments = {"items": [1]}
    asyncio.run(as_tool(lambda items: items.clear()).run(arguments, CONTEXT))
    assert arguments == {"items": [1]}


def test_any_callable_is_a_tool():
    async def add(a: int, b: int):
        return a + b

    @functools.wraps(add)
    def decorated(*args, **kwargs):
        return add(*args, **kwargs)

    class Adder:
        async def __call__(self, a: "int", b: "int"):
            return a + b

    async def stream(a: int, b: int):
        yield a + b

    assert [run(each, a=1, b=2) for each in (add, decorated, Adder(), stream)] == [3, 3, 3, [3]]
    assert run(functools.partial(add, b=5), a=1) == 6


def test_a_parameter_that_json_cannot_fill_is_named():
    def query(text: str, connection: sqlite3.Connection): ...

    def later(x: "Missing"): ...  # noqa: F821

    with pytest.raises(SignatureError, match="'connection'"):
        as_tool(query)
    with pytest.raises(SignatureError, match="Missing"):
        as_tool(later)
    assert as_tool(later, has_schema=True).parameters.json["required"] == ["x"]


def test_sync_tools_run_off_the_loop_and_do_not_queue_behind_a_small_pool():
    barrier = threading.Barrier(60)

    def meet():
        yield barrier.wait(30)

    async def together():
        return await asyncio.gather(*(as_tool(meet).run({}, CONTEXT) for _ in range(60)))

    assert sorted(asyncio.run(together())) == [[n] for n in range(60)]


def test_a_timeout_does_not_wait_for_the_thread():
    release = threading.Event()

    async def impatient():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(as_tool(lambda: release.wait(60)).run({}, CONTEXT), 0.01)
        release.set()

    asyncio.run(impatient())


@pytest.mark.parametrize("error", [SystemExit(3), StopIteration(), asyncio.CancelledError()], ids=repr)
def test_no_exception_escapes_as_more_than_an_error(error):
    def plain():
        """Raises."""
        raise error

    async def waiting():
        """Raises."""
        raise error

    for target in (plain, waiting, tool(plain), tool(waiting)):
        with pytest.raises(RuntimeError):
            run(target)


def test_langchain_tools_of_each_kind():
    @tool
    def weekday(day: datetime.date, shift: Annotated[int, "Days to add."] = 0):
        """Gives the weekday."""
        return day.isoweekday() + shift

    @tool
    async def refuse(why: str):
        """Refuses."""
        raise ToolException(why)

    class Echo(BaseTool):
        name: str = "echo"
        description: str = "Echoes."

        def _run(self, text: str):
            return text

    function = as_tool(weekday)
    assert (function.description, function.parameters.json["required"]) == ("Gives the weekday.", ["day"])
    assert function.parameters.json["properties"]["shift"] == {
        "type": "integer",
        "default": 0,
        "description": "Days to add.",
    }
    assert run(weekday, day="2027-01-03") == 7
    assert run(Echo(), text="x") == "x"
    assert run(Tool("upper", str.upper, "Shouts."), input="x") == "X"
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    assert run(StructuredTool(name="n", description="N.", args_schema=schema, func=lambda n: n), n=1) == 1
    with pytest.raises(ToolError, match=r"^no$"):
        run(refuse, why="no")


def test_a_langchain_tool_gets_the_context_but_no_other_injection():
    @tool
    def who(context: ToolContext):
        """Names the caller."""
        return context is CONTEXT

    @tool
    def needy(user: Annotated[str, InjectedToolArg]):
        """Needs more."""

    assert as_tool(who).parameters.json["properties"] == {} and run(who) is True
    with pytest.raises(SignatureError, match="'user'"):
        as_tool(needy)


class Unprintable:
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Book(title="T", price=Decimal("10.50")), {"title": "T", "price": 10.5}),
        (Point(float("nan")), {"x": None}),
        (collections.namedtuple("Row", "a")(1), {"a": 1}),
        (
            [Decimal("0.1234567890123456789"), Decimal(7), Decimal("1e999"), -float("inf")],
            ["0.1234567890123456789", 7, "1E+999", "-Infinity"],
        ),
        ([2**63 - 1, 10**5000], [2**63 - 1, "1" + "0" * 5000]),
        (datetime.datetime(2027, 1, 3, 4, 5), "2027-01-03T04:05:00"),
        (({3, 1}, frozenset({1, "a"}), range(2), {1: 2}.values()), [[1, 3], ["a", 1], [0, 1], [2]]),
        ([b"caf\xc3\xa9", b"\xff"], ["café", "data:application/octet-stream;base64,/w=="]),
        ({"\ud83d": "\ud83d\0"}, {"\ufffd": "\ufffd\0"}),
        ({1: "a", "1": "b", (1, 2): Size.SMALL, None: 0}, {"1": "a", "1 (1)": "b", "[1,2]": "s", "null": 0}),
        ([Unprintable(), ValueError("why")], ["<Unprintable>", "why"]),
    ],
    ids=itertools.count(),
)
def test_results_become_json(value, expected):
    assert orjson.loads(orjson.dumps(json_value(value))) == expected


def test_database_rows_keep_their_column_names():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        assert json_value(connection.execute("select 1 as n")) == [{"n": 1}]


def test_endless_results_are_cut_with_a_notice():
    deep, loop, shared = [], [], [1]
    for _ in range(sys.getrecursionlimit() * 2):
        deep = [deep]
    loop.append(loop)
    assert "nested too deeply" in json.dumps(json_value(deep))
    assert json_value([loop, shared, shared]) == [["[circular reference]"], [1], [1]]
    assert json_value(itertools.count())[-2:] == [MAX_YIELDS - 1, CUT]


def test_an_error_in_a_generator_is_the_tools_error():
    def rows():
        yield 1
        raise ToolError("halfway")

    with pytest.raises(ToolError, match="halfway"):
        run(rows)
