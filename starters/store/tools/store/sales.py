"""Revenue, margin and trends. Returned items count for nothing."""

from datetime import date, timedelta
from typing import Annotated

from pydantic import Field

from tools.database import query
from tools.store.period import Months, months_before, period

FIGURES = """
    total(revenue_cents) / 100 AS revenue,
    total(revenue_cents - cost_cents) / 100 AS profit,
    round(100 * total(revenue_cents - cost_cents) / sum(revenue_cents), 1) AS margin_percent
"""
SALES_IN_PERIOD = "FROM sales WHERE ordered_on BETWEEN :first AND :last"


def revenue_and_margin(months: Months = 0) -> dict[str, object]:
    days = period(months)
    return {"period": days, **query(f"SELECT {FIGURES} {SALES_IN_PERIOD}", **days)[0]}


def best_categories(months: Months = 0) -> dict[str, object]:
    days = period(months)
    sql = f"SELECT category, {FIGURES} {SALES_IN_PERIOD} GROUP BY category ORDER BY revenue DESC, category"
    return {"period": days, "categories": query(sql, **days)}


def best_products(months: Months = 0) -> dict[str, object]:
    days = period(months)
    sql = f"SELECT product, sum(quantity) AS units, {FIGURES} {SALES_IN_PERIOD} GROUP BY 1 ORDER BY revenue DESC, 1"
    return {"period": days, "products": query(sql, **days)}


def sales_trend(
    months: Annotated[int, Field(ge=1, le=120, description="Last N full months")] = 12,
) -> dict[str, object]:
    # An unfinished month would look like a collapse in sales, so the trend stops before it.
    days = period(0)
    unfinished = date.fromisoformat(days["last"]) + timedelta(days=1)
    names = [months_before(unfinished, back).isoformat()[:7] for back in range(months, 0, -1)]
    rows = query(
        "SELECT substr(ordered_on, 1, 7) AS month, total(revenue_cents) / 100 AS revenue FROM sales GROUP BY 1"
    )
    revenue = {row["month"]: row["revenue"] for row in rows}
    return {"revenue_by_month": {name: revenue.get(name, 0.0) for name in names if f"{name}-01" >= days["first"]}}
