"""What a turn keeps of its tool calls, so that a follow-up can use their results."""

from collections.abc import Sequence
from dataclasses import replace

from teamwright.agents.file_marks import READ_FILE
from teamwright.events import Call, Message, ToolResult
from teamwright.journal import keys
from teamwright.journal.state import JournalState
from teamwright.store.records import PastCall
from teamwright.text import as_text, parse_object, shorten

MOST_CALLS = 30
TURN_CHARS = 16_000
SHORTEST_CUT = 250
ARGUMENT_CHARS = 2000
READ_RESULT = "read_result"
CUT_NOTICE = "\n[Cut: "
HOW_TO_READ = f"{READ_RESULT} reads or searches the rest"


def kept(state: JournalState) -> list[PastCall]:
    """The latest calls as the models wrote them, which is without bound values, and what each model was told."""
    replies = state.all(Message)
    told = {call_id: text for reply in replies for call_id, text in reply.rewritten_results.items()}
    offered = " ".join(f" {reply.tools_digest}" for reply in replies)
    readers = [name for name in (READ_RESULT, READ_FILE) if f" {name}:" not in offered]
    found: list[PastCall] = []
    for call in [call for reply in replies for call in reply.calls]:
        result = state.get(keys.result(call.id), ToolResult)
        if not result or result.withheld or result.status == "invalid":
            continue
        # The thread holds a user's answer as a turn, where other agents' guardrails see it.
        if keys.question(call.id, 0) in state.records:
            continue
        # The runtime's own pages are never shown again, and would push out the result that they came from.
        if result.tool in readers:
            continue
        said = told.get(call.id, result.for_model())
        found.append(PastCall(result.agent, call.id, result.tool, _arguments(call), said, rewritten=call.id in told))
    return fitted(found[-MOST_CALLS:], TURN_CHARS)


def fitted(calls: Sequence[PastCall], room: int) -> list[PastCall]:
    """Long results are cut further before a call is left out, so that the model knows which it has made."""
    limit = room // 2
    if len(calls) == 1 and calls[0].size <= limit:
        return [*calls]
    cut = [_cut_to(call, limit) for call in calls]
    while sum(call.size for call in cut) > room:
        if limit > SHORTEST_CUT:
            limit = max(SHORTEST_CUT, limit * 3 // 4)
            cut = [_cut_to(call, limit) for call in calls]
        else:
            del cut[0]
    return cut


def _cut_to(call: PastCall, limit: int) -> PastCall:
    if len(call.result) <= limit:
        return call
    # What middleware has taken out of a result must not come back.
    advice = "" if call.rewritten else f" {HOW_TO_READ}, with the call_id {call.id}."
    notice = f"{CUT_NOTICE}this is the start of an earlier result.{advice}]"
    return replace(call, result=call.result[: max(0, limit - len(notice))] + notice)


def _arguments(call: Call) -> str:
    """They stay a JSON object, since servers refuse anything else."""
    if len(call.arguments) <= ARGUMENT_CHARS:
        return call.arguments.strip() or "{}"
    given = parse_object(call.arguments)
    return as_text({name: shorten(as_text(value), ARGUMENT_CHARS // len(given) + 20) for name, value in given.items()})
