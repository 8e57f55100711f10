"""Applies the policy keys of tools.json, which are the same for every kind of tool."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from teamwright.config.tools import ApprovalRule, ToolPolicy, approval_needed
from teamwright.toolbox.base import Tool

if TYPE_CHECKING:
    from teamwright.toolbox.binding import Binding


def governed(tool: Tool, policies: Sequence[ToolPolicy], binding: "Binding | None") -> Tool:
    """A later policy overrides an earlier one. What none of them sets stays as the tool has it."""
    rules = [policy.approval for policy in policies if isinstance(policy.approval, ApprovalRule)]
    read_only, idempotent = effects(tool.read_only, policies)
    return replace(
        tool,
        parameters=binding.offered if binding else tool.parameters,
        binding=binding,
        approval=approval_needed(last_set("approval", policies, tool.approval)),
        approval_by=tuple(last_set("by", rules, ())),
        approval_seconds=last_set("expires_seconds", rules),
        read_only=read_only,
        idempotent=idempotent,
        timeout_seconds=last_set("timeout_seconds", policies),
        cache_seconds=last_set("cache_seconds", policies),
        return_direct=last_set("return_direct", policies, False),
        allow=last_set("allow", policies),
    )


def last_set(key: str, holders: Sequence[object], default: Any = None) -> Any:
    values = (getattr(holder, key) for holder in reversed(holders))
    return next((value for value in values if value is not None), default)


def effects(known_read_only: bool, policies: Sequence[ToolPolicy]) -> tuple[bool, bool]:
    """Whether a tool is read-only, and whether it is idempotent."""
    read_only = known_read_only
    for policy in policies:
        if policy.read_only is not None:
            read_only = policy.read_only
        elif policy.idempotent is False:
            read_only = False
    return read_only, read_only or last_set("idempotent", policies, False)
