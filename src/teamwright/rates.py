"""How many requests one caller may send, and a count of them in this process.

The `limits` package has both, but takes 1.5 MB and looks at every caller on each request. It is used only for Redis.
"""

import re
import time
from typing import NamedTuple

FORM = re.compile(r"\s*([0-9]+)\s*(?:/|per)\s*(?:([0-9]+)\s*)?(second|minute|hour|day|month|year)s?\s*")
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "month": 30 * 86_400, "year": 360 * 86_400}
SWEEP_SECONDS = 60


class Rate(NamedTuple):
    amount: int
    units: int
    unit: str

    @property
    def seconds(self) -> int:
        return self.units * SECONDS[self.unit]

    def __str__(self) -> str:
        return f"{self.amount} per {self.units} {self.unit}"


def parse_rates(text: str) -> list[Rate]:
    rates = []
    for part in () if text.lower() == "off" else re.split("[,;|]", text.lower()):
        found = FORM.fullmatch(part)
        if not found or not int(found[1]):
            raise ValueError(f"'{text}' is not a rate such as 100/minute, or `off`")
        rates.append(Rate(int(found[1]), int(found[2] or 0) or 1, found[3]))
    return rates


class Windows:
    """Counts in fixed windows, with the methods of a storage of `limits`."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[int, float]] = {}
        self._next_sweep = 0.0

    async def incr(self, key: str, expiry: int) -> int:
        now = time.time()
        if now > self._next_sweep:
            self._open = {name: (count, end) for name, (count, end) in self._open.items() if end > now}
            self._next_sweep = now + SWEEP_SECONDS
        count, end = self._open.get(key, (0, 0))
        if end <= now:
            count, end = 0, now + expiry
        self._open[key] = count + 1, end
        return count + 1

    async def get_expiry(self, key: str) -> float:
        return self._open[key][1]
