"""Decides whether a call's arguments meet the condition of an approval."""

import json
import operator
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache, partial
from typing import Any

from teamwright.config.declared import COMBINING, subschemas
from teamwright.config.schema import validator_of
from teamwright.config.schema_patterns import shared_time
from teamwright.toolbox.json_forms import UNKNOWN, part_of

_BOUNDS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda number, step: number % step == 0,
}


@shared_time()
def is_met(condition: dict[str, Any], arguments: dict[str, Any]) -> bool:
    """A condition that cannot be evaluated is met, so that a person is asked."""
    try:
        readers = [validator_of(condition, partial(_reader, lenient=lenient)) for lenient in (True, False)]
        described = {name for _, part in subschemas(condition) for name in part.get("properties", ())}
        # A null may be a value, or stand for an argument that was left out. Either reading can meet the condition.
        readings = [_without_nulls(arguments, kept) for kept in (described, set())]
        return any(reader.is_valid(reading) for reader in readers for reading in readings)
    except Exception:  # A reference may lead nowhere, and a value may be too deep or too large to compare.
        return True


def with_texts(condition: dict[str, Any], form: dict[str, Any], written: dict[str, Any]) -> Any:
    """The values, with the written text wherever the condition tests a text that a validator made something else of."""
    fields = [field for _, part in subschemas(condition) for field in part.get("properties", {}).items()]
    names = {name for name, field in fields if _tests_text(field)}

    def restored(value: Any, given: Any, name: str) -> Any:
        if name in names and isinstance(given, str) and not isinstance(value, str):
            return given
        if isinstance(value, dict):
            return {key: restored(item, part_of(given, key), key) for key, item in value.items()}
        if isinstance(value, list):
            return [restored(item, part_of(given, index), name) for index, item in enumerate(value)]
        return value

    return restored(form, written, "") if names else form


def _tests_text(field: Any) -> bool:
    parts = [part for _, part in subschemas(field, only=COMBINING)]
    choices = [choice for part in parts for choice in (part.get("const"), *part.get("enum", ()))]
    return any(part.get("type") == "string" for part in parts) or any(isinstance(choice, str) for choice in choices)


def _without_nulls(value: Any, kept: set[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item, kept) for name, item in value.items() if item is not None or name in kept}
    return [_without_nulls(item, kept) for item in value] if isinstance(value, list) else value


def _number(value: Any) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        return Decimal(str(value))
    except InvalidOperation:
        return None


def _has_type(value: Any, types: Any) -> bool:
    number, types = _number(value), [types] if isinstance(types, str) else types
    if number is None:
        return False
    return "string" in types or "number" in types or ("integer" in types and number == number.to_integral_value())


def is_same_number(one: Any, other: Any) -> bool:
    """Whether a text spells a number. Two texts never do, since account "007" is not account "7"."""
    number = _number(one) if isinstance(one, str) != isinstance(other, str) else None
    return number is not None and not number.is_nan() and number == _number(other)


@cache
def _reader(standard: Any, lenient: bool) -> Any:
    """A validator that raises where it cannot tell. If `lenient`, "250.10" has the type of a number too."""
    from jsonschema import ValidationError, validators

    def check(keyword: str, validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        if value is UNKNOWN:
            raise ValueError("The value has no JSON form.")
        if keyword in ("enum", "const"):
            json.dumps(value)  # This raises if a part is unknown.
            if any(is_same_number(value, choice) for choice in (wanted if keyword == "enum" else [wanted])):
                raise ValueError("The text may or may not stand for the number.")
        if keyword in _BOUNDS:
            number = _number(value)
            if number is not None and not _BOUNDS[keyword](number, _number(wanted)):
                yield ValidationError(keyword)
        elif not (lenient and keyword == "type" and _has_type(value, wanted)):
            yield from standard.VALIDATORS[keyword](validator, wanted, value, schema) or ()

    keywords = {keyword: partial(check, keyword) for keyword in standard.VALIDATORS}
    return validators.extend(standard, keywords)  # type: ignore[no-untyped-call]
