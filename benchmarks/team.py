"""The team that every framework builds, and its tools. This file is also copied into the Teamwright project."""

import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

MODEL = "gpt-6-luna"
SUPERVISOR = "supervisor"
SUPERVISOR_PROMPT = "You run a shop's help desk. Give each ticket to the colleague who can settle it."
SLOW_TOOL_SECONDS = 2


async def look_up_order(key: str) -> str:
    """Look up an order."""
    return f"{key} done: the order has shipped."


async def look_up_invoice(key: str) -> str:
    """Look up an invoice."""
    return f"{key} done: the invoice is paid."


async def look_up_product(key: str) -> str:
    """Look up a product."""
    return f"{key} done: the product is in stock."


async def look_up_account(key: str) -> str:
    """Look up an account."""
    return f"{key} done: the account is open."


def wait_for_warehouse(key: str) -> str:
    """Ask the warehouse, which is slow to reply."""
    time.sleep(SLOW_TOOL_SECONDS)
    return f"{key} done: the parcel is packed."


def export_orders(key: str) -> str:
    """Export every order."""
    line = "Order 0017, Customer 017, shipped, 19.90\n"
    return f"{key} done:\n" + line * (int(os.environ["EXPORT_BYTES"]) // len(line))


@dataclass(frozen=True)
class Worker:
    name: str
    description: str
    tool: Callable[[str], Awaitable[str]]

    @property
    def prompt(self) -> str:
        return f"You work at a shop's help desk. {self.description} Use your tool, then answer the customer."


WORKERS = [
    Worker("orders", "Tracks orders and deliveries.", look_up_order),
    Worker("billing", "Explains invoices and payments.", look_up_invoice),
    Worker("catalog", "Knows products and stock.", look_up_product),
    Worker("accounts", "Manages customer accounts.", look_up_account),
]
