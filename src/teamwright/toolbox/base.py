"""What the graph asks of a tool, wherever it comes from."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from teamwright.callers import Caller
from teamwright.config.models import ModelSpec
from teamwright.config.schema import Schema
from teamwright.context import ToolContext
from teamwright.errors import ToolError
from teamwright.text import Json, clean
from teamwright.toolbox.arguments import Checked, Converter
from teamwright.toolbox.calling import Threads, call
from teamwright.toolbox.conditions import is_met, with_texts
from teamwright.toolbox.defaults import with_defaults
from teamwright.toolbox.failures import describe
from teamwright.toolbox.showing import visible
from teamwright.toolbox.waiting import Asks, Resume, Sleeps

if TYPE_CHECKING:
    from teamwright.toolbox.binding import Binding

logger = logging.getLogger("teamwright")

Run = Callable[[Json, ToolContext], Awaitable[Any]]


@dataclass(frozen=True)
class Tool:
    name: str
    """As the model sees it."""
    description: str
    parameters: Schema
    """Without the arguments that are bound."""
    run: Run
    """Takes arguments as written, and returns a JSON value that is safe to store."""
    approval: bool | Schema = False
    """A schema asks for approval of the calls whose arguments satisfy it."""
    idempotent: bool = False
    timeout_seconds: float = 60
    cache_seconds: float | None = None
    max_result_chars: int = 50_000
    output: Schema | None = None
    read_only: bool = False
    """It changes nothing outside the run's own store, so an eval may run it."""
    return_direct: bool = False
    instructions: str = ""
    """What its MCP server says about using its tools, for the system prompt."""
    approval_by: tuple[str, ...] = ()
    """The `by` of its approvals, which holds for its unknown outcomes too."""
    approval_seconds: float | None = None
    """How long each of those stays open."""
    waits: Asks | Sleeps | None = None
    embedding_model: ModelSpec | None = None
    """The server's model that it calls, which a budget needs the price of."""
    resume: Resume | None = field(default=None, compare=False)
    """Goes on with a call that has raised NeedsInput."""
    converter: Converter | None = field(default=None, compare=False)
    """Only a tool with a Python signature has one."""
    threads: Threads = field(default_factory=Threads, compare=False)
    kept: dict[str, Checked] = field(default_factory=dict, compare=False)
    """By call, values that wait for approval and may not come out the same again."""
    allow: list[str] | None = None
    """The roles that may use it, unless every caller may."""
    binding: "Binding | None" = field(default=None, compare=False)
    bound: dict[tuple[str, ...], Any] = field(default_factory=dict, compare=False, repr=False)
    """The binding's values, in the copy of the tool that one call uses."""

    def filled(self, arguments: Json) -> Json:
        """The arguments with the bound values in their places. Raises ToolError."""
        return self.binding.filled(arguments, self.bound) if self.binding else arguments

    def unbound(self, arguments: Json) -> Json:
        return self.binding.unbound(arguments) if self.binding else arguments

    def admits(self, caller: Caller) -> bool:
        return self.allow is None or caller.has_role(*self.allow)

    def needs_approval(self, arguments: Json) -> bool:
        """The condition sees the function's values if `check` gave the arguments. If it cannot tell, it asks."""
        if isinstance(self.approval, bool):
            return self.approval
        form = arguments.form if isinstance(arguments, Checked) else arguments
        if self.converter and is_met(self.approval.json, form):
            return True
        texts = with_texts(self.approval.json, form, arguments) if self.converter else form
        if texts != form and is_met(self.approval.json, texts):
            return True
        # A function may or may not apply a default that only its schema states.
        if isinstance(arguments, Checked) and self.converter and self.converter.described is self.parameters.json:
            return False
        return is_met(self.approval.json, with_defaults(self.parameters.whole, form))

    def shown(self, checked: Checked) -> Json:
        """The values for a person to see."""
        bound = self.converter.bound if self.converter else ()
        form = with_defaults(self.parameters.whole, checked.form)
        unbound = {name: value for name, value in form.items() if name in checked or name not in bound}
        return dict(visible(unbound, checked, self.parameters.whole))

    async def check(self, arguments: Json, earlier: Json | None = None) -> Checked:
        """Validates arguments ahead of `run`, or raises ToolError. Factories keep the defaults shown `earlier`."""
        arguments = self.filled(arguments)
        if self.converter is None:
            checked = Checked(deepcopy(arguments))
            checked.form = arguments
            return checked
        check = partial(self.converter.check, arguments, earlier)
        time_limit = asyncio.timeout(self.timeout_seconds)
        try:
            async with time_limit:
                values: Checked = await call(check, on_loop=not self.converter.forms.runs_code, threads=self.threads)
        except ToolError:
            raise
        except Exception as error:
            if time_limit.expired():
                raise ToolError(f"Checking the arguments took more than {self.timeout_seconds:g} s.") from None
            logger.warning("Tool '%s' failed to check its arguments", self.name, exc_info=True)
            raise ToolError(clean(f"Invalid arguments. {type(error).__name__}: {describe(error)}")) from None
        return values
