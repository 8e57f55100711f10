"""Makes any text or value safe to store, log and send."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json

DEEPEST_JSON = 64
Json = dict[str, Any]
"""A JSON object."""
LONGEST_WORD = 100
# Or inside an address, or a number in groups.
_INSIDE_WORD = re.compile(r"(?<=[\w@.%+:/=-])[\w@.%+:/=-]|(?<=\d) \d|(?<=\d )\d", re.ASCII)


def clean(text: str) -> str:
    """Joins split surrogate pairs and replaces lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_text(value: Any) -> str:
    """A JSON value as a model or a person reads it: strings as they are, the rest as compact JSON."""
    return value if isinstance(value, str) else to_json(value).decode()


def strings(value: Any) -> Iterator[str]:
    """Every key and scalar in a JSON value, unescaped."""
    if isinstance(value, dict):
        yield from strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif value is not None:
        yield str(value)


def check_storable(value: Any, depth: int = 0) -> Any:
    """Returns a parsed JSON value, or raises ValueError if it could not be stored and read back the same."""
    if isinstance(value, dict | list):
        if depth == DEEPEST_JSON:
            raise ValueError(f"it is nested more than {DEEPEST_JSON} levels deep")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it holds a number that is not finite")
    elif isinstance(value, str) and clean(value) != value:
        raise ValueError("it holds half of a surrogate pair, such as a cut-off emoji")
    return value


def parse_object(text: str) -> Json:
    """Raises ValueError for anything but one whole JSON object. Servers send nothing for no arguments."""
    value = from_json(text, allow_inf_nan=False) if text.strip() else {}
    if not isinstance(value, dict):
        raise ValueError("it must be an object")
    check_storable(value)
    return value


def word_start(text: str, place: int) -> int:
    """A cut at or just before `place` that splits nothing which middleware would find only as a whole."""
    cuts = range(place, max(place - LONGEST_WORD, -1), -1)
    return next((cut for cut in cuts if not _INSIDE_WORD.match(text, cut)), place)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
