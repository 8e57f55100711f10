"""Each tool's figures, against SQL that is written apart from the tools and uses neither their view nor their dates."""

from datetime import date

import pytest

from teamwright import ToolError
from tools.database import query
from tools.store import customers, inventory, reviews, sales
from tools.store.period import months_before

ITEMS = """
    FROM orders o, order_items i, products p, customers c
    WHERE i.order_id = o.id AND p.id = i.product_id AND c.id = o.customer_id
"""
KEPT = ITEMS + "AND NOT EXISTS (SELECT 1 FROM returns WHERE item_id = i.id)"
PAID = "sum(i.quantity * i.price_cents) / 100.0"
PERIODS = {0: "", 12: "AND o.ordered_on > '2025-06-15'", 3: "AND o.ordered_on > '2026-03-15'"}


@pytest.fixture(autouse=True)
def shop_as_of_15_june_2026():
    (days,) = one("SELECT julianday('2026-06-15') - julianday(max(ordered_on)) FROM orders")
    query("UPDATE orders SET ordered_on = date(ordered_on, :days || ' days')", days=days)


def rows(sql):
    return [tuple(row.values()) for row in query(sql)]


def one(sql):
    (row,) = rows(sql)
    return row


def pairs(records, *keys):
    return [tuple(record[key] for key in keys) for record in records]


@pytest.mark.parametrize("months", PERIODS)
def test_revenue_and_margin(months):
    revenue, cost = one(f"SELECT {PAID}, sum(i.quantity * i.cost_cents) / 100.0 {KEPT} {PERIODS[months]}")
    found = sales.revenue_and_margin(months)
    assert found["revenue"] == revenue
    assert found["profit"] == round(revenue - cost, 2)
    assert found["margin_percent"] == round(100 * (revenue - cost) / revenue, 1)


def test_the_last_12_months_are_named_and_hold_part_of_the_sales():
    year = sales.revenue_and_margin(12)
    assert year["period"] == {"first": "2025-06-16", "last": "2026-06-15"}
    assert 0.4 < year["revenue"] / sales.revenue_and_margin()["revenue"] < 0.8


def test_months_count_back_to_the_end_of_a_shorter_month():
    assert months_before(date(2028, 3, 31), 1) == date(2028, 2, 29)
    assert months_before(date(2028, 2, 29), 12) == date(2027, 2, 28)


@pytest.mark.parametrize("months", PERIODS)
def test_best_categories(months):
    expected = rows(f"SELECT p.category, {PAID} {KEPT} {PERIODS[months]} GROUP BY 1 ORDER BY 2 DESC")
    assert pairs(sales.best_categories(months)["categories"], "category", "revenue") == expected


@pytest.mark.parametrize(("months", "first"), [(12, "2025-06-01"), (1, "2026-05-01"), (120, "2024-07-01")])
def test_the_trend_has_only_full_months(months, first):
    within = f"AND o.ordered_on BETWEEN '{first}' AND '2026-05-31'"
    expected = rows(f"SELECT strftime('%Y-%m', o.ordered_on), {PAID} {KEPT} {within} GROUP BY 1 ORDER BY 1")
    assert list(sales.sales_trend(months)["revenue_by_month"].items()) == expected


def test_low_stock_includes_sold_out_and_exactly_at_the_level():
    expected = rows("SELECT name, stock FROM products WHERE NOT stock > reorder_level ORDER BY 2")
    assert pairs(inventory.low_stock()["products"], "name", "stock") == expected
    assert {("Electric Kettle", 0), ("Sleeping Bag", 8)} <= set(expected)


@pytest.mark.parametrize("name", ["Dome Tent", "tents", " the DOME  tent "])
def test_find_product(name):
    expected = rows("SELECT price_cents / 100.0, stock FROM products WHERE name = 'Dome Tent'")
    assert pairs(inventory.find_product(name)["products"], "price", "stock") == expected


def test_what_does_not_exist_is_an_error():
    with pytest.raises(ToolError, match="Dome Tent"):
        inventory.find_product("%")
    with pytest.raises(ToolError, match="no customer 999"):
        customers.order_history(999)


def test_ratings():
    bought = "SELECT id FROM order_items WHERE product_id = p.id"
    given = f"SELECT round(avg(rating), 2) FROM reviews WHERE item_id IN ({bought})"
    found = reviews.product_ratings()
    assert found["best_to_worst"] == dict(rows(f"SELECT name, ({given}) FROM products p"))
    assert list(found["best_to_worst"].values()) == sorted(found["best_to_worst"].values(), reverse=True)
    assert (found["average_rating"],) == one("SELECT round(1.0 * sum(rating) / count(*), 2) FROM reviews")


@pytest.mark.parametrize("months", PERIODS)
def test_return_reasons(months):
    within = f"WHERE item_id IN (SELECT i.id {ITEMS} {PERIODS[months]})"
    expected = rows(f"SELECT reason, count(*) FROM returns {within} GROUP BY 1 ORDER BY 2 DESC, 1")
    assert pairs(reviews.return_reasons(months)["reasons"], "reason", "returns") == expected


@pytest.mark.parametrize("months", PERIODS)
def test_return_rate(months):
    (sold,), (kept,) = (one(f"SELECT count(*) {items} {PERIODS[months]}") for items in (ITEMS, KEPT))
    result = reviews.return_rate(months)
    assert (result["order_items"], result["returned"]) == (sold, sold - kept)
    assert result["rate_percent"] == pytest.approx(100 * (sold - kept) / sold, abs=0.051)
    assert sum(product["returned"] for product in result["products"]) == sold - kept


@pytest.mark.parametrize("months", PERIODS)
def test_best_products(months):
    expected = rows(f"SELECT p.name, sum(i.quantity), {PAID} {KEPT} {PERIODS[months]} GROUP BY 1 ORDER BY 3 DESC, 1")
    assert pairs(sales.best_products(months)["products"], "product", "units", "revenue") == expected


@pytest.mark.parametrize("months", PERIODS)
def test_top_customers(months):
    expected = rows(f"SELECT c.name, {PAID} {KEPT} {PERIODS[months]} GROUP BY 1 ORDER BY 2 DESC LIMIT 7")
    assert pairs(customers.top_customers(7, months)["customers"], "name", "spend") == expected


def test_order_history():
    found = customers.order_history(17)
    kept = dict(rows(f"SELECT o.id, {PAID} {KEPT} AND c.id = 17 GROUP BY 1"))
    orders = rows("SELECT id, ordered_on FROM orders WHERE customer_id = 17 ORDER BY id DESC")
    assert pairs(found["latest_orders"], "id", "date", "spend") == [(id, day, kept.get(id, 0)) for id, day in orders]
    assert (found["name"], found["order_count"]) == ("Customer 017", len(orders))
    assert found["spend"] == round(sum(kept.values()), 2)


def test_customers_by_region():
    found = customers.customers_by_region()["regions"]
    assert pairs(found, "region", "customers") == rows(
        "SELECT region, count(*) FROM customers GROUP BY 1 ORDER BY 2 DESC"
    )
    assert dict(pairs(found, "region", "spend")) == dict(rows(f"SELECT c.region, {PAID} {KEPT} GROUP BY 1"))
