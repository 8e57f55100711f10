"""What the three MCP servers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server.mcpserver import exceptions
from mcp.types import ToolAnnotations

from teamwright import ToolError
from teamwright.settings import PROJECT_ROOT
from teamwright.toolbox.builtin import make_builtin

# The runtime asks for approval of every MCP tool that lacks this mark.
READ_ONLY = ToolAnnotations(read_only_hint=True)


@contextmanager
def explained() -> Iterator[None]:
    """An MCP server passes on the message of its own kind of error only."""
    try:
        yield
    except ToolError as error:
        raise exceptions.ToolError(str(error)) from None


def look_in(folder: str, **arguments: Any) -> dict[str, Any]:
    """Lists, reads or searches through the built-in `documents` tool, which no path can lead out of its folder."""
    with explained():
        found: dict[str, Any] = make_builtin("documents", {"folder": folder, "max_results": 5}, PROJECT_ROOT).function(
            **arguments
        )
    return found


def passages(folder: str, query: str, label: str) -> dict[str, Any]:
    """The best matches, each with a source that a report can cite."""
    found = look_in(folder, action="search", query=query)
    results = [{"source": f"{label}/{match['path']}", "text": match["text"]} for match in found.pop("matches")]
    return {"results": results, **found}
