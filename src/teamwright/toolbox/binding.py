"""`bind`: the arguments that come from the caller's identity, whatever a model or a person writes."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from teamwright.config.bound_values import Absent, value_of
from teamwright.config.readings import reading_of
from teamwright.config.schema import Schema
from teamwright.config.tools import ToolGroup
from teamwright.errors import ToolError
from teamwright.text import Json, as_text
from teamwright.toolbox import bound_schemas
from teamwright.toolbox.bound_schemas import BoundArgument, NoSuchArgument, Path
from teamwright.toolbox.json_forms import UNKNOWN, part_of


class Binding:
    def __init__(self, schema: Json, bound: list[BoundArgument], aliases: Mapping[str, set[str]] | None = None) -> None:
        """`aliases` holds the other names by which a function takes an argument or a field."""
        self._whole, self._bound, self._aliases = Schema(schema), bound, aliases or {}
        self.offered = Schema(bound_schemas.without(schema, [each.path for each in bound]))
        """The arguments that are left for the model."""
        self.sets = [each for each in bound if each.written is not None]
        """Those that get a value."""

    def values(self, variables: Json) -> dict[Path, Any]:
        """Raises `ToolError` if one is absent or does not fit. The message never holds a value."""
        return {each.path: self._value(each, variables) for each in self.sets}

    def misfits(self, bound: BoundArgument) -> bool:
        """Whether its value is a constant that the tool does not take."""
        return bound.is_constant and self._converted(bound.written, bound.field) is UNKNOWN

    def unbound(self, arguments: Json) -> Json:
        """A copy without the bound arguments, by whatever name or spelling they were sent."""
        left = deepcopy(dict(arguments))
        for bound in self._bound:
            holder: Any = left
            for depth, (step, declared) in enumerate(zip(bound.path, bound.declared, strict=True), 1):
                names = {plain_name(name) for name in (step, *self._aliases.get(step, ()))}
                for key in [key for key in holder if key != step and key not in declared and plain_name(key) in names]:
                    del holder[key]
                if depth == len(bound.path):
                    holder.pop(step, None)
                    break
                inner = reading_of(holder.get(step))
                if not isinstance(inner, dict):
                    break
                holder[step] = inner
                holder = inner
        return left

    def filled(self, arguments: Json, values: Mapping[Path, Any]) -> Json:
        """Raises `ToolError` if a bound field has no object to go in."""
        whole = self.unbound(arguments)
        for path, value in values.items():
            holder = whole
            for step in path[:-1]:
                if holder.get(step) is None:
                    holder[step] = {}
                if not isinstance(holder[step], dict):
                    raise ToolError(f"`{step}` must be an object.")
                holder = holder[step]
            holder[path[-1]] = deepcopy(value)
        return whole

    def edit_schema(self, shown: Json) -> Json:
        """An edit may leave a bound argument out or as it is shown, and may not change it."""
        schema = self.offered.json
        for bound in self._bound:
            value: Any = shown
            for step in bound.path:
                value = part_of(value, step)
            if value is not UNKNOWN:
                schema = bound_schemas.with_constant(schema, bound.path, value)
        return schema

    def _value(self, bound: BoundArgument, variables: Json) -> Any:
        needs = f"The tool's `bind` takes a value from {as_text(bound.written)}"
        try:
            value = self._converted(value_of(bound.written, variables), bound.field)
        except Absent:
            raise ToolError(f"{needs}, and this request has none. No other arguments can change that.") from None
        if value is UNKNOWN:
            raise ToolError(f"{needs}, and this request's does not fit. No other arguments can change that.")
        return value

    def _converted(self, value: Any, field: Json) -> Any:
        readings = [value]
        if isinstance(value, str):
            read = reading_of(value)
            # The users "6.0" and " 6" are not the user 6.
            is_respelt = type(read) in (int, float) and read == int(read) and str(int(read)) != value
            if read is not None and (not is_respelt or self._whole.fits(read + 0.5, field)):
                readings.append(read)
        elif isinstance(value, list) and "items" in field:
            readings.append([self._converted(item, field["items"]) for item in value])
        elif isinstance(value, int | float):
            readings.append(as_text(value))
        return next((reading for reading in readings if self._whole.fits(reading, field)), UNKNOWN)


def bindings_of(spec: ToolGroup, schemas: dict[str, Json]) -> tuple[dict[str, Binding], dict[str, str]]:
    """For each tool of an MCP server or an API, its binding, or else why it cannot have one."""
    bindings, problems = {}, {}
    unmatched = set(spec.bind)
    for tool, schema in schemas.items():
        own = spec.tools[tool].bind if tool in spec.tools else {}
        try:
            shared = {name: _shared(name, written, schema) for name, written in spec.bind.items()}
            unmatched -= {name for name, argument in shared.items() if argument.written is not None}
            bound = {name: BoundArgument.of(name, written, schema) for name, written in own.items()}
            # These come last, so that a shared field still goes into an object that the tool binds whole.
            bound |= {name: argument for name, argument in shared.items() if name not in own}
            if bound:
                bindings[tool] = Binding(schema, list(bound.values()))
                if problem := _problem(bindings[tool], bound):
                    problems[tool] = problem
        except NoSuchArgument as error:
            problems[tool] = f"its 'bind' names no argument, for {error}"
        except Exception:  # A server may send a schema that is broken in any way.
            problems[tool] = "'bind' cannot be applied to its schema"
    for name in unmatched:
        problems |= dict.fromkeys(schemas, f"the shared 'bind' names '{name}', which none of the tools takes")
    return bindings, problems


def _shared(name: str, written: object, schema: Json) -> BoundArgument:
    try:
        return BoundArgument.of(name, written, schema, may_be_extra=False)
    except NoSuchArgument:
        # A server may heed an argument that its schema does not list, so the model cannot send it either.
        return BoundArgument.of(name, None, schema)


def _problem(binding: Binding, bound: dict[str, BoundArgument]) -> str | None:
    for name, argument in bound.items():
        if binding.misfits(argument):
            return f"the value bound to '{name}' does not fit its schema"
        for other in _respellings(argument):
            if other not in bound:
                return f"it spells the bound '{name}' as '{other}', which the model would choose. Bind that name too"
    return None


def _respellings(argument: BoundArgument) -> list[str]:
    """If the tool lacks the argument, the dotted names of those that differ from it only in spelling."""
    *holders, name = argument.path
    alike = [other for other in sorted(argument.declared[-1]) if _letters(other) == _letters(name)]
    return [".".join([*holders, other]) for other in alike if argument.written is None]


def plain_name(name: str) -> str:
    """Servers may take `Customer-ID`, `customerId` and `customer_id[0]` for `customer_id`."""
    return _letters(re.split(r"[.\[]", name)[0])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
