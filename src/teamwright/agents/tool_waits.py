"""What a tool call waits for, other than approval: an answer, a time, or the input that its server has asked for.

The wait comes before the call's start. So a call that waits is never in doubt.
"""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from teamwright.agents.approvals import CallState
from teamwright.agents.base import Invocation
from teamwright.agents.questions import ask_for, ask_user
from teamwright.context import ToolContext
from teamwright.errors import NotStarted, ToolError
from teamwright.events import Form, InputRequired, Question, Timer, UserAnswer, Wake
from teamwright.journal import keys
from teamwright.text import Json, as_text, timestamp
from teamwright.toolbox.base import Tool
from teamwright.toolbox.waiting import Asks, Resumption, Sleeps

MOST_ROUNDS = 10
DECLINE, SKIP = "decline", "skip"


async def recall(invocation: Invocation, call: CallState) -> None:
    """Reaches what the call has waited for so far, and halts if it still waits."""
    journal = invocation.journal
    if timer := journal.recall(keys.timer(call.id), Timer):
        await journal.wait(timer.key, timer, Wake)
    for asker in (call.id, *(request.key for request in call.inputs)):
        number = 0
        while question := journal.recall(keys.question(asker, number), Question):
            await journal.wait(question.key, question, UserAnswer)
            number += 1


async def waited(invocation: Invocation, tool: Tool, call: CallState, arguments: Json) -> Tool:
    """The tool as it runs now that its wait is over. Until then, this halts."""
    try:
        match tool.waits:
            case Asks():
                text, choices = as_text(arguments.get("question", "")), map(as_text, arguments.get("choices") or ())
                return _giving(tool, await ask_user(invocation, keys.question(call.id, 0), text, [*choices]))
            case Sleeps():
                return _giving(tool, await _sleep(invocation, tool.waits, keys.timer(call.id), arguments))
        return await _resumed(invocation, tool, call.inputs) if call.inputs else tool
    except ToolError as error:
        return _giving(tool, NotStarted(str(error)))


async def _sleep(invocation: Invocation, sleeps: Sleeps, key: str, arguments: Json) -> str:
    state = invocation.journal.state
    timer = state.get(key, Timer)
    if timer is None:
        # The time of the model's reply is on record, so a replay judges `until` and the limit as the run did.
        asked_at = state.scopes[invocation.scope].replies[-1].at
        over = {wake.timer_id for wake in state.all(Wake) if wake.at <= asked_at}
        slept = sum(earlier.seconds for earlier in state.all(Timer) if earlier.id in over)
        seconds = sleeps.length(arguments, asked_at, slept)
        start = asked_at if arguments.get("until") else time.time()
        # Times are cut to milliseconds, which must not make it early.
        timer = Timer(seconds=seconds, wakes_at=timestamp(start + seconds + 0.0005))
    wake = await invocation.journal.wait(key, timer, Wake)
    return f"The wait is over. It is now {wake.now}."


async def _resumed(invocation: Invocation, tool: Tool, inputs: tuple[InputRequired, ...]) -> Tool:
    if len(inputs) > MOST_ROUNDS:
        raise ToolError(f"Its server asked for input more than {MOST_ROUNDS} times, so the call was given up.")
    request = inputs[-1]
    places = map(partial(keys.question, request.key), itertools.count())
    responses = {name: await _filled_in(invocation, places, request.tool, form) for name, form in request.forms.items()}
    if tool.resume is None:
        return tool
    return replace(tool, run=partial(tool.resume, Resumption(responses, request.state)), cache_seconds=None)


async def _filled_in(invocation: Invocation, places: Iterator[str], tool: str, form: Form) -> Json:
    """Asks for one field at a time, and gives the result as MCP has it. `places` gives the key of each question."""
    # The user must know who asks, and be able to refuse.
    heading = f"'{tool}' asks: {form.message}"
    if not form.fields:
        agreed = await ask_for(invocation, places, heading, {"type": "boolean"}, ways_out=[DECLINE])
        return {"action": "accept", "content": {}} if agreed is True else {"action": "decline"}
    content = {}
    for name, field in form.fields.items():
        label = ": ".join(filter(None, [field.get("title") or name, field.get("description")]))
        ways_out = [DECLINE] if name in form.required else [SKIP, DECLINE]
        text = f"{heading}\n\n{label}\n(Or answer {' or '.join(map(repr, ways_out))}.)"
        value = await ask_for(invocation, places, text, field, _choices(field), ways_out)
        if value == DECLINE:
            return {"action": "decline"}
        if value != SKIP or name in form.required:
            content[name] = value
    return {"action": "accept", "content": content}


def _choices(field: Json) -> list[Any] | None:
    one = field.get("items", field)
    return one.get("enum") or [option.get("const") for option in one.get("oneOf") or one.get("anyOf") or ()] or None


def _giving(tool: Tool, outcome: str | ToolError) -> Tool:
    async def run(arguments: Json, context: ToolContext) -> Any:
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    return replace(tool, run=run, cache_seconds=None)
