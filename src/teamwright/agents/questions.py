"""Puts a question to the user, whose next message in the thread answers it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson

from teamwright.agents import file_marks, files
from teamwright.agents.base import Invocation
from teamwright.agents.screening import as_input, input_gate, screen, screen_request
from teamwright.config.schema import Schema
from teamwright.events import Checkpoint, Question, UserAnswer
from teamwright.journal import keys
from teamwright.store.records import with_files
from teamwright.text import Json, as_text


async def ask_user(invocation: Invocation, key: str, text: str, choices: Sequence[str] = ()) -> str:
    """The user's answer as a model may see it. A choice is the asker's own text, so nothing is taken out of it."""
    said = await _answer_to(invocation, key, text, choices)
    return said if said in choices else await as_input(invocation, said)


async def _answer_to(invocation: Invocation, key: str, text: str, choices: Sequence[str]) -> str:
    """The user's answer with its files, once they have passed the input guardrails. Until there is one, this halts."""
    redact = invocation.team.redact.certain
    question = Question(text=redact(text), choices=[*map(redact, choices)])
    if key not in invocation.journal.state.records:
        await screen_request(invocation, "question", key, [question.text, *question.choices])
    answer = await invocation.journal.wait(key, question, UserAnswer)
    attached, gate = await files.arrived_with(invocation.run, answer.question_id), input_gate(invocation)
    if gate:
        objection = partial(gate.objection, [answer.text, *files.texts(attached)])
        await screen(invocation, "input", keys.response_verdict(key), objection)
    return with_files(answer.text, attached)


async def told_to(supervisor: Invocation, call_ids: Iterable[str]) -> str:
    """What the user has answered to the workers of these calls that then handed back, as paragraphs to append."""
    state, told = supervisor.journal.state, ""
    ends = (state.get(keys.checkpoint(call_id), Checkpoint) for call_id in call_ids)
    handed_back = {end.scope for end in ends if end and end.answer and end.answer.handed_back}
    for question in state.all(Question) if handed_back else ():
        answer = state.get(keys.response(question.id), UserAnswer)
        if answer and any(scope.id in handed_back for scope in state.scopes[question.scope].lineage()):
            names = [part.name for part in files.of_answer(supervisor.run, question.id)]
            said = f"{answer.text} (They attached {', '.join(names)}.)" if names else answer.text
            said = said if said in question.choices else await as_input(supervisor, said)
            told += f"\n\nThe user was asked: {question.text}\nThey answered: {said}"
    return told


async def ask_for(
    invocation: Invocation,
    places: Iterator[str],
    text: str,
    schema: Json,
    choices: Sequence[Any] | None = None,
    ways_out: Sequence[str] = (),
) -> Any:
    """Asks until the answer fits the schema, or is one of `ways_out`. `places` gives the key of each question."""
    choices = choices or schema.get("enum") or (["yes", "no"] if schema.get("type") == "boolean" else [])
    # A value that was asked for by its schema goes to code, and might no longer fit once it was redacted.
    ask = _answer_to if schema else ask_user
    complaint = ""
    while True:
        said = await ask(invocation, next(places), complaint + text, [*map(as_text, choices)])
        if choices or ways_out or schema.get("type", "string") != "string":
            said = file_marks.own_words(said)
        if said.strip().lower() in ways_out:
            return said.strip().lower()
        for reading in _readings(said, schema):
            if Schema(schema).problem(reading) is None:
                return reading
        complaint = f"That answer does not fit: {Schema(schema).problem(said)}. "


def _readings(said: str, schema: Json) -> list[Any]:
    readings: list[Any] = [said, {"yes": True, "no": False}.get(said.strip().lower(), said)]
    with suppress(ValueError):
        readings.append(orjson.loads(said))
    if schema.get("type") == "array":
        readings.append([item.strip() for item in said.split(",")])
    if len(schema.get("properties", ())) == 1:
        readings += [dict.fromkeys(schema["properties"], reading) for reading in readings]
    return readings
