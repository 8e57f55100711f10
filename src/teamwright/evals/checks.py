"""Compares what a run did with what a turn expects."""

import unicodedata
from collections.abc import Iterator
from typing import Any

from teamwright.evals.cases import Expect
from teamwright.events import Approval, Checkpoint, Message, Route, ToolCall
from teamwright.journal import keys
from teamwright.journal.state import JournalState
from teamwright.runs.replies import answer_fields
from teamwright.text import Json, as_text, parse_object, shorten
from teamwright.typed import RunReply

NOBODY = "(none)"


def text_of(value: Any) -> str:
    """An answer's values, without the names of its fields."""
    if isinstance(value, dict | list):
        return "\n".join(map(text_of, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def routing(expected: list[str], state: JournalState) -> tuple[str, str]:
    """The expected and the actual route, as labels that are equal if the check passes."""
    paths = list(_paths(state))
    named = set(expected)
    leading = {above for path in paths if path[-1] in named for above in path[:-1]}
    actual = {agent for path in paths for agent in path if agent in named}
    # A stray is shown at the level where the work left the expected way.
    for path in paths:
        if named.isdisjoint(path) and path[-1] not in leading and leading.issuperset(path[:-1]):
            actual.add(path[-1])
    return " + ".join(sorted(named)) or NOBODY, " + ".join(sorted(actual)) or NOBODY


def _paths(state: JournalState) -> Iterator[tuple[str, ...]]:
    """The agents from the top down to each one that was given work."""
    paths: dict[str, tuple[str, ...]] = {state.root.id: ()}
    for route in state.all(Route):
        end = state.get(keys.checkpoint(route.call_id), Checkpoint)
        handed_back = end and end.answer and end.answer.handed_back
        if route.scope in paths and route.via != "review" and not handed_back:
            paths[route.call_id] = (*paths[route.scope], route.to)
            yield paths[route.call_id]


def failures(expect: Expect, reply: RunReply, state: JournalState, goes_on: bool = False) -> Iterator[str]:
    """`goes_on` says that the case has a further turn, which would answer a question."""
    error = reply.get("error")
    if error and error["code"] != expect.error:
        yield f"The run failed with {error['code']}: {error['message']}"
    elif expect.error and not error:
        yield f"error: expected {expect.error}, but the run completed."
    if (question := reply["run"]["question"]) and not goes_on and expect == Expect():
        yield f"The run asked: {shorten(question['text'], 200)} Answer it in `then`, or check it in `expect`."
    if expect.route is not None and len(set(labels := routing(expect.route, state))) > 1:
        yield f"route: expected {labels[0]}, got {labels[1]}."
    yield from _tool_failures(expect, state)
    calls = reply["run"]["usage"]["model_calls"]
    if expect.max_model_calls is not None and calls > expect.max_model_calls:
        yield f"max_model_calls: {calls} were made, and {expect.max_model_calls} are allowed."
    if not error or error["code"] == expect.error:
        yield from _answer_failures(expect, answer_fields(reply))


def _tool_failures(expect: Expect, state: JournalState) -> Iterator[str]:
    calls = [*state.all(ToolCall), *_asking(state)]
    ran = ", ".join(dict.fromkeys(call.tool for call in calls)) or "none"
    for wanted in expect.tools:
        given = [call.arguments for call in calls if call.tool == wanted.name]
        if not given:
            yield f"tools: '{wanted.name}' did not run. These did: {ran}."
        elif not any(_fits(wanted.arguments, arguments) for arguments in given):
            got = shorten(", ".join(map(as_text, given)), 400)
            yield f"tools: expected '{wanted.name}' with {as_text(wanted.arguments)}, got {got}."
    yield from (f"no_tools: '{name}' ran." for name in expect.no_tools if any(call.tool == name for call in calls))
    asked = {approval.tool for approval in state.all(Approval)}
    if expect.approvals is not None and asked != set(expect.approvals):
        yield f"approvals: expected {sorted(expect.approvals)}, got {sorted(asked)}."


def _asking(state: JournalState) -> Iterator[ToolCall]:
    """A call to `ask_user` has no start until it is answered."""
    waiting = {question.key for question in state.open_questions.values()}
    for call in (call for reply in state.all(Message) for call in reply.calls):
        if keys.question(call.id, 0) in waiting:
            yield ToolCall(call_id=call.id, tool=call.name, arguments=parse_object(call.arguments))


def _answer_failures(expect: Expect, answer: Json) -> Iterator[str]:
    text = text_of(answer)
    folded = _folded(text)
    yield from (f"contains: the answer lacks {part!r}." for part in expect.contains if _folded(part) not in folded)
    yield from (f"excludes: the answer holds {part!r}." for part in expect.excludes if _folded(part) in folded)
    if expect.matches and not expect.matches.search(text):
        yield f"matches: /{expect.matches.pattern}/ is not in the answer."
    for name, value in expect.fields.items():
        if name not in answer or not _fits(value, answer[name]):
            got = shorten(as_text(answer[name]), 200) if name in answer else "no such field"
            yield f"fields: expected {name} to be {as_text(value)}, got {got}."


def _fits(expected: Any, actual: Any) -> bool:
    """Objects may have more keys than expected."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all(key in actual and _fits(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_fits, expected, actual))
    if isinstance(expected, str) and isinstance(actual, str):
        return _folded(expected) == _folded(actual)
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _folded(text: str) -> str:
    """Case, the kind of space and the way an accent is encoded make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
