"""Turns the schemas written in tools.json into checked JSON Schemas."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from teamwright.config.entries import unknown_key
from teamwright.config.report import Place, Trail
from teamwright.config.schema import SHORTHAND, from_shorthand, validator_class
from teamwright.config.schema_patterns import pattern_problem
from teamwright.errors import nearest
from teamwright.text import shorten

JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
COMBINING = ("allOf", "anyOf", "oneOf")
HOLD_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
HOLD_SCHEMAS = (
    *COMBINING,
    *("not", "if", "then", "else", "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"),
)
NUMERIC = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
)
KEYWORDS = frozenset(
    (
        *HOLD_NAMED,
        *HOLD_SCHEMAS,
        *NUMERIC,
        *("type", "enum", "const", "required", "pattern", "format", "uniqueItems", "dependentRequired", "dependencies"),
        *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
        *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$comment"),
        *("contentEncoding", "contentMediaType", "example", "discriminator"),
    )
)


def is_shorthand(written: dict[str, Any]) -> bool:
    """A field may well be called `type`, `items` or `properties`, so the values decide."""
    if any(key.startswith("$") for key in written):
        return False
    if any(isinstance(written.get(key), list) and len(written[key]) > 1 for key in COMBINING):
        return False
    properties = written.get("properties")
    if isinstance(properties, dict) and all(isinstance(value, dict) for value in properties.values()):
        return False
    others = [value for key, value in written.items() if key != "type"]
    has_word = any(isinstance(value, str) and value.removesuffix("?") in SHORTHAND for value in others)
    return written.get("type") != "object" or has_word


def input_schema(written: dict[str, Any], place: Place) -> dict[str, Any] | None:
    """A tool's arguments; unknown ones are refused unless the schema allows them. None if it is invalid."""
    if is_shorthand(written):
        return _shorthand(written, place, closed=True)
    if not check_schema(written, place):
        return None
    if written.get("type", "object") != "object":
        (place / "type").problem("should be 'object': arguments have names.")
        return None
    decided = {*COMBINING, "$ref", "if", "patternProperties", "additionalProperties", "unevaluatedProperties"}
    closed = {"additionalProperties": False} if "properties" in written and decided.isdisjoint(written) else {}
    return {"type": "object", "properties": {}, **written, **closed}


def output_schema(written: dict[str, Any], place: Place, *, closed: bool) -> dict[str, Any] | None:
    """A result or an answer. None if it is invalid."""
    if "structure" not in written:
        return written if check_schema(written, place, also=("structure",)) else None
    for key in written.keys() - {"structure", "description", "type"}:
        unknown_key(place / key, ["structure", "description"])
    if not isinstance(written["structure"], dict):
        (place / "structure").problem('should be an object of types, such as {"output": "string"}.')
        return None
    return _shorthand(written["structure"], place / "structure", closed=closed)


def _shorthand(written: dict[str, Any], place: Place, *, closed: bool) -> dict[str, Any] | None:
    return from_shorthand(written, closed=closed) if _check_shorthand(written, place) else None


def _check_shorthand(short: Any, place: Place) -> bool:
    if isinstance(short, dict):
        sound = [_check_shorthand(kind, place / name) for name, kind in short.items()]
        return all(sound)
    if isinstance(short, list) and len(short) == 1:
        return _check_shorthand(short[0], place / 0)
    if not isinstance(short, str):
        place.problem('should be a type such as "string", an object of types, or a list of one type.')
        return False
    word = short.removesuffix("?")
    if word not in SHORTHAND:
        place.problem(f"unknown type '{shorten(short, 80)}'. {nearest(word, SHORTHAND)}")
    return word in SHORTHAND


def check_schema(schema: dict[str, Any], place: Place, also: tuple[str, ...] = ()) -> bool:
    """Reports what is wrong in a JSON Schema. Bounds that came from a variable become numbers, in place."""
    before = len(place.report.problems)
    for trail, part in subschemas(schema):
        for key, value in part.items():
            at = place / trail / key
            if key in NUMERIC and at.from_variable:
                with suppress(ValueError):
                    part[key] = json.loads(value)
            elif key in ("$ref", "$dynamicRef") and isinstance(value, str):
                _check_reference(schema, value, at)
            elif key == "pattern" and isinstance(value, str):
                _check_pattern(value, at)
            elif key == "patternProperties" and isinstance(value, dict):
                for pattern in value:
                    _check_pattern(pattern, at / pattern)
            elif key not in KEYWORDS and not key.startswith("x-"):
                # JSON Schema ignores what it does not know, so a misspelt bound would silently allow everything.
                unknown_key(at, [*KEYWORDS, *also])
    _check_form(schema, place)
    # An unset variable was reported when it was read, and silences the problems that follow from it.
    unset = (at for at in place.report.explained if at.file == place.file)
    return len(place.report.problems) == before and all(at.trail[: len(place.trail)] != place.trail for at in unset)


def _check_form(schema: dict[str, Any], place: Place) -> None:
    from jsonschema.exceptions import best_match

    validator = validator_class(schema if isinstance(schema.get("$schema"), str) else {})
    for found in validator(validator.META_SCHEMA).iter_errors(schema):
        error = best_match([found])
        at = place / tuple(error.absolute_path)
        if (
            error.absolute_path
            and error.absolute_path[-1] == "type"
            and isinstance(error.instance, str)
            and found.context
        ):
            at.problem(f"unknown type {at.show(error.instance)}. {nearest(error.instance, JSON_TYPES)}")
        else:
            at.problem(f"invalid JSON Schema: {shorten(error.message, 200)}.")


def _check_pattern(pattern: str, place: Place) -> None:
    error = pattern_problem(pattern)
    if error:
        place.problem(f"{place.show(pattern)} is not a valid regular expression ({error}).")


def _check_reference(schema: dict[str, Any], reference: str, place: Place) -> None:
    from referencing.exceptions import Unresolvable

    if not reference.startswith("#"):
        place.problem(f"{place.show(reference)} is outside this schema and is never fetched. Copy it into $defs.")
        return
    try:
        referred(schema, reference)
    except (Unresolvable, AttributeError, TypeError, ValueError):
        place.problem(f"{place.show(reference)} points to nothing in this schema.")


def referred(schema: dict[str, Any], reference: str) -> Any:
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    return Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents


def subschemas(schema: Any, trail: Trail = (), only: tuple[str, ...] = ()) -> Iterator[tuple[Trail, dict[str, Any]]]:
    """The schema and each one within it (under the keywords in `only`, if given), never a default or a name."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from subschemas(item, (*trail, index), only)
    elif isinstance(schema, dict):
        yield trail, schema
        for key, value in schema.items():
            if only and key not in only:
                continue
            if key in HOLD_SCHEMAS:
                yield from subschemas(value, (*trail, key), only)
            elif key in HOLD_NAMED and isinstance(value, dict):
                for name, item in value.items():
                    yield from subschemas(item, (*trail, key, name), only)


def field_names(schema: dict[str, Any]) -> dict[str, Trail]:
    """The top-level fields that a schema speaks of, each with where it does so."""
    names: dict[str, Trail] = {}
    for trail, part in subschemas(schema, only=(*COMBINING, "not", "if", "then", "else")):
        names |= {name: (*trail, "required", index) for index, name in enumerate(part.get("required", ()))}
        names |= {name: (*trail, "properties", name) for name in part.get("properties", ())}
    return names


def json_types(schema: Any) -> set[str]:
    """The types that a schema may allow."""
    if not isinstance(schema, dict):
        return set(JSON_TYPES)
    if kind := schema.get("type"):
        kinds = {kind} if isinstance(kind, str) else set(kind)
        return kinds | {"integer"} if "number" in kinds else kinds
    branches = schema.get("anyOf") or schema.get("oneOf")
    return set().union(*map(json_types, branches)) if branches else set(JSON_TYPES)
