"""Fills in the defaults that a JSON Schema states, at any depth. They are only shown, and never sent."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from teamwright.config.schema import validator_of
from teamwright.config.schema_patterns import shared_time
from teamwright.text import Json
from teamwright.toolbox.json_forms import UNKNOWN


class _Missing(list[Any]):
    """Is validated in place of a missing field, and collects the defaults that it meets."""


@shared_time()
def with_defaults(schema: Json, arguments: Json) -> Json:
    filled: Json = _copy(arguments)
    with suppress(Exception):  # An MCP server may send a schema that is broken in any way.
        list(validator_of(schema, _filler).iter_errors(filled))
        return filled
    return dict.fromkeys(schema.get("properties", ()), UNKNOWN) | arguments


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _copy(item) for name, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


@cache
def _filler(standard: Any) -> Any:
    from jsonschema import validators

    def default(validator: Any, stated: Any, value: Any, schema: Any) -> None:
        if isinstance(value, _Missing):
            value.append(stated)

    def properties(validator: Any, fields: Json, value: Any, schema: Any) -> Iterator[Any]:
        yield from standard.VALIDATORS["properties"](validator, fields, value, schema)
        for name, field in fields.items():
            if isinstance(value, dict) and isinstance(field, dict) and name not in value:
                found = _Missing([field["default"]] if "default" in field else [])
                list(validator.descend(found, field))
                if found:
                    value[name] = _copy(found[0])

    def first_fitting(validator: Any, choices: list[Any], value: Any, schema: Any) -> Iterator[Any]:
        fitting = (choice for choice in choices if validator.evolve(schema=choice).is_valid(_copy(value)))
        yield from validator.descend(value, next(fitting, False))

    keywords = {"default": default, "properties": properties, "anyOf": first_fitting, "oneOf": first_fitting}
    return validators.extend(standard, keywords)  # type: ignore[no-untyped-call]
