"""Who buys. Spend leaves out returned items."""

from typing import Annotated

from pydantic import Field

from teamwright import ToolError
from tools.database import query
from tools.store.period import Months, period

MOST_ORDERS = 25


def top_customers(
    count: Annotated[int, Field(ge=1, le=100, description="How many customers")] = 5, months: Months = 0
) -> dict[str, object]:
    days = period(months)
    sql = """
        SELECT c.name, c.region, total(s.revenue_cents) / 100 AS spend
        FROM sales s JOIN customers c ON c.id = s.customer_id
        WHERE s.ordered_on BETWEEN :first AND :last
        GROUP BY c.id ORDER BY spend DESC, c.id LIMIT :count
    """
    return {"period": days, "customers": query(sql, count=count, **days)}


def order_history(
    customer_id: Annotated[int, Field(ge=1, lt=10**9, description="The customer's number")],
) -> dict[str, object]:
    sql = """
        SELECT name, region,
            (SELECT count(*) FROM orders WHERE customer_id = :id) AS order_count,
            (SELECT total(revenue_cents) / 100 FROM sales WHERE customer_id = :id) AS spend
        FROM customers WHERE id = :id
    """
    customer = query(sql, id=customer_id)
    if not customer:
        raise ToolError(f"There is no customer {customer_id}.")
    sql = """
        SELECT o.id, o.ordered_on AS date,
            total(iif(r.reason IS NULL, i.quantity * i.price_cents, 0)) / 100 AS spend,
            group_concat(i.quantity || ' ' || p.name || iif(r.reason IS NULL, '', ' (returned)'), ', ') AS items
        FROM orders o JOIN order_items i ON i.order_id = o.id JOIN products p ON p.id = i.product_id
        LEFT JOIN returns r ON r.item_id = i.id
        WHERE o.customer_id = :id
        GROUP BY o.id ORDER BY o.ordered_on DESC, o.id DESC LIMIT :most
    """
    return {**customer[0], "latest_orders": query(sql, id=customer_id, most=MOST_ORDERS)}


def customers_by_region() -> dict[str, object]:
    sql = """
        SELECT c.region, count(DISTINCT c.id) AS customers, total(s.revenue_cents) / 100 AS spend
        FROM customers c LEFT JOIN sales s ON s.customer_id = c.id
        GROUP BY c.region ORDER BY customers DESC, c.region
    """
    return {"regions": query(sql)}
