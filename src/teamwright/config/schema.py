"""JSON Schemas that check arguments, results and answers."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from teamwright.config.readings import plainly_read
from teamwright.config.schema_patterns import TooSlow, shared_time, with_patterns
from teamwright.config.schema_shortcut import surely_fits
from teamwright.text import Json, check_storable, clean, shorten

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

SHORTHAND: dict[str, dict[str, Any]] = {
    "string": {"type": "string"},
    "integer": {"type": "integer"},
    "number": {"type": "number"},
    "boolean": {"type": "boolean"},
    # OpenAI refuses an array without `items`.
    "list": {"type": "array", "items": {}},
    "object": {"type": "object"},
    "any": {},
}


class Schema:
    def __init__(self, json_schema: dict[str, Any]) -> None:
        self.json = json_schema
        self.whole = json_schema
        """What values are checked against. It differs where `json`, which a model is shown, is abridged."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.json == other.json

    def __repr__(self) -> str:
        return f"Schema({self.json!r})"

    @shared_time()
    def problem(self, value: Any) -> str | None:
        """Why the value does not satisfy the schema, or None if it does."""
        try:
            if surely_fits(value, self.whole):
                return None
            first = next(self._validator.iter_errors(value), None)
            return None if first is None else _describe(first)
        except TooSlow as error:
            return clean(str(error))
        except RecursionError:
            return "it is nested too deeply to check"
        except Exception as error:  # An MCP server may send a schema that is broken in any way.
            return shorten(f"its schema cannot be applied ({type(error).__name__}: {error})", 300)

    @shared_time()
    def read(self, written: Json) -> tuple[Json, str | None]:
        """What a model wrote, with each misfit that has one plain reading put right, and the problem that remains."""
        problem = self.problem(written)
        if problem is None:
            return written, None
        try:
            value = check_storable(plainly_read(self._validator, written))
        except Exception:  # As in `problem`, which has said why.
            return written, problem
        return value, self.problem(value)

    def fits(self, value: Any, part: Any) -> bool:
        """Whether the value satisfies one part of this schema, whose references may lead to the rest."""
        try:
            return self._validator.evolve(schema=part).is_valid(value)
        except TooSlow:
            return False

    @cached_property
    def _validator(self) -> "Validator":
        return validator_of(self.whole)


def validator_of(json_schema: Json, extend: Callable[[Any], Any] = lambda standard: standard) -> "Validator":
    """`extend` makes another class of validator from the schema's own."""
    from referencing import Registry

    # With `$schema`, a reference to the top would go back to the standard validator.
    bare = {key: value for key, value in json_schema.items() if key != "$schema"}
    # With an empty registry, a remote $ref is never fetched.
    validator: Validator = extend(validator_class(json_schema))(bare, registry=Registry())
    return validator


def validator_class(json_schema: dict[str, Any]) -> "type[Validator]":
    from jsonschema import Draft202012Validator, validators

    extended: type[Validator] = with_patterns(validators.validator_for(json_schema, Draft202012Validator))
    return extended


def _describe(first: "ValidationError") -> str:
    from jsonschema.exceptions import best_match

    error = best_match([first])
    # The message opens with the whole value, which must not push the cause out.
    shown = repr(error.instance)
    cause = shorten(error.message.replace(shown, shorten(shown, 80), 1), 300)
    path = shorten(dotted(error.absolute_path), 120)
    return clean(f"{path}: {cause}" if path else cause)


def dotted(path: Iterable[str | int]) -> str:
    """A path into a JSON value, as in `nodes[2].tools`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def from_shorthand(short: Any, *, closed: bool = True) -> Json:
    """The JSON Schema of `{"name": "string", "tags": ["string"], "note": "string?"}`. Closed: no other fields."""
    if isinstance(short, str):
        return dict(SHORTHAND[short.removesuffix("?")])
    if isinstance(short, list):
        return {"type": "array", "items": from_shorthand(short[0], closed=closed)}
    fields = {name: from_shorthand(kind, closed=closed) for name, kind in short.items()}
    required = [name for name, kind in short.items() if not (isinstance(kind, str) and kind.endswith("?"))]
    schema: Json = {"type": "object", "properties": fields}
    return schema | ({"required": required} if required else {}) | ({"additionalProperties": False} if closed else {})
