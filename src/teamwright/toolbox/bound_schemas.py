"""Takes bound arguments out of a JSON Schema for the model, and puts them back as constants for an approver."""

import difflib
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from teamwright.config.declared import COMBINING, referred
from teamwright.config.prompts import MARKUP
from teamwright.errors import nearest
from teamwright.text import Json, as_text

Path = tuple[str, ...]
DEEPEST_REFERENCE = 20
LIKE_A_TYPO = 0.8


class NoSuchArgument(Exception):
    """The message names the arguments that there are."""


@dataclass(frozen=True)
class BoundArgument:
    path: Path
    written: Any
    """Its template or its constant, or None if it is only kept from the model."""
    field: Json
    declared: list[set[str]]
    """For each step of the path, the names that the schema has there."""

    @classmethod
    def of(cls, name: str, written: Any, schema: Json, *, may_be_extra: bool = True) -> "BoundArgument":
        """Raises `NoSuchArgument`. Dots lead to a field, unless an argument has them in its own name."""
        path = tuple(name.split("."))
        levels = _levels(deepcopy(schema), path)
        if name in _fields(levels[0]):
            path, levels = (name,), levels[:1]
        field = {} if written is None else _field_at(path, levels, may_be_extra)
        return cls(path, written, field, [_fields(parts) for parts in levels])

    @property
    def is_constant(self) -> bool:
        """Whether it has a value, which is the same for every caller."""
        return self.written is not None and not MARKUP.search(as_text(self.written))


def _field_at(path: Path, levels: list[list[Json]], may_be_extra: bool) -> Json:
    """The schema of one argument or field. With `may_be_extra`, an object that takes any name need not declare it."""
    for step, parts in zip(path, levels, strict=True):
        names = _fields(parts)
        if step in names:
            continue
        # Pydantic drops unknown fields without saying so in its schema, so silence does not count as open.
        is_open = any(part.get("additionalProperties", False) is not False or _is_bare(part, parts) for part in parts)
        if not (may_be_extra and is_open and step) or difflib.get_close_matches(step, names, cutoff=LIKE_A_TYPO):
            kind = "argument" if parts is levels[0] else "field"
            raise NoSuchArgument(f"the tool has no {kind} '{step}'. {nearest(step, names)}".strip())
        extra = [part["additionalProperties"] for part in parts if isinstance(part.get("additionalProperties"), dict)]
        return extra[0] if extra and parts is levels[-1] else {}
    choices = [part["properties"][path[-1]] for part in levels[-1] if path[-1] in part.get("properties", ())]
    return choices[0] if len(choices) == 1 and isinstance(choices[0], dict) else {"anyOf": choices}


def without(schema: Json, paths: Iterable[Path]) -> Json:
    narrowed = deepcopy(schema)
    for path in paths:
        levels = _levels(narrowed, path)
        for part in levels[-1]:
            part.get("properties", {}).pop(path[-1], None)
        # An object in which nothing is left to require need not be sent at all.
        for step, parts in reversed(list(zip(path, levels, strict=True))):
            for part in parts:
                part["required"] = [name for name in part.get("required", ()) if name != step]
                if not part["required"]:
                    del part["required"]
            if any("required" in part for part in parts):
                break
    for section in ("$defs", "definitions"):
        _drop_unused(narrowed, section)
    return narrowed


def with_constant(schema: Json, path: Path, value: Any) -> Json:
    fixed = deepcopy(schema)
    for depth, step in enumerate(path, 1):
        parts = _levels(fixed, path[:depth])[-1]
        for part in [part for part in parts if "properties" in part] or parts:
            fields = part.setdefault("properties", {})
            fields[step] = {"const": value, "readOnly": True} if depth == len(path) else fields.get(step, {})
    return fixed


def _levels(schema: Json, path: Path) -> list[list[Json]]:
    """For each step, the parts that describe the object which holds it. References on the way are copied in."""
    original, holders, levels = deepcopy(schema), [schema], []
    for step in path:
        parts = [part for holder in holders for part in _parts(holder, original, 0)]
        levels.append(parts)
        holders = [part["properties"][step] for part in parts if step in part.get("properties", ())]
    return levels


def _parts(part: Any, root: Json, depth: int) -> list[Json]:
    if not isinstance(part, dict) or depth > DEEPEST_REFERENCE:
        return []
    if "$ref" in part:
        target = deepcopy(referred(root, part.pop("$ref")))
        if isinstance(target, dict) and part.keys().isdisjoint(("properties", "required", *COMBINING)):
            part.update(target | part)
        else:
            part["allOf"] = [*part.get("allOf", ()), target]
        return _parts(part, root, depth + 1)
    inner = [*(each for key in COMBINING for each in part.get(key, ())), part.get("then"), part.get("else")]
    return [part, *(found for each in inner for found in _parts(each, root, depth + 1))]


def _fields(parts: list[Json]) -> set[str]:
    return {name for part in parts for name in part.get("properties", ())}


def _is_bare(part: Json, parts: list[Json]) -> bool:
    """Whether it takes an object and says nothing of its fields."""
    says_more = not part.keys().isdisjoint(("additionalProperties", *COMBINING))
    return "object" in part.get("type", "object") and not says_more and not _fields(parts)


def _drop_unused(schema: Json, section: str) -> None:
    """A definition that has been copied in would still show the model what is bound."""
    waiting = schema.pop(section, {})
    used: Json = {}
    while found := [name for name in waiting if f"#/{section}/{name}" in as_text([schema, used])]:
        used[found[0]] = waiting.pop(found[0])
    if used:
        schema[section] = used
