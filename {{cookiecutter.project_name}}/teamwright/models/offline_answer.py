"""The offline stand-in's answers: results as Markdown, and as the fields of an output schema."""

import json
import re
from collections.abc import Sequence
from typing import Any

from teamwright.models.base import ToolDef
from teamwright.models.offline_arguments import DEEPEST, MISSING, Field
from teamwright.models.offline_facts import KINDS, Facts, fields_in
from teamwright.models.offline_words import parts
from teamwright.models.wire import Json
from teamwright.text import as_text

NOTICE = "This is the offline stand-in, not a language model."
NOT_JUDGED = f"Nothing was judged. {NOTICE}"
MOST_ROWS = 50
MAIN_FIELDS = ("output", "answer", "text", "result", "report", "summary", "content", "body")
CITATIONS = re.compile(r"source|citation|reference|link|url", re.IGNORECASE)


def with_notice(text: str) -> str:
    return f"{text}\n\n_{NOTICE}_"


def without_notice(text: str) -> str:
    return text.replace(f"_{NOTICE}_", "").replace(NOTICE, "").strip()


def readable(result: str) -> str:
    """A result as Markdown. In text, each line that is a JSON object is laid out too."""
    try:
        return _markdown(json.loads(result), 0)
    except (ValueError, RecursionError):
        if "\n" in result:
            result = re.sub(r"^\{.*\}$", lambda line: f"\n{readable(line[0])}", result, flags=re.MULTILINE)
        return without_notice(result)


def inline(value: Any) -> str:
    """A value on one line, with nothing in it taken for Markdown."""
    text = "" if value is None else " ".join(as_text(value).split())
    return re.sub(r"[\\`*\[\]<|]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _markdown(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return without_notice(value)
    if not isinstance(value, dict | list) or depth > DEEPEST:
        return inline(value) or "Nothing."
    if not value:
        return "Nothing."
    if isinstance(value, list):
        return _rows(value)
    if isinstance(value.get("columns"), list) and isinstance(value.get("rows"), list):
        rows = [
            dict(zip(map(str, value["columns"]), r, strict=False)) if isinstance(r, list) else r for r in value["rows"]
        ]
        value = {name: item for name, item in value.items() if name != "columns"} | {"rows": rows}
    lines, blocks = [], []
    for name, item in value.items():
        if isinstance(item, str) and NOTICE in item:  # Another agent's answer, or its remark on it.
            blocks += [without_notice(item)] if f"_{NOTICE}_" in item else []
        elif (isinstance(item, dict | list) and item) or (isinstance(item, str) and "\n" in item):
            blocks.append(f"**{inline(name)}**\n\n{_markdown(item, depth + 1)}")
        else:
            lines.append(f"- **{inline(name)}**: {inline(item) if item not in ([], {}, None) else 'none'}")
    return "\n\n".join(filter(None, ["\n".join(lines), *blocks]))


def _rows(rows: list[Any]) -> str:
    shown = rows[:MOST_ROWS]
    if all(isinstance(row, dict) and row for row in shown):
        columns = list(dict.fromkeys(name for row in shown for name in row))
        cells = [list(map(inline, columns)), ["---"] * len(columns)]
        cells += [[inline(row.get(name)) for name in columns] for row in shown]
        lines = [f"| {' | '.join(line)} |" for line in cells]
    else:
        lines = [f"- {inline(without_notice(row) if isinstance(row, str) else row)}" for row in shown]
    more = f"\n\nAnd {len(rows) - MOST_ROWS} more." if len(rows) > MOST_ROWS else ""
    return "\n".join(lines) + more


class Form:
    """Fills the schema of an answer."""

    def __init__(self, text: str, remark: str, request: Facts, results: Sequence[str]) -> None:
        self._text, self._remark, self._request = text, remark, request
        self._data = {name: value for result in results for name, value in fields_in(result).items()}

    def fill(self, tool: ToolDef) -> Json:
        whole = Field("", tool.parameters, tool.parameters)
        names = [field.name for field in whole.children()]
        if "accepted" in names:
            return self._object(whole, NOT_JUDGED) | {"accepted": True}
        return self._object(whole, with_notice(self._text))

    def _object(self, parent: Field, text: str) -> Json:
        """The text goes into one field. Every other required field gets what the results have, or a plain value."""
        fields = parent.children()
        free = [f for f in fields if f.type == "string" and not f.choices and not {"pattern", "format"} & set(f.schema)]
        unknown = (field for field in free if field.known(self._data) is MISSING)
        main = next((field for name in MAIN_FIELDS for field in free if field.name == name), next(unknown, None))
        values = {}
        for field in fields:
            if field is main:
                values[field.name] = _sized(field, text)
            elif (value := field.known(self._data)) is not MISSING:
                values[field.name] = value
            elif field.required or (field.type == "array" and not parent.depth):
                values[field.name] = self._plain(field, f"{self._remark} {NOTICE}".strip())
        return values

    def _plain(self, field: Field, text: str) -> Any:
        if field.choices:
            return next(
                (c for c in field.choices if str(c).casefold() in self._request.text.casefold()), field.choices[0]
            )
        if field.type == "array":
            return self._list(field)
        if field.type == "object":
            return self._object(field, text)
        for value in (field.known(self._request.data), field.suggested(self._request.words)):
            if value is not MISSING:
                return value
        if field.type in ("integer", "number"):
            low, high = field.schema.get("exclusiveMinimum", 0), field.schema.get("exclusiveMaximum", 2)
            plain = (0, field.schema.get("minimum"), low + 1, (low + high) / 2, field.schema.get("maximum"), high - 1)
            return next((value for value in plain if value is not None and field.accepts(value)), 0)
        return _sized(field, text) if field.type == "string" else False if field.type == "boolean" else None

    def _list(self, field: Field) -> list[Any]:
        item = field.item
        if field.depth >= DEEPEST:
            return []
        if CITATIONS.search(field.name):
            texts = list(dict.fromkeys(KINDS["url"].findall(self._text) or KINDS["file"].findall(self._text)))
        else:
            texts = parts(self._request.text) if item.type in ("string", "object") and not item.choices else []
        texts += [self._request.text] * (field.schema.get("minItems", 0) - len(texts))
        return [self._plain(item, text) for text in texts[: field.schema.get("maxItems", MOST_ROWS)]]


def _sized(field: Field, text: str) -> str:
    return text[: field.schema.get("maxLength")].ljust(field.schema.get("minLength", 0))
