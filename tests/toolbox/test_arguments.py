"""The condition, the person and the function all see the same values."""

import asyncio
import dataclasses
import datetime
import functools
import itertools
import json
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from langchain_core.tools import StructuredTool
from langchain_core.tools import tool as langchain_tool
from pydantic import (
    AfterValidator,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    Json,
    PrivateAttr,
    RootModel,
    SecretStr,
    field_serializer,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

from teamwright import ToolContext, ToolError
from teamwright.config.schema import Schema, from_shorthand
from teamwright.toolbox.base import Tool
from teamwright.toolbox.function import as_tool
from teamwright.toolbox.showing import admitting

CONTEXT = ToolContext("alice", "id", "thread", "run", "call")
NO_DEFAULT = object()
SENTINEL = object()
LARGE = {"properties": {"amount": {"type": "number", "minimum": 100}}, "required": ["amount"]}
Cents = Annotated[int, Field(le=1000), AfterValidator(lambda dollars: dollars * 100)]


def make(target, schema=None, when=None):
    function = as_tool(target)
    approval = Schema(when) if when else False
    return Tool(
        "t", "", Schema(schema or function.parameters.json), function.run, approval, converter=function.converter
    )


def taking(kind, default=NO_DEFAULT, **settings):
    got = []

    def pay(amount):
        got.append(amount)

    pay.__annotations__ = {"amount": kind}
    pay.__defaults__ = None if default is NO_DEFAULT else (default,)
    return make(pay, **settings), got


def check(tool, arguments, earlier=None):
    return asyncio.run(tool.check(arguments, earlier))


def show_and_run(tool, arguments):
    """With a pause between the two, in which only JSON text is kept."""
    shown = json.loads(json.dumps(tool.shown(check(tool, arguments)), allow_nan=False))
    assert Schema(admitting(tool.parameters, tool.parameters.json, shown)).problem(shown) is None
    checked = check(tool, arguments, shown)
    assert tool.shown(checked) == shown
    asyncio.run(tool.run(checked, CONTEXT))
    return shown


class Order(BaseModel):
    total: Decimal = Field(Decimal(500), alias="sum")
    note: str | None = None
    hidden: int = Field(7, exclude=True)

    @field_serializer("total")
    def masked(self, total):
        return "***"


class Scaled(BaseModel):
    value: int = Field(le=10)
    _seen: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def scale(self):
        self.value *= 100
        self._seen = True
        return self


class Wrapped(BaseModel):
    value: int = Field(alias="v")

    @model_validator(mode="before")
    @classmethod
    def scale(cls, data):
        data["v"] *= 100
        return data


@dataclasses.dataclass
class Line:
    price: int
    count: int = 3
    total: int = dataclasses.field(init=False, default=0)

    def __post_init__(self):
        self.price *= 100
        self.total = self.price * self.count


class Route(TypedDict):
    source: Annotated[str, Field(alias="from")]


class Tree(BaseModel):
    weight: Cents = 1
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    price: Cents


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    type: str = "pug"


def day_of_may(text):
    return datetime.date(2027, 5, int(text.removesuffix("th")))


class Account:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize(
    ("kind", "given", "shown", "received"),
    [
        (Decimal, "250", 250, "Decimal('250')"),
        (Decimal, "0.1", 0.1, "Decimal('0.1')"),
        (Decimal, "19.90", "19.90", "Decimal('19.90')"),
        (Decimal, "12345678901234567890.12", "12345678901234567890.12", "Decimal('12345678901234567890.12')"),
        (int, 2.0, 2, "2"),
        (datetime.date, "2027-01-03", "2027-01-03", "datetime.date(2027, 1, 3)"),
        (Path, "a//b", "a/b", repr(Path("a/b"))),
        (set[int], [2, 1], [1, 2], "{1, 2}"),
        (dict[int, Cents], {"1": 2}, {"1": 200}, "{1: 200}"),
        (Json[list[int]], "[1]", [1], "[1]"),
        (Cents, 5, 500, "500"),
        (Cents, 50, 5000, "5000"),
        (list[Cents] | None, [1, 50], [100, 5000], "[100, 5000]"),
        (Annotated[float, AfterValidator(lambda dollars: round(dollars * 100))], 2.5, 250, "250"),
        (Annotated[str, AfterValidator(lambda text: Decimal(text) * 2)], "1.10", "2.20", "Decimal('2.20')"),
        (Annotated[str, AfterValidator(str.split)], "a b", ["a", "b"], "['a', 'b']"),
        (Annotated[str, AfterValidator(lambda text: int(text) * 100)], "2", 200, "200"),
        (Annotated[str, AfterValidator(day_of_may)], "5th", "2027-05-05", "datetime.date(2027, 5, 5)"),
        (Annotated[list[str], AfterValidator(lambda names: [*names, "boss"])], ["a"], ["a", "boss"], "['a', 'boss']"),
        (Annotated[int, AfterValidator(lambda cents: cents / 100)], 250, 2.5, "2.5"),
        (Annotated[int, AfterValidator(lambda cents: Decimal(cents).scaleb(-2))], 250, "2.50", "Decimal('2.50')"),
        (Annotated[str, AfterValidator(lambda text: text or None)], "", None, "None"),
        (Annotated[str, AfterValidator(str.upper)], "usd", "USD", "'USD'"),
        (Annotated[int, BeforeValidator(lambda text: text.strip("$"), json_schema_input_type=str)], "$5", 5, "5"),
        (Order, {}, {"sum": 500, "note": None, "hidden": 7}, "Order(total=Decimal('500'), note=None, hidden=7)"),
        (Scaled, {"value": 5}, {"value": 500}, "Scaled(value=500)"),
        (Wrapped, {"v": 5}, {"v": 500}, "Wrapped(value=500)"),
        (Line, {"price": 2}, {"price": 200, "count": 3, "total": 600}, "Line(price=200, count=3, total=600)"),
        (Route, {"from": "x"}, {"from": "x"}, "{'source': 'x'}"),
        (RootModel[list[Cents]], [1], [100], "[100]"),
        (Cat | Dog, {"kind": "dog"}, {"kind": "dog", "type": "pug"}, "Dog(kind='dog', type='pug')"),
        (
            Annotated[Cat | Dog, Field(discriminator="kind")],
            {"kind": "cat", "price": 1},
            {"kind": "cat", "price": 100},
            "Cat(kind='cat', price=100)",
        ),
        (
            Tree,
            {"children": [{"weight": 20}]},
            {"weight": 1, "children": [{"weight": 2000, "children": []}]},
            "Tree(weight=1, children=[Tree(weight=2000, children=[])])",
        ),
    ],
)
def test_the_function_gets_what_is_shown(kind, given, shown, received):
    tool, got = taking(kind)
    assert show_and_run(tool, {"amount": given}) == {"amount": shown}
    assert repr(got[0].root if isinstance(got[0], RootModel) else got[0]) == received


@pytest.mark.parametrize(
    ("kind", "default", "shown", "received"),
    [
        (int, 500, {"amount": 500}, 500),
        (int, None, {"amount": None}, None),
        (int, Field(0, gt=0), {"amount": 0}, 0),
        (int, Field(default_factory=int, gt=0), {"amount": 0}, 0),
        (Decimal, Field(default_factory=lambda: Decimal(500), strict=True), {"amount": 500}, Decimal(500)),
        (Cents, 5, {"amount": 5}, 5),
        (float, float("inf"), {"amount": "Infinity"}, float("inf")),
        (object, (1, 2), {"amount": [1, 2]}, (1, 2)),
        (int, SENTINEL, {}, SENTINEL),
        (SecretStr, SecretStr("key"), {}, SecretStr("key")),
    ],
)
def test_a_default_is_shown_unless_the_schema_leaves_it_out(kind, default, shown, received):
    tool, got = taking(kind, default)
    assert (show_and_run(tool, {}), got) == (shown, [received])
    tool, got = taking(kind, default, schema=from_shorthand({}))
    assert (show_and_run(tool, {}), got) == ({}, [received])


def test_a_factory_default_keeps_the_value_that_was_shown_and_stays_unset():
    class Payment(BaseModel):
        key: uuid.UUID = Field(default_factory=uuid.uuid4)
        token: str = Field(default_factory=lambda: "from-the-vault")

    tool, got = taking(int, Field(default_factory=itertools.count(500).__next__))
    assert (show_and_run(tool, {}), got) == ({"amount": 500}, [500])
    tool, got = taking(list[Payment])
    assert show_and_run(tool, {"amount": [{}]}) == {"amount": [{"key": str(got[0][0].key), "token": "[redacted]"}]}
    assert (got[0][0].token, got[0][0].model_fields_set) == ("from-the-vault", set())


def test_a_factory_default_is_never_swapped_for_its_json():
    tool, got = taking(object, Field(default_factory=uuid.uuid4))
    asyncio.run(tool.run(check(tool, {}, tool.shown(check(tool, {}))), CONTEXT))
    assert isinstance(got[0], uuid.UUID)


def test_a_bound_value_is_tested_but_not_shown():
    def pay(amount: int, account: str): ...

    tool = make(functools.partial(pay, amount=500), when=LARGE)
    checked = check(tool, {"account": "x"})
    assert (tool.needs_approval(checked), tool.shown(checked)) == (True, {"account": "x"})


def test_checked_arguments_are_validated_again_only_if_they_are_changed():
    seen = []
    tool, got = taking(Annotated[int, AfterValidator(lambda number: seen.append(number) or number)])
    checked = check(tool, {"amount": 1})
    asyncio.run(tool.run(checked, CONTEXT))
    checked["amount"] = 2
    asyncio.run(tool.run(checked, CONTEXT))
    assert seen == got == [1, 2]


def test_a_value_with_no_json_form_is_shown_as_it_was_given():
    tool, got = taking(Annotated[int, AfterValidator(Account)])
    assert (show_and_run(tool, {"amount": 7}), got[0].number) == ({"amount": 7}, 7)
    tool, got = taking(SecretStr)
    assert (show_and_run(tool, {"amount": "pin"}), got) == ({"amount": "pin"}, [SecretStr("pin")])


def test_an_update_does_not_clear_the_fields_that_it_leaves_out():
    tool, got = taking(Order)
    show_and_run(tool, {"amount": {}})
    show_and_run(tool, {"amount": {"note": None}})
    assert ["note" in order.model_fields_set for order in got] == [False, True]


def test_a_parameter_is_shown_under_its_alias():
    class Nested(BaseModel):
        value: int = Field(4, validation_alias=AliasPath("a", "b"))

    tool, got = taking(Annotated[Nested, Field(alias="from")])
    assert (show_and_run(tool, {"from": {}}), got[0].value) == ({"from": {"value": 4}}, 4)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_langchain_tool_is_validated_once_by_its_own_model(is_async):
    got = []

    class Arguments(BaseModel):
        amount: Decimal
        fee: int = Field(default_factory=lambda: 5)

        @field_validator("amount")
        @classmethod
        def cents(cls, dollars):
            return dollars * 100

    def pay(amount, fee):
        got.append((amount, fee))

    async def apay(amount, fee):
        pay(amount, fee)

    tool = make(langchain_tool("pay", args_schema=Arguments, description="Pays.")(apay if is_async else pay))
    assert (show_and_run(tool, {"amount": "3"}), got) == ({"amount": 300, "fee": 5}, [(Decimal(300), 5)])


def test_a_langchain_tool_gets_its_defaults_and_no_made_up_arguments():
    got = []

    @langchain_tool
    def pay(amount: int = 500, **kwargs):
        """Pays."""
        got.append((amount, kwargs))

    assert (show_and_run(make(pay), {})["amount"], got) == (500, [(500, {})])


def test_a_validator_that_refuses_or_crashes_is_a_tool_error():
    tool, _ = taking(Annotated[int, AfterValidator(lambda number: 1 // number)])
    with pytest.raises(ToolError, match="ZeroDivisionError"):
        check(tool, {"amount": 0})
    with pytest.raises(ToolError, match="amount: Input should be"):
        check(tool, {"amount": "x"})


def test_a_condition_sees_what_validators_and_functions_add():
    def pay(amount: int = 250): ...

    described = StructuredTool.from_function(pay, description="Pays.", args_schema={"properties": {"amount": {}}})
    agreed = Annotated[str, AfterValidator(lambda text: text == "yes")]
    is_true = {"properties": {"amount": {"const": True}}}
    cases = [
        (make(described, when=LARGE), {}, True),
        (make(described, when=LARGE), {"amount": 5}, False),
        (taking(agreed, when=is_true)[0], {"amount": "yes"}, True),
        (taking(agreed, when=is_true)[0], {"amount": "no"}, False),
        (taking(Annotated[int, AfterValidator(Account)], when=LARGE)[0], {"amount": 5}, True),
    ]
    assert [tool.needs_approval(check(tool, given)) for tool, given, _ in cases] == [asks for *_, asks in cases]


@pytest.mark.parametrize(
    ("amount", "asks"),
    [("250", True), ("100.00", True), ("99.90", False), ("99.99999999999999999999", False), ("1e30", True)],
)
def test_a_condition_reads_a_decimal_as_a_number(amount, asks):
    tool, _ = taking(Decimal, when=LARGE)
    assert tool.needs_approval(check(tool, {"amount": amount})) is asks


@pytest.mark.parametrize(
    ("when", "arguments", "asks"),
    [
        ({"required": ["coupon"]}, {"coupon": None}, False),
        ({"not": {"required": ["signed_by"]}}, {"signed_by": None}, True),
        ({"properties": {"limit": {"const": None}}, "required": ["limit"]}, {"limit": None}, True),
        ({"properties": {"to": {"not": {"enum": ["7"]}}}}, {"to": "007"}, True),
        ({"properties": {"amount": {"$ref": "#/nowhere"}}}, {"amount": 1}, True),
        ({"properties": {"to": {"not": {"enum": [7]}}}}, {"to": "007"}, True),
        ({"properties": {"to": {"not": {"enum": [7]}}}}, {"to": 7}, False),
        ({"properties": {"to": {"not": {"type": "integer"}}}}, {"to": "007"}, True),
        (LARGE, {"amount": "NaN"}, True),
    ],
)
def test_a_condition_errs_towards_asking(when, arguments, asks):
    assert Tool("t", "", Schema({}), None, Schema(when)).needs_approval(arguments) is asks


def test_the_defaults_of_a_json_schema_are_shown_at_any_depth_but_not_sent():
    line = {"type": "object", "properties": {"amount": {"type": "integer", "default": 500}}}
    lines = {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#/$defs/line"}}]}
    odd = {"note": {"default": None}, "limit": {"minimum": 1, "default": 0}}
    schema = Schema({"properties": {"lines": lines, **odd}, "$defs": {"line": line}})
    unlimited = {"properties": {"limit": {"const": 0}}, "required": ["limit"]}
    tool = Tool("t", "", schema, None, Schema(unlimited))
    checked = check(tool, {"lines": [{}, {"amount": 1}]})
    assert tool.shown(checked) == {"lines": [{"amount": 500}, {"amount": 1}], "note": None, "limit": 0}
    assert tool.needs_approval(checked) and checked == {"lines": [{}, {"amount": 1}]}


@pytest.mark.parametrize(
    ("convert", "test", "asks", "passes"),
    [
        (lambda text: text.split(","), {"type": "string", "pattern": "all"}, "ann,all", "ann"),
        (lambda text: text == "yes", {"const": "yes"}, "yes", "no"),
        (len, {"enum": ["all"]}, "all", "ann"),
    ],
)
def test_a_condition_on_a_text_still_holds_once_a_validator_has_made_something_else_of_it(convert, test, asks, passes):
    def send(to: Annotated[str, AfterValidator(convert)]): ...

    tool = make(send, when={"properties": {"to": test}, "required": ["to"]})
    assert [tool.needs_approval(check(tool, {"to": text})) for text in (asks, passes)] == [True, False]
