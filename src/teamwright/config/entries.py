"""Validates one entry, and keeps what is sound in it for the checks that follow."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from typing import Any, Generic, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from teamwright.config.base import NO_WEB_URL, Spec, is_web_url
from teamwright.config.report import Place, Trail
from teamwright.errors import nearest

S = TypeVar("S", bound=Spec)

KINDS = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
    "model_attributes_type": "an object",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


@dataclass
class Entry(Generic[S]):
    spec: S
    place: Place
    lost: set[str] = field(default_factory=set)
    """Keys that were misspelt or invalid. That they are now absent is no further problem."""


def parse(model: type[S], value: Any, place: Place, stand_ins: dict[str, Any] | None = None) -> Entry[S] | None:
    """Reports the value's problems and parses the rest. `stand_ins` replace required keys that cannot be used."""
    try:
        return Entry(model.model_validate(value), place)
    except ValidationError as error:
        errors = error.errors(include_url=False)
    lost: set[str] = set()
    misspelt: set[Trail] = set()
    kept: Any = deepcopy(value) if isinstance(value, dict) else {}
    # A misspelt key comes first, so that the key it was meant to be is not reported as missing too.
    for found in sorted(errors, key=lambda found: found["type"] != "extra_forbidden"):
        trail = _trail(value, found)
        meant = None
        if found["type"] == "extra_forbidden":
            meant = unknown_key(place / trail, _keys(model, found["loc"][:-1]))
            misspelt.add((*trail[:-1], meant or ""))
        elif found["type"] != "missing" or trail not in misspelt:
            _explain(found, place / trail)
        if trail:
            _discard(kept, trail)
            lost.add(meant if meant and len(trail) == 1 else str(trail[0]))
    if not isinstance(kept, dict):
        return None
    # A key that is still invalid without its bad parts goes as a whole.
    for attempt in (kept, {key: item for key, item in kept.items() if key not in lost}):
        with suppress(ValidationError):
            return Entry(model.model_validate((stand_ins or {}) | attempt), place, lost)
    return None


def _discard(value: Any, trail: Trail) -> None:
    """Removes a key. A list keeps its items, so that the places of the others stay true."""
    with suppress(LookupError):
        holder = reduce(getitem, trail[:-1], value)
        if isinstance(holder, dict):
            del holder[trail[-1]]


def unknown_key(place: Place, valid: Iterable[str]) -> str | None:
    """Reports the key at `place`, and returns the one that it was probably meant to be."""
    key, names = str(place.trail[-1]), list(valid)
    meant = closest(key, names)
    place.problem(f"unknown key {key[:80]!r}. {nearest(meant or key, names)}")
    return meant


def check_url(url: str | None, place: Place, *, may_pick_port: bool = False) -> None:
    """For keys that are checked after parsing, since they may be left empty or belong to a disabled entry."""
    if url and not is_web_url(url, may_pick_port=may_pick_port):
        place.problem(f"{NO_WEB_URL}.")


def closest(key: str, names: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:100].lower(), list(names), n=1)), None)


def _trail(value: Any, error: ErrorDetails) -> Trail:
    """The error's location without the labels of union branches, which are not in the file."""
    trail: list[str | int] = []
    for index, step in enumerate(error["loc"]):
        if (isinstance(value, dict) and step in value) or (isinstance(value, list) and isinstance(step, int)):
            value = value[step]  # type: ignore[index]
            trail.append(step)
        elif error["type"] == "missing" and index == len(error["loc"]) - 1:
            trail.append(step)
    return tuple(trail)


def _explain(error: ErrorDetails, place: Place) -> None:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    if kind == "missing":
        place.problem("is required.")
    elif kind == "union_tag_not_found":
        (place / "type").problem("is required.")
    elif kind == "union_tag_invalid":
        _not_a_choice(place / "type", context["tag"], context["expected_tags"])
    elif kind == "literal_error":
        _not_a_choice(place, value, context["expected"])
    elif kind == "too_short":
        place.problem("should not be empty.")
    elif expected := KINDS.get(kind) or KINDS.get(kind.partition("_")[0]):
        place.problem(f"{place.show(value)} should be {expected}.")
    else:
        place.problem(f"{place.show(value)} {error['msg'].removeprefix('Value error, ').removeprefix('Input ')}.")


def _not_a_choice(place: Place, value: Any, quoted_choices: str) -> None:
    choices = quoted_choices.split("'")[1::2]
    place.problem(f"{place.show(value)} is not valid. {nearest(str(value), choices)}")


def _keys(model: type[Spec], location: Trail) -> set[str]:
    """The keys that an object may have at this location."""
    models = [model]
    for step in location:
        if inner := [
            m.model_fields[step].annotation for m in models if isinstance(step, str) and step in m.model_fields
        ]:
            models = list(_models_in(inner)) or models
        else:
            models = [m for m in models if step in _tags(m)] or models
    return {key for m in models for key in m.model_fields}


def _tags(model: type[Spec]) -> tuple[Any, ...]:
    return get_args(model.model_fields["type"].annotation) if "type" in model.model_fields else ()


def _models_in(annotations: Iterable[Any]) -> Iterator[type[Spec]]:
    for annotation in annotations:
        if isinstance(annotation, type) and issubclass(annotation, Spec):
            yield annotation
        else:
            yield from _models_in(get_args(annotation))
