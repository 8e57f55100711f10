"""What a call costs."""

import runpy
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from teamwright.config.models import ModelSpec
from teamwright.events import Usage

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

TABLE_MODULE = "genai_prices.data"
LISTED_AS = {"azure_openai": "azure", "google_genai": "google", "google_vertexai": "google", "bedrock_converse": "aws"}

_found: "dict[tuple[str, str | None, str], ModelInfo | None]" = {}


def look_up(specs: Iterable[ModelSpec]) -> None:
    """Keeps the listed prices of these models. Each reading of the table takes 20 ms, so give them all at once."""
    if missing := set(map(_key, specs)) - _found.keys():
        table = _table()
        _found.update({key: _find(table, *key) for key in missing})


def is_priced(spec: ModelSpec) -> bool:
    return spec.offline or spec.price is not None or _listed(spec) is not None


def metered(
    spec: ModelSpec, read: Any, written: Any, *, cached: Any = 0, stored: Any = 0, searches: int = 0, lookups: int = 0
) -> Usage:
    """The usage of one call, from counts as the provider sent them.

    `cached` and `stored` are the parts of `read` that came from, or went into, the provider's prompt cache.
    """
    read, written = _count(read), _count(written)
    if not read and not written:  # No call takes no tokens: this is how some servers say that they do not count.
        read = written = None
    cost, cached = None, min(_count(cached) or 0, read or 0)
    if read is not None and written is not None:
        if spec.price:
            cost = (read * spec.price.input + written * spec.price.output) / 1e6
        elif listed := _listed(spec):
            cost = _cost(listed, read, written, cached, _count(stored) or 0, searches, lookups)
    cost = cost and round(cost, 10)
    return Usage(model_calls=1, input_tokens=read, output_tokens=written, cost_usd=cost, cached_tokens=cached)


def _cost(listed: "ModelInfo", read: int, written: int, cached: int, stored: int, searches: int, lookups: int) -> float:
    """genai-prices' own sum, in floats: its decimal one takes longer than the rest of a call."""
    prices = vars(listed.get_prices(datetime.now(UTC)))

    def charge(count: int, name: str, otherwise: str = "") -> float:
        price = prices.get(name)
        if price is None:
            price = prices.get(otherwise)
        if not count or price is None:
            return 0
        if tiers := getattr(price, "tiers", None):
            price = next((tier.price for tier in reversed(tiers) if read > tier.start), price.base)
        return count * float(price)

    tokens = charge(max(0, read - cached - stored), "input_mtok") + charge(written, "output_mtok")
    tokens += charge(cached, "cache_read_mtok", "input_mtok") + charge(stored, "cache_write_mtok", "input_mtok")
    return tokens / 1e6 + (charge(searches, "web_searches_kcount") + charge(lookups, "storage_searches_kcount")) / 1e3


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None


def _key(spec: ModelSpec) -> tuple[str, str | None, str]:
    return spec.provider, spec.base_url, spec.model


def _listed(spec: ModelSpec) -> "ModelInfo | None":
    if (key := _key(spec)) not in _found:
        look_up([spec])
    return _found[key]


def _table() -> "DataSnapshot":
    from genai_prices.data_snapshot import DataSnapshot, get_snapshot

    if TABLE_MODULE in sys.modules:  # The project's own code uses it.
        return get_snapshot()
    # An import would keep the whole table, which takes 6 MB.
    return DataSnapshot(runpy.run_module(TABLE_MODULE)["providers"], from_auto_update=False)


def _find(table: "DataSnapshot", provider: str, base_url: str | None, model: str) -> "ModelInfo | None":
    """The price at the host that `base_url` names. An unknown host is taken for a gateway to `provider`."""
    host = None
    if base_url:
        with suppress(LookupError):
            host = table.find_provider(None, None, base_url)
    try:
        return table.find_provider_model(model, host, LISTED_AS.get(provider, provider), None)[1]
    except LookupError:
        return None
