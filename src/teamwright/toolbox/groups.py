"""Names the tools of an MCP server or an API, and gives each the policy of its entry."""

import hashlib
import re
from typing import TYPE_CHECKING, Any

from teamwright.config.schema import Schema
from teamwright.config.tools import ToolGroup, ToolPolicy, approval_needed, deciding_roles, effects, expiry
from teamwright.text import Json
from teamwright.toolbox.base import Run, Tool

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


def group_tool(
    owner: str,
    group: ToolGroup,
    name: str,
    *,
    description: str,
    schema: Json,
    run: Run,
    marked: bool,
    binding: "Binding | None",
) -> Tool:
    """`marked` says that it only reads, by the word of its server or by its HTTP method."""
    own = group.tools.get(name, ToolPolicy())

    def setting(key: str, default: Any = None) -> Any:
        return next((v for v in (getattr(own, key), getattr(group, key)) if v is not None), default)

    # Asking for approval of every call is how config says that the marks are not trusted.
    always_asks = approval_needed(setting("approval", False)) is True
    read_only, idempotent = effects(marked and not always_asks, group, own)
    harmless = read_only or (marked and setting("read_only") is not False)
    approval = setting("approval", not harmless)
    return Tool(
        name=tool_name(owner, name),
        description=description,
        parameters=binding.offered if binding else Schema(schema),
        run=run,
        approval=approval_needed(approval),
        approval_by=deciding_roles(group, own),
        approval_seconds=expiry(group, own),
        idempotent=idempotent,
        read_only=read_only,
        timeout_seconds=setting("timeout_seconds"),
        # With the group's own, a second write would seem to succeed and never be sent.
        cache_seconds=setting("cache_seconds") if read_only else own.cache_seconds,
        return_direct=setting("return_direct", False),
        allow=group.allowed(name),
        binding=binding,
    )
