"""What an agent sees of a thread's earlier turns: a summary, the turns after it, and its own recent calls.

Providers charge little for a prompt's start that they have seen before, so the start changes seldom and in large steps.
"""

import asyncio
import sys
from collections.abc import Container, Sequence
from dataclasses import replace

from teamwright.agents.base import Invocation
from teamwright.agents.gate import Gate
from teamwright.agents.past_calls import fitted
from teamwright.agents.patterns import search
from teamwright.events import Call, Verdict
from teamwright.journal import keys
from teamwright.models.base import ChatMessage
from teamwright.store.records import CHARS_PER_TOKEN, Attachments, Exchange, PastCall
from teamwright.text import word_start


def of_run(given: Attachments, stored: list[Exchange]) -> list[Exchange]:
    """A client that holds the conversation replaces the thread's own."""
    turns = [Exchange(answer, said, turn=n, from_client=True) for n, (said, answer) in enumerate(given.history, 1)]
    turns = turns or stored
    if given.instructions:
        # They come after everything that a summary could take.
        turns = [*turns, Exchange("Noted.", given.instructions, pending=True, position=sys.maxsize)]
    for place, turn in enumerate(turns):
        turn.place = place
    return turns


def budget_of(invocation: Invocation) -> int:
    """In characters."""
    config = invocation.team.blueprint.config
    return config.models.get(invocation.id, config.default_model).history_tokens * CHARS_PER_TOKEN


def earlier_calls(invocation: Invocation, tools: Container[str]) -> list[PastCall]:
    """The calls of earlier turns that this agent may see: its own, of the `tools` that it may use now."""
    return [call for call in invocation.past_calls if call.tool in tools]


def messages(invocation: Invocation, tools: Container[str] = ()) -> list[ChatMessage]:
    """Made once for all of an agent's model calls, while it may see the same earlier calls."""
    if not invocation.history:
        return []
    made, key = invocation.history_messages, tuple([call.id for call in earlier_calls(invocation, tools)])
    if key not in made:
        made[key] = [message for turn, calls in shown(invocation, tools) for message in messages_of(turn, calls)]
    return [*made[key]]


def messages_of(turn: Exchange, calls: Sequence[PastCall]) -> list[ChatMessage]:
    """No reasoning goes with the calls. A provider wants that back only within the turn that it belongs to."""
    said = [ChatMessage("user", turn.message, turn.images)]
    for call in calls:
        said.append(ChatMessage("assistant", "", calls=[Call(id=call.id, name=call.tool, arguments=call.arguments)]))
        said.append(ChatMessage("tool", call.result, call_id=call.id))
    said.append(ChatMessage("assistant", turn.answer))
    return said


def with_calls_of(said: Sequence[ChatMessage], tools: Container[str]) -> list[ChatMessage]:
    """Without the calls of any other tool, and their results."""
    gone = {call.id for message in said for call in message.calls if call.name not in tools}
    return [one for one in said if one.call_id not in gone and not any(call.id in gone for call in one.calls)]


def shown(invocation: Invocation, tools: Container[str]) -> list[tuple[Exchange, list[PastCall]]]:
    """What fits the agent's budget: each turn, with those of its calls that the agent is shown."""
    budget = budget_of(invocation)
    if not (invocation.sees_conversation and invocation.history and budget):
        return []
    summary, turns = unfolded(invocation)
    head = [summary] if summary and summary.size <= budget else []
    room = budget - sum(part.size for part in head)
    sizes = [turn.size for turn in turns]
    first = _stable_start(sizes, [turn.turn for turn in turns], room)
    turns, room = turns[first:], min(budget // 4, room - sum(sizes[first:]))
    earlier = earlier_calls(invocation, tools)
    if not earlier:
        return [(turn, []) for turn in (*head, *turns)]
    allowed = {call.id for call in earlier}
    calls: dict[int, PastCall] = {}
    for turn in turns:
        if own := [call for call in turn.calls if call.id in allowed]:
            # Shifted so that the first call of a turn is a rounder number than its others.
            calls.update(enumerate(fitted(own, budget // 4), turn.turn << 8))
    start = _stable_start([call.size for call in calls.values()], list(calls), room)
    recent = {call.id: call for call in list(calls.values())[start:]}
    return [(turn, [recent[call.id] for call in turn.calls if call.id in recent]) for turn in (*head, *turns)]


def unfolded(invocation: Invocation) -> tuple[Exchange | None, list[Exchange]]:
    """The agent's summary and the turns that are not in it. A long one is shortened."""
    budget = budget_of(invocation)
    summary = summary_for(invocation.history, budget)
    turns = [turn for turn in invocation.history if not turn.fold]
    if summary and (fold := summary.fold):
        turns = [turn for turn in turns if turn.position > fold.through]
    return summary and _shortened(summary, budget), [_shortened(turn, budget) for turn in turns]


def summary_for(history: list[Exchange], budget: int) -> Exchange | None:
    """The one made for this budget. Another will do if the first turns are out of reach."""
    made = {turn.fold.budget: turn for turn in history if turn.fold}
    if budget in made or not made:
        return made.get(budget)
    return None if any(turn.turn == 1 for turn in history) else made[max(made)]


def oldest_that_fits(sizes: Sequence[int], room: int) -> int:
    for place in reversed(range(len(sizes))):
        room -= sizes[place]
        if room < 0:
            return place + 1
    return 0


def _stable_start(sizes: Sequence[int], numbers: Sequence[int], room: int) -> int:
    """Of the starts that fill between half and all of the room, the one whose number is the roundest in binary.

    As items are added, that stays the same one for long, and nothing has to be stored to find it again.
    """
    first = oldest_that_fits(sizes, room)
    if first in (0, len(sizes)):
        return first
    last = max(first, oldest_that_fits(sizes, room // 2) - 1)
    return max(range(first, last + 1), key=lambda place: numbers[place] & -numbers[place])


def _shortened(turn: Exchange, budget: int) -> Exchange:
    """To half the budget, so that one turn does not push out all the others."""
    limit = budget // 2
    if turn.size <= limit:
        return turn
    answer = _ends(turn.answer, max(limit // 2, limit - len(turn.message)))
    turn = replace(turn, message=_ends(turn.message, limit - len(answer)), answer=answer)
    return turn if turn.size <= budget else replace(turn, images=())


def _ends(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    notice = f"\n[The middle of these {len(text):,} characters is left out.]\n"
    room = limit - len(notice)
    if room < 0:
        return text[:limit]
    end = text[word_start(text, len(text) - room // 3) :]
    end = end if len(end) <= room else ""
    return text[: word_start(text, room - len(end))] + notice + end


async def screened(invocation: Invocation, gate: Gate) -> list[Exchange]:
    """Without the turns that fail the agent's input guardrails. They went to other agents, or the client holds them."""
    journal, turns = invocation.journal, invocation.history
    key = keys.verdict(invocation.scope, "history")
    verdict = journal.recall(key, Verdict)
    if verdict is None:
        unseen = [n for n, turn in enumerate(turns) if not has_met(turn, invocation.id)]
        if not unseen:
            return turns
        journal.play.ensure_alive()
        size = invocation.team.history_size
        # The store reads a bounded part of a thread, but a client may send far more than any agent is shown.
        sizes = [min(turn.size, size // 2) for turn in turns] if invocation.run.given.history else []
        # With one more than fits, the start is chosen as it would be from all of them.
        oldest = oldest_that_fits(sizes, size) - 1
        # A summary may put a blocked message in other words. Its chain names all that have passed the messages.
        in_reach = [n for n in reversed(unseen) if n >= oldest and not (turns[n].fold or turns[n].was_summary)]
        passed = await passing(gate, {number: checked_texts(turns[number]) for number in in_reach})
        left_out = [number for number in unseen if number not in passed]
        verdict = await journal.record(key, Verdict(stage="input", passed=True, turns_left_out=left_out))
    failed = set(verdict.turns_left_out)
    return [turn for number, turn in enumerate(turns) if number not in failed]


def has_met(turn: Exchange, agent: str) -> bool:
    """Whether the agent's input guardrails have passed it. An answer to a question has met only some in its chain."""
    return agent in turn.chain and not turn.answers_question


def checked_texts(turn: Exchange) -> list[str]:
    return [turn.message, turn.answer] if turn.from_client else [turn.message]


async def passing(gate: Gate, turns: dict[int, list[str]]) -> set[int]:
    for pattern in filter(None, (guard.pattern for guard in gate.guards)):
        # In one search, so that all the turns share its time limit.
        owners = [number for number, texts in turns.items() for _ in texts]
        found = await search(pattern, [text for texts in turns.values() for text in texts])
        failed = {number for number, matches in zip(owners, found, strict=True) if matches is not False}
        turns = {number: texts for number, texts in turns.items() if number not in failed}
    gate = replace(gate, guards=tuple(guard for guard in gate.guards if not guard.pattern))
    if not turns or await gate.objection([text for texts in turns.values() for text in texts]) is None:
        return set(turns)
    reasons = await asyncio.gather(*map(gate.objection, turns.values()))
    return {number for number, reason in zip(turns, reasons, strict=True) if reason is None}
