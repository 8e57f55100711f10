"""Makes any text or value safe to store, log and send."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json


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


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


class Redactor:
    """Hides configured secrets."""

    MARK = "[redacted]"
    # Shorter values ("local", "test") are placeholders, and hiding them would mangle ordinary words.
    SHORTEST = 8

    def __init__(self, secrets: Iterable[str]) -> None:
        kept = sorted({secret for secret in secrets if len(secret) >= self.SHORTEST}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, kept))) if kept else None

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self.MARK, text) if self._pattern else text

    def value(self, value: Any) -> Any:
        """A JSON value with the secrets hidden in its keys and strings."""
        if isinstance(value, dict):
            return {self(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self(value) if isinstance(value, str) else value
