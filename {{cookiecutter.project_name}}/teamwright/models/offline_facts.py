"""The values that the offline stand-in can find in a request and in earlier results."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from teamwright.models.offline_words import QUOTED, stems
from teamwright.models.wire import Json

# In this order: what one pattern takes, the later ones do not see.
KINDS = {
    "url": re.compile(r"https?://[^\s\"'<>`]*[^\s\"'<>`.,;:!?)\]]"),
    "email": re.compile(r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"),
    "date": re.compile(r"\b\d{4}-\d\d-\d\d(?:T[\d:.]+\d(?:Z|[+-]\d\d:\d\d)?)?"),
    "file": re.compile(r"(?<![\w./\\-])[\w./\\-]{0,200}[\w-]\.[A-Za-z][A-Za-z0-9]{1,6}\b"),
    "code": re.compile(r"\b[A-Za-z][\w-]{0,40}\d[\w-]*"),
}
NUMBER_WORDS = {
    word: value
    for value, word in enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven"), 2)
} | {"twelve": 12, "twenty": 20}
NUMBER = re.compile(
    rf"(?<![\w.])-?\d{{1,18}}(?:,\d{{3}}\b){{0,5}}(?:\.\d+)?(?!\d)|\b(?:{'|'.join(NUMBER_WORDS)})\b", re.I
)
LABELLED = re.compile(r"^- \*\*([^*\n]+)\*\*: (.+)$", re.MULTILINE)
NAME = re.compile(r"(?<=[^.?!:\s] )[A-Z\u00c0-\u00de][\w-]+(?: [A-Z\u00c0-\u00de][\w-]+)*")
MOST_JSON_TRIES = 50


@dataclass
class Number:
    value: int | float
    written: str
    before: str
    after: str
    """The stems of the words next to it."""


class Facts:
    """Each value is handed out once, so that two fields do not get the same one."""

    def __init__(self, text: str, sources: Iterable[str] = (), material: str = "") -> None:
        self.data: Json = {}
        for source in (*sources, text):
            self.data |= fields_in(source)
        # An object's keys and values are data, and no quotes of the request.
        for value, start, end in reversed(list(_json_in(text))):
            if isinstance(value, dict) or (value and isinstance(value[0], dict)):
                text = text[:start] + text[end:]
        self.text = text
        self.material = material
        """Earlier results, for a field that holds a body of text."""
        self.words = set(stems(text))
        self.quotes = [next(filter(None, found.groups())) for found in QUOTED.finditer(text)]
        self.found: dict[str, list[str]] = {}
        rest = text
        for kind, pattern in KINDS.items():
            self.found[kind] = pattern.findall(rest)
            rest = pattern.sub(" ", rest)
        self.quotes = [
            quote for quote in self.quotes if not any(quote in self.found[k] for k in ("url", "email", "file"))
        ]
        self.numbers = [_number(found, rest) for found in NUMBER.finditer(rest)]
        self.names = NAME.findall(QUOTED.sub(".", rest))
        """Runs of capitalized words within a sentence."""

    def take(self, kind: str) -> str | None:
        values = self.quotes if kind == "quote" else self.found[kind]
        return values.pop(0) if values else None

    def stated(self, name: str) -> str | None:
        """What the request gives as `name: value` or `name=value`, or as a quote right after the name."""
        label = re.escape(name).replace("_", "[_ ]")
        found = re.search(rf"\b{label}(?:\s*[:=]\s*([^\s,;\"'`\u201c]+)|\s*[:=]?\s*(?=[\"'`\u201c]))", self.text, re.I)
        if not found or found[1]:
            return found[1].rstrip(".?!") if found else None
        quote = next(filter(None, quoted.groups())) if (quoted := QUOTED.match(self.text, found.end())) else None
        if quote in self.quotes:
            self.quotes.remove(quote)
        return quote


def field_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def fields_in(text: str) -> Json:
    """The named values in a text: its JSON objects, and the lists of fields that the stand-in itself writes."""
    fields: Json = {field_key(name): re.sub(r"\\(\W|_)", r"\1", value) for name, value in LABELLED.findall(text)}
    for value, _, _ in _json_in(text):
        with suppress(RecursionError):
            fields |= _flatten(value)
    return fields


def _json_in(text: str) -> Iterator[tuple[Any, int, int]]:
    """Each object or list, with its start and end."""
    position = 0
    for _ in range(MOST_JSON_TRIES):
        if not (opening := re.compile(r"[{\[]").search(text, position)):
            break
        try:
            value, position = json.JSONDecoder().raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = opening.end()
        else:
            yield value, opening.start(), position


def _flatten(value: Any) -> Json:
    """Of several rows none is taken: the stand-in cannot know which one is meant."""
    if isinstance(value, list) and len(value) == 1:
        return _flatten(value[0])
    if not isinstance(value, dict):
        return {}
    inner = {name: item for child in value.values() for name, item in _flatten(child).items()}
    return inner | {field_key(name): item for name, item in value.items()}


def _number(found: re.Match[str], text: str) -> Number:
    written = found[0].replace(",", "").lower()
    value = NUMBER_WORDS.get(written) or (float(written) if "." in written else int(written))
    before = stems(text[max(0, found.start() - 30) : found.start()])
    after = stems(" ".join(text[found.end() : found.end() + 30].split()[:1]))
    return Number(value, written, before[-1] if before else "", after[0] if after else "")
