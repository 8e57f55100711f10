"""Keeps a large result whole, shows the model its start, and gives it `read_result` for the rest."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from teamwright.agents import history
from teamwright.agents.added import long_text
from teamwright.agents.added.base import AddedTool, View
from teamwright.agents.added.skills import remembered
from teamwright.agents.base import Invocation, Run
from teamwright.agents.past_calls import CUT_NOTICE, HOW_TO_READ, READ_RESULT
from teamwright.agents.screening import input_gate
from teamwright.errors import NotFound, StorageError, ToolError
from teamwright.events import Call, ToolResult
from teamwright.models.shaping import may_be_shown_as
from teamwright.secrets import Redactor
from teamwright.store.history import turns_through
from teamwright.store.records import Exchange, PastCall
from teamwright.store.threads import whole_results
from teamwright.text import Json, as_text, shorten, word_start

MOST_KEPT = 5_000_000
SMALLEST_PAGE = 2000
MOST_LISTED = 50


async def whole(value: Any, limit: int, redact: Redactor) -> Any:
    """The value without secrets, and as far as it is kept."""
    text, most = as_text(value), max(limit, MOST_KEPT)
    if len(text) <= limit:
        return redact.value(value)
    kept = await asyncio.to_thread(redact.start, text, most)
    return kept + f"\n[The result had {len(text):,} characters. Only {most:,} were kept.]" * (len(text) > most)


async def shown(invocation: Invocation, call_id: str, value: Any, limit: int) -> Any:
    """What the model and the journal get of a value that `whole` gave. It is stored apart if that is only its start."""
    text, run = as_text(value), invocation.run
    if len(text) <= limit:
        return value
    advice = "Ask for less to see the rest"
    # The call has had its effect, so its result must be recorded even if the rest is lost.
    with suppress(StorageError):
        if not TOOL.is_taken(invocation):
            await run.store.notes.put(_space(run), call_id, [text, limit], run=run.record)
            advice = f"{HOW_TO_READ}, with the call_id {call_id}"
    notice = f"{CUT_NOTICE}this is the start of a result of {len(text):,} characters. {advice}.]"
    return text[: word_start(text, max(0, limit - len(notice)))] + notice


def _space(run: Run) -> str:
    return whole_results(run.record.caller, run.record.thread_id)


async def _read(view: View, arguments: Json) -> str:
    run = view.invocation.run
    text, call_id, past = await _find(view, arguments["call_id"].strip())
    size = long_text.PAGE_CHARS
    # Middleware that has replaced a result, notice and all, must not be undone.
    if HOW_TO_READ in text:
        text = await _as_first_told(run, past) or text
        for stored, limit in await run.store.notes.find(_space(run), call_id):
            text, size = stored, min(size, max(limit, SMALLEST_PAGE))
    return await long_text.read(text, arguments, size, whole_words=bool(run.team.input_filters))


async def _find(view: View, asked: str) -> tuple[str, str, PastCall | None]:
    """What the agent was told of the call, our id for it, and its record if an earlier turn made it."""
    earlier = {call.id: call for call in _earlier_calls(view)}
    # Middleware's messages still hold the earlier calls of a tool that it has taken away.
    hidden = {call.id for turn in view.invocation.run.history for call in turn.calls} - earlier.keys()
    told = {one.call_id: one.text for one in view.messages if one.role == "tool" and one.call_id not in hidden}
    calls = [call for message in view.messages for call in message.calls if call.id in told]
    if not any(may_be_shown_as(call, asked) for call in calls):
        earlier = {call.id: call for call in await _summarised_calls(view)} | earlier
        unseen = [past for past in earlier.values() if past.id not in told]
        calls = [*(Call(id=past.id, name=past.tool, arguments=past.arguments) for past in unseen), *calls]
        told |= {past.id: past.result for past in unseen}
    for call in calls:
        if may_be_shown_as(call, asked):
            return told[call.id], call.id, earlier.get(call.id)
    cut = [call for call in calls if HOW_TO_READ in told[call.id]][-MOST_LISTED:]
    listed = ", ".join(f"{call.id} for {call.name}({shorten(call.arguments, 100)})" for call in cut) or "none"
    raise ToolError(f"You have no result with the call_id '{shorten(asked, 80)}'. Those that were cut: {listed}.")


def _earlier_calls(view: View) -> list[PastCall]:
    """Those that the agent may see, whether or not its prompt has room for them."""
    invocation = view.invocation
    return history.earlier_calls(invocation, remembered(invocation, view.tools)) if _earlier_turns(view) else []


def _earlier_turns(view: View) -> list[Exchange]:
    invocation = view.invocation
    return invocation.history if invocation.sees_conversation and history.budget_of(invocation) else []


async def _summarised_calls(view: View) -> list[PastCall]:
    """Of the turns behind a summary that guardrails and middleware have left it."""
    invocation, run = view.invocation, view.invocation.run
    ends = [turn.fold.through for turn in _earlier_turns(view) if turn.fold]
    if not ends:
        return []
    turns = await run.store.database.read(partial(turns_through, run=run.record, position=max(ends)))
    turns = [turn for turn in turns if any(call.agent == invocation.id for call in turn.calls)]
    # The summary was made without the turns that a guardrail above had left out. The agent's own have passed these.
    if invocation.parent and (gate := input_gate(invocation.parent)):
        passed = await history.passing(gate, dict(enumerate(map(history.checked_texts, turns))))
        turns = [turn for number, turn in enumerate(turns) if number in passed]
    return history.earlier_calls(replace(invocation, history=turns), remembered(invocation, view.tools))


def _is_needed(view: View) -> bool:
    if any(HOW_TO_READ in message.text for message in view.messages if message.role == "tool"):
        return True
    if any(view.invocation.id in turn.cut_for for turn in _earlier_turns(view)):
        return True
    return any(HOW_TO_READ in call.result for call in _earlier_calls(view))


async def _as_first_told(run: Run, past: PastCall | None) -> str | None:
    """The history holds less of an earlier turn's result than that turn's journal."""
    if past is None or past.rewritten:
        return None
    try:
        _, events = await run.store.runs.read(past.run_id, run.record.caller)
    except NotFound:
        return None  # It was in the thread that this one branched off, which has been deleted.
    return next((one.for_model() for one in events if isinstance(one, ToolResult) and one.call_id == past.id), None)


TOOL = AddedTool(
    READ_RESULT,
    "Read or search a tool's result that was cut. With an empty call_id, it lists those of this conversation.",
    {"call_id": {"type": "string"}, **long_text.PROPERTIES},
    _read,
    is_needed=_is_needed,
    may_be_needed=lambda view: bool(view.invocation.node.tools or view.invocation.node.skills),
)
