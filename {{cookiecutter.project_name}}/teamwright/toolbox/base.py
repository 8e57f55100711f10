"""What the graph asks of a tool, wherever it comes from."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from teamwright.context import ToolContext
from teamwright.spec.schema import Schema


@dataclass(frozen=True)
class Tool:
    name: str
    """As the model sees it."""
    description: str
    parameters: Schema
    run: Callable[[dict[str, Any], ToolContext], Awaitable[Any]]
    """Takes arguments that satisfy `parameters`, and returns a JSON value that is safe to store."""
    approval: bool | Schema = False
    """A schema asks for approval of the calls whose arguments satisfy it."""
    idempotent: bool = False
    timeout_seconds: float = 60
    cache_seconds: float | None = None
    max_result_chars: int = 50_000
    output: Schema | None = None

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        if isinstance(self.approval, bool):
            return self.approval
        # An argument that is left out takes its default, and that is the value which the condition is about.
        fields = self.parameters.json.get("properties", {}).items()
        defaults = {name: field["default"] for name, field in fields if isinstance(field, dict) and "default" in field}
        return self.approval.problem(defaults | arguments) is None
