"""The tools of the crash benchmark. Each effect is a line in the file that LEDGER names, outside the database."""

import os
import random
import time
from pathlib import Path

LONGEST_PAUSE_SECONDS = 0.2


def _act(effect: str) -> str:
    # The pauses let a fault land before the effect as well as after it.
    time.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
    with Path(os.environ["LEDGER"]).open("a", encoding="utf-8") as ledger:
        ledger.write(effect + "\n")
    time.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
    return "done"


def look_up(order: str) -> str:
    time.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
    return f"{order} is in stock"


def reserve(order: str) -> str:
    return _act(f"reserve:{order}")


def charge(order: str, amount: int) -> str:
    return _act(f"charge:{order}")
