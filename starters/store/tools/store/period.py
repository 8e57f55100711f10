"""The dates that a report covers."""

from calendar import monthrange
from datetime import date, timedelta
from typing import Annotated

from pydantic import Field

from teamwright import ToolError
from tools.database import query

Months = Annotated[int, Field(ge=0, le=120, description="Last N months; 0 for all time")]


def period(months: int) -> dict[str, str]:
    """The first and last day, both included. It ends at the latest order, so old sample data still gives answers."""
    span = query("SELECT min(ordered_on) AS first, max(ordered_on) AS last FROM orders")[0]
    if span["last"] is None:
        raise ToolError("The shop has no orders.")
    if months:
        start = months_before(date.fromisoformat(span["last"]), months) + timedelta(days=1)
        span["first"] = max(span["first"], start.isoformat())
    return span


def months_before(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 - months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
