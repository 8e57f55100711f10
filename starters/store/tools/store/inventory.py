"""What is on the shelves."""

from typing import Annotated

from pydantic import Field

from teamwright import ToolError
from tools.database import query


def low_stock() -> dict[str, object]:
    sql = "SELECT name, stock, reorder_level FROM products WHERE stock <= reorder_level ORDER BY stock, name"
    return {"products": query(sql)}


def find_product(name: Annotated[str, Field(min_length=1, description="Product or category")]) -> dict[str, object]:
    products = query("SELECT name, category, price_cents / 100.0 AS price, stock FROM products ORDER BY name")
    wanted = " ".join(name.casefold().split())
    found = [row for row in products if _matches(wanted, row["name"]) or _matches(wanted, row["category"])]
    if not found:
        raise ToolError(f"No product matches {name!r}. There are: {', '.join(row['name'] for row in products)}.")
    return {"products": found}


def _matches(wanted: str, label: str) -> bool:
    """Both "tents" and "the dome tent" find the Dome Tent."""
    return label.casefold() in wanted or f" {wanted.removesuffix('s')}" in f" {label.casefold()}"
