"""Rates as people write them, and their windows."""

from types import SimpleNamespace

import pytest
from limits import parse_many

from teamwright import rates
from teamwright.rates import Windows, parse_rates


@pytest.mark.parametrize(
    "text", ["120000/minute", "20/second;5000/day", "10 per Hour, 3/2 months | 1per year", " 5 / 10seconds ", "1/0day"]
)
def test_rates_are_read_as_limits_reads_them(text):
    read = [(rate.amount, rate.seconds, str(rate)) for rate in parse_rates(text)]
    assert read == [(limit.amount, limit.get_expiry(), str(limit)) for limit in parse_many(text)]


@pytest.mark.parametrize("text", ["", "100", "0/minute", "5/fortnight", "5/day;", "-1/day", "off;5/day"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="is not a rate"):
        parse_rates(text)


@pytest.mark.anyio
async def test_a_window_counts_until_it_ends_and_is_then_forgotten(monkeypatch):
    clock, windows = SimpleNamespace(now=1000), Windows()
    monkeypatch.setattr(rates, "time", SimpleNamespace(time=lambda: clock.now))

    async def count(key, at, seconds=10):
        clock.now = at
        return await windows.incr(key, seconds)

    assert [await count("a", at) for at in (1000, 1009, 1010, 1011)] == [1, 2, 1, 2]
    assert await windows.get_expiry("a") == 1020
    assert [await count("b", at, seconds=3600) for at in (1011, 2000)] == [1, 2]
    with pytest.raises(KeyError):
        await windows.get_expiry("a")
