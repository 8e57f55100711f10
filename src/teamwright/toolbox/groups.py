"""Names the tools of an MCP server or an API, and gives each the policy of its entry."""

import hashlib
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from teamwright.config.tools import ToolGroup, ToolPolicy, approval_needed
from teamwright.toolbox.base import Tool
from teamwright.toolbox.policies import effects, governed, last_set

if TYPE_CHECKING:
    from teamwright.toolbox.binding import Binding


def tool_name(server: str, tool: str) -> str:
    """`server__tool` where models accept that and no other pair spells the same. Otherwise it ends in a hash."""
    name = f"{server}__{tool}"
    if re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) and "__" not in f"{server}_":
        return name
    digest = hashlib.sha256(f"{server}\0{tool}".encode()).hexdigest()[:8]
    return _plain(f"{server[:24]}__{tool}")[:55] + f"_{digest}"


def _plain(name: str) -> str:
    """Gemini wants a name to start with a letter or an underscore."""
    return re.sub(r"[^\w-]|^(?=[\d-])", "_", name, flags=re.ASCII)


def may_name_tool_of(server: str, name: str) -> bool:
    """Whether `tool_name` could give this name for some tool of the server."""
    return name.startswith((f"{server}__", _plain(f"{server[:24]}__")))


def group_tool(owner: str, group: ToolGroup, tool: Tool, binding: "Binding | None") -> Tool:
    """`tool` has its own name, and is `read_only` by the word of its server or by its HTTP method."""
    own = group.tools.get(tool.name, ToolPolicy())
    policies, marked = (group, own), tool.read_only
    # Asking for approval of every call is how config says that the marks are not trusted.
    always_asks = approval_needed(last_set("approval", policies, False)) is True
    read_only, _ = effects(marked and not always_asks, policies)
    harmless = read_only or (marked and last_set("read_only", policies, True))
    named = replace(tool, name=tool_name(owner, tool.name), approval=not harmless, read_only=read_only)
    tool = governed(named, policies, binding)
    # With the group's `cache_seconds`, a second write would seem to succeed and never be sent.
    return tool if read_only else replace(tool, cache_seconds=own.cache_seconds)
