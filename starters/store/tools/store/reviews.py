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


def return_reasons(months: Months = 0) -> dict[str, object]:
    days = period(months)
    sql = """
        SELECT r.reason, count(*) AS returns
        FROM returns r JOIN order_items i ON i.id = r.item_id JOIN orders o ON o.id = i.order_id
        WHERE o.ordered_on BETWEEN :first AND :last
        GROUP BY r.reason ORDER BY returns DESC, r.reason
    """
    return {"period": days, "reasons": query(sql, **days)}
