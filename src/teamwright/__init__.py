"""The Teamwright runtime. An upgrade replaces this folder whole, so keep your own code outside it."""

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from teamwright.callers import Caller
from teamwright.errors import OutcomeUnknown, ToolError
from teamwright.project import own_copy

__version__ = "0.1.0"
__all__ = [
    "AskOptions",
    "Caller",
    "DecideOptions",
    "OpenApproval",
    "OpenQuestion",
    "OutcomeUnknown",
    "RunEvent",
    "RunFilter",
    "RunInfo",
    "RunReply",
    "Runtime",
    "TeamState",
    "ToolContext",
    "ToolError",
    "create_app",
    "open_to_end_users",
]

# These and the types are imported on first use, so that a tool's `from teamwright import ToolError` stays cheap.
_LAZY = {
    "Runtime": "teamwright.runs.runtime",
    "TeamState": "teamwright.runs.graph",
    "ToolContext": "teamwright.context",
    "create_app": "teamwright.api",
    "open_to_end_users": "teamwright.api",
}

if TYPE_CHECKING:
    from teamwright.api import create_app, open_to_end_users
    from teamwright.context import ToolContext
    from teamwright.runs.graph import TeamState
    from teamwright.runs.runtime import Runtime
    from teamwright.typed import (
        AskOptions,
        DecideOptions,
        OpenApproval,
        OpenQuestion,
        RunEvent,
        RunFilter,
        RunInfo,
        RunReply,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY.get(name, "teamwright.typed")), name)


def _give_way_to_the_projects_copy() -> None:
    """Python finds the installed package first for a script in a subfolder, but the project was made for its copy."""
    copy = own_copy()
    if copy is None or copy.samefile(Path(__file__).parent):
        return
    spec = importlib.machinery.PathFinder.find_spec(__name__, [str(copy.parent)])
    assert spec and spec.loader
    for name in [name for name in sys.modules if name.startswith(f"{__name__}.")]:
        del sys.modules[name]
    # An import gives whatever is in sys.modules once the module has run.
    sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[__name__])


_give_way_to_the_projects_copy()
