"""Passes the usual arguments of a simple tool without `jsonschema`, which takes nearly 2 MB once it is imported."""

from types import NoneType
from typing import Any

TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
    "null": [NoneType],
    "array": [list],
    "object": [dict],
}


def surely_fits(value: Any, schema: Any) -> bool:
    """False means only that the real validator must decide, so a keyword that is missing here is never skipped."""
    return isinstance(schema, dict) and all(_surely_holds(keyword, value, schema) for keyword in schema)


def _surely_holds(keyword: str, value: Any, schema: dict[str, Any]) -> bool:
    match keyword, schema[keyword], value:
        case "description" | "title" | "default", _, _:
            return True
        case "type", str(name), _:
            return type(value) in TYPES.get(name, ())
        case "enum", list(choices), str():
            return value in choices
        case "anyOf", list(options), _:
            return any(surely_fits(value, option) for option in options)
        case "items", item, list():
            return all(surely_fits(each, item) for each in value)
        case "properties", dict(fields), dict():
            return all(surely_fits(value[name], field) for name, field in fields.items() if name in value)
        case "required", list(names), dict():
            return all(name in value for name in names)
        case "additionalProperties", False, dict():
            return all(name in schema.get("properties", ()) for name in value)
    return False
