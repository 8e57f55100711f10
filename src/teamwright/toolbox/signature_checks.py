"""Compares the schemas written in config with the arguments that a tool takes."""

from typing import Any

from teamwright.config.declared import field_names, json_types
from teamwright.config.entries import closest
from teamwright.config.report import Place
from teamwright.errors import nearest


def reconcile(declared: dict[str, Any], actual: dict[str, Any], place: Place, *, shorthand: bool) -> dict[str, Any]:
    """Reports where the two disagree. Shorthand gains what the signature adds: defaults, choices, descriptions."""
    fields, parameters = declared["properties"], actual["properties"]
    needed = actual.get("required", [])
    takes_any = actual.get("additionalProperties") is not False
    for name, field in fields.items():
        at = place / name if shorthand else place / "properties" / name
        if name in parameters:
            _compare(name, field, parameters[name], at)
        elif not takes_any:
            at.problem(f"the function has no parameter '{name}' for a model to fill. {nearest(name, parameters)}")
    spare = [name for name in fields if name not in parameters]
    for name in needed:
        if name not in field_names(declared) and "$ref" not in declared:
            # A misspelling has been reported, with this name as the fix.
            if not closest(name, spare) or takes_any:
                place.problem(f"lacks '{name}', which the function requires. Add it, or give the parameter a default.")
        elif name in fields and name not in declared.get("required", []):
            place.problem(f"'{name}' is optional here, but the function requires it. Require it, or give it a default.")
    if not shorthand:
        return declared
    required = [name for name in declared.get("required", []) if name in needed or name not in parameters]
    merged = {name: _refined(field, parameters.get(name, {})) for name, field in fields.items()}
    definitions = {"$defs": actual["$defs"]} if "$defs" in actual else {}
    schema = declared | {"properties": merged, "required": required} | definitions
    return {key: value for key, value in schema.items() if key != "required" or required}


def _compare(name: str, field: Any, parameter: Any, place: Place) -> None:
    written, typed = json_types(field) - {"null"}, json_types(parameter) - {"null"}
    if written.isdisjoint(typed):
        place.problem(f"'{name}' is {_named(written)} here, but the function takes {_named(typed)}.")
    elif written == typed == {"array"}:
        _compare(f"{name}[]", field.get("items", {}), parameter.get("items", {}), place)


def _named(types: set[str]) -> str:
    return " or ".join(sorted(types - {"integer"} if "number" in types else types)) or "null"


def _refined(field: dict[str, Any], parameter: dict[str, Any]) -> dict[str, Any]:
    """The parameter's own schema if it says the same and more; otherwise only its description."""
    is_word = "properties" not in field and not field.get("items")
    if is_word and field and json_types(parameter) - {"null"} <= json_types(field):
        return parameter
    return field | {key: parameter[key] for key in ("description", "default") if key in parameter}


def check_condition(tool: Place, condition: dict[str, Any], parameters: dict[str, Any]) -> None:
    """A condition that no call can meet would silently never ask."""
    place = tool / "approval" / "when"
    known = field_names(parameters)
    if "object" not in json_types(condition):
        (place / "type").problem("should be 'object': the condition is on all the arguments together.")
    for name, trail in field_names(condition).items():
        if name not in known and parameters.get("additionalProperties") is False:
            (place / trail).problem(f"the tool has no argument '{name}'. {nearest(name, known)}")
    for name, field in condition.get("properties", {}).items():
        if json_types(field).isdisjoint(json_types(parameters["properties"].get(name))):
            (place / "properties" / name).problem(f"the argument '{name}' never has this type, so no call would match.")
