"""What every built-in tool is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, TypeVar

from teamwright.config.models import ModelSpec
from teamwright.errors import ToolError
from teamwright.toolbox.waiting import Asks, Sleeps

T = TypeVar("T")


@dataclass(frozen=True)
class Builtin:
    function: Callable[..., Any]
    description: str
    writes: bool = False
    """It changes something outside Teamwright's own store, so it needs approval. All others are read-only."""
    input_schema: dict[str, Any] | None = None
    """Used in place of the function's signature, unless the entry has its own."""
    secrets: set[str] = field(default_factory=set, repr=False)
    takes_more: bool = True
    """An entry's own schema may add arguments to those of `input_schema`."""
    waits: Asks | Sleeps | None = None
    embedding_model: ModelSpec | None = None


async def carried_out_by_the_run(**arguments: Any) -> None:
    """The function of a tool that `waits`."""
    raise ToolError("This tool works only inside a run.")


class BuiltinError(Exception):
    """Lists problems as (the option's path, or "" for the tool as a whole; the message)."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        super().__init__("; ".join(f"{path}: {message}".removeprefix(": ") for path, message in problems))
        self.problems = problems


def require(module: str, package: str) -> None:
    if find_spec(module) is None:
        raise BuiltinError([("", f'needs a package that is not installed. Run: pip install "{package}"')])


def given(value: T | None, name: str, action: str) -> T:
    """An argument that only some actions need."""
    if value is None:
        raise ToolError(f"The action '{action}' needs `{name}`.")
    return value
