"""Runs a tool at most once for each recorded start."""

import asyncio
import copy
import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from teamwright.context import ToolContext
from teamwright.errors import OutcomeUnknown, StorageError, ToolError, nearest
from teamwright.events import ArtifactInfo, ToolCall, ToolResult, Usage
from teamwright.graph import approvals, limits
from teamwright.graph.frame import Frame
from teamwright.graph.tool_services import ToolServices
from teamwright.store.records import digest
from teamwright.text import as_text, clean, shorten
from teamwright.toolbox.base import Tool

logger = logging.getLogger("teamwright")


async def call_tool(frame: Frame, name: str, call_id: str, arguments: dict[str, Any], tool: Tool | None) -> ToolResult:
    key = f"{call_id}:result"
    if recorded := frame.trace.get(key, ToolResult):
        return recorded
    standing = approvals.standing_of(frame, call_id, arguments)
    result = ToolResult(
        **frame.place(key), call_id=call_id, tool=name, arguments=standing.arguments, status="invalid", result=None
    )
    if standing.rejection:
        result.status, result.result = "unknown" if standing.interrupted else "rejected", standing.rejection
    elif problem := frame.refusals.get(call_id) or (tool and tool.parameters.problem(standing.arguments)):
        if not standing.untouched:
            raise frame.changed(f"the arguments of a call to '{name}' no longer fit ({problem})")
        result.result = f"The call did not run. {problem}"
    elif not tool:
        if not standing.untouched:
            down = ", or its MCP server is down" if "__" in name else ""
            raise frame.changed(f"'{frame.id}' no longer has the tool '{name}'{down}")
        names = [*frame.tools, *frame.agent.node.agents]
        result.result = f"You have no tool '{shorten(name, 80)}'. {nearest(name, names)}"
    else:
        if kind := _approval_needed(frame, tool, standing):
            raise await approvals.ask(frame, kind, call_id, name, standing, tool.parameters.json)
        result.note = standing.note
        await _run(frame, tool, standing, result)
        return result
    frame.record(result)
    return result


def for_model(result: ToolResult) -> str:
    return f"{result.note}{'Error: ' * (result.status in ('error', 'invalid'))}{as_text(result.result)}"


@asynccontextmanager
async def started(
    frame: Frame, call_id: str, name: str, standing: approvals.Standing, idempotent: bool
) -> AsyncIterator[None]:
    """Enters once the start is on disk. A shutdown waits for whatever is inside."""
    run = frame.run
    run.ensure_going()
    if standing.attempt == 0:
        limits.check_tool_call(frame)
    place = frame.place(f"{call_id}:start:{standing.attempt}")
    details = {"arguments": standing.arguments, "attempt": standing.attempt, "idempotent": idempotent}
    frame.record(ToolCall(**place, **details, call_id=call_id, tool=name))
    run.tools_running += 1
    try:
        await run.journal.flush()
        yield
    finally:
        run.tools_running -= 1


def _approval_needed(frame: Frame, tool: Tool, standing: approvals.Standing) -> approvals.Kind | None:
    if standing.approved:
        return None
    if standing.interrupted:
        return None if standing.interrupted.idempotent and tool.idempotent else "unknown_outcome"
    if tool.name in frame.trace.doubts:
        return "unknown_outcome"
    return "tool" if tool.needs_approval(standing.arguments) else None


async def _run(frame: Frame, tool: Tool, standing: approvals.Standing, result: ToolResult) -> None:
    run, record = frame.run, frame.run.record
    tool = run.team.intercept(tool) if run.team.intercept else tool
    services = ToolServices(frame, tool)
    context = ToolContext(
        record.caller, record.identifier, record.thread_id, record.id, result.call_id, run.images, services
    )
    with services:
        async with started(frame, result.call_id, tool.name, standing, tool.idempotent):
            began = time.perf_counter()
            await _attempt(frame, tool, context, result)
            result.seconds, result.at = time.perf_counter() - began, time.time()
        if services.replies:
            result.usage = Usage.total(reply.usage for reply in services.replies)
            result.model = services.replies[-1].model
        # A tool that was abandoned may still add to its list.
        made = list(context.artifacts)
        result.artifacts = [ArtifactInfo(name=a.name, media_type=a.media_type, size=len(a.data)) for a in made]
        frame.record(result, made)
    run.journal.commit_soon()


async def _attempt(frame: Frame, tool: Tool, context: ToolContext, result: ToolResult) -> None:
    time_limit = asyncio.timeout(tool.timeout_seconds)
    try:
        async with time_limit:
            value = await _value(frame, tool, context, result)
        result.status, result.result = "ok", _cut(value, tool.max_result_chars)
        return
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        result.status, said = "error", "The tool cancelled itself."
    except Exception as error:
        result.status, said = "error", str(error)
        if time_limit.expired():
            result.status, said = "unknown", f"It timed out after {tool.timeout_seconds:g} s and may still be running."
        elif isinstance(error, OutcomeUnknown):
            result.status = "unknown"
        elif not isinstance(error, ToolError):
            logger.warning("Tool '%s' failed in run %s", tool.name, context.run_id, exc_info=True)
            said = f"{type(error).__name__}: {error}"
    if result.status == "unknown" and not tool.idempotent:
        said += " The outcome is unknown: it may have had its effect. Calling it again needs a person's approval."
    result.result = _cut(frame.run.team.redact(clean(said)), tool.max_result_chars)


async def _value(frame: Frame, tool: Tool, context: ToolContext, result: ToolResult) -> Any:
    notes = frame.run.store.notes
    cache = None
    if tool.cache_seconds and tool.approval is False and not context.images:
        spec = frame.run.team.blueprint.config.tools.get(tool.name)
        call = digest(tool.name, spec and spec.model_dump_json(), json.dumps(result.arguments, sort_keys=True))
        cache = digest("cache", context.caller, context.identifier), call
        if hits := await notes.find(*cache):
            result.cached = True
            return hits[0]
    # The tool gets its own copy: the recorded arguments must stay as they were.
    value = await tool.run(copy.deepcopy(result.arguments), context)
    if tool.output and (problem := tool.output.problem(value)):
        raise ToolError(f"The tool ran, but its result does not fit its output schema: {problem}")
    if cache and not context.artifacts:
        with suppress(StorageError):
            await notes.put(*cache, _cut(value, tool.max_result_chars), tool.cache_seconds)
    return value


def _cut(value: Any, limit: int) -> Any:
    text = as_text(value)
    if len(text) <= limit:
        return value
    notice = f"\n[Cut: this is the start of a result of {len(text):,} characters. Ask for less to see the rest.]"
    return text[: max(0, limit - len(notice))] + notice
