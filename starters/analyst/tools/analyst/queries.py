"""Reads the database through the built-in `sql` tool, which holds it to reading, and charts what it returns."""

from functools import cache
from typing import Annotated, Any

from pydantic import Field, ValidationError

from teamwright import ToolContext, ToolError
from teamwright.settings import PROJECT_ROOT
from teamwright.toolbox.builtin import Builtin, BuiltinError, make_builtin
from teamwright.toolbox.builtin.chart import Kind, Series
from tools.analyst.source import SETTING, database_url, engine_url

Query = Annotated[
    str,
    Field(
        min_length=1,
        description="One SQL SELECT",
        examples=[
            "SELECT count(*) AS people FROM person",
            "SELECT country, count(*) AS people FROM person GROUP BY country ORDER BY people DESC, country",
            "SELECT gender, count(*) AS people FROM person GROUP BY gender ORDER BY gender",
            "SELECT name, country, gender FROM person ORDER BY name LIMIT 20",
        ],
    ),
]


def describe_schema(table: str | None = None) -> dict[str, str]:
    return {"dialect": engine_url().get_backend_name(), "schema": _sql(database_url()).function(table=table)}


def run_sql(query: Query) -> dict[str, Any]:
    if not query.strip():
        raise ToolError("`query` is empty.")
    return {"query": query, **_sql(database_url()).function(query)}


def chart_query(context: ToolContext, query: Query, kind: Kind = "bar", title: str = "") -> dict[str, Any]:
    """The numbers go from the database to the picture, so no model can miscopy them."""
    result = run_sql(query)
    (label, *measures), rows = result["columns"], result["rows"]
    if "note" in result:
        raise ToolError("The result is too long to chart. Group the rows, or add a LIMIT.")
    if not rows:
        raise ToolError("The query returned no rows, so there is nothing to chart.")
    if not measures:
        raise ToolError("Select a column of labels first, and then one or more columns of numbers.")
    series = [_series(name, [row[place] for row in rows]) for place, name in enumerate(measures, 1)]
    labels = [
        row[0] if type(row[0]) in (str, int, float) else "(none)" if row[0] is None else str(row[0]) for row in rows
    ]
    measured = ", ".join(measures)
    draw = make_builtin("chart", {}, PROJECT_ROOT).function
    return {
        **draw(context, title or f"{measured} by {label}".capitalize(), labels, series, kind, label, measured),
        **result,
    }


def _series(name: str, values: list[Any]) -> Series:
    try:
        return Series(name=name, values=values)
    except ValidationError:
        raise ToolError(f"Every column after the first must hold numbers, and '{name}' does not.") from None


@cache
def _sql(url: str) -> Builtin:
    try:
        return make_builtin("sql", {"url": url}, PROJECT_ROOT)
    except BuiltinError as error:
        raise ToolError(f"{SETTING} cannot be used: {error}") from None
