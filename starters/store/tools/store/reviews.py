"""What buyers thought, and why they sent things back."""

from tools.database import query
from tools.store.period import Months, period


def product_ratings() -> dict[str, object]:
    overall = query("SELECT round(avg(rating), 2) AS average_rating, count(*) AS reviews FROM reviews")[0]
    rows = query("""
        SELECT p.name, round(avg(r.rating), 2) AS rating
        FROM reviews r JOIN order_items i ON i.id = r.item_id JOIN products p ON p.id = i.product_id
        GROUP BY p.id ORDER BY avg(r.rating) DESC, p.name
    """)
    return {**overall, "best_to_worst": {row["name"]: row["rating"] for row in rows}}


def return_rate(months: Months = 0) -> dict[str, object]:
    """A return is of a whole order item, so the rate counts order items, by the date of their order."""
    days = period(months)
    figures = """
        count(*) AS order_items, count(r.item_id) AS returned,
        round(100.0 * count(r.item_id) / count(*), 1) AS rate_percent
        FROM order_items i JOIN orders o ON o.id = i.order_id JOIN products p ON p.id = i.product_id
        LEFT JOIN returns r ON r.item_id = i.id
        WHERE o.ordered_on BETWEEN :first AND :last
    """
    products = query(f"SELECT p.name, {figures} GROUP BY p.id ORDER BY rate_percent DESC, p.name", **days)
    return {"period": days, **query(f"SELECT {figures}", **days)[0], "products": products}


def return_reasons(months: Months = 0) -> dict[str, object]:
    days = period(months)
    sql = """
        SELECT r.reason, count(*) AS returns
        FROM returns r JOIN order_items i ON i.id = r.item_id JOIN orders o ON o.id = i.order_id
        WHERE o.ordered_on BETWEEN :first AND :last
        GROUP BY r.reason ORDER BY returns DESC, r.reason
    """
    return {"period": days, "reasons": query(sql, **days)}
