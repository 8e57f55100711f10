"""What all types of agent share: approval, guardrails, the time limit, review and the checkpoint."""

import asyncio
import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from teamwright.agents import approvals, files, history, limits, repeats, revisions
from teamwright.agents.base import Declined, Draft, Invocation, Revision, Run
from teamwright.agents.gate import Gate
from teamwright.agents.screening import gate_of, screen
from teamwright.config.schema import Schema
from teamwright.errors import RunError
from teamwright.events import Answer, Checkpoint, Review, Route, Via
from teamwright.journal import keys
from teamwright.journal.steps import Halt
from teamwright.journal.writer import Fenced
from teamwright.store.records import with_files
from teamwright.text import as_text, clean
from teamwright.toolbox.containing import is_cancelled

logger = logging.getLogger("teamwright")

TASK_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string", "minLength": 1}, "final": {"type": "boolean"}},
    "required": ["task"],
    "additionalProperties": False,
}
VERDICT = Schema(
    {
        "type": "object",
        "properties": {
            "accepted": {"type": "boolean"},
            "feedback": {"type": "string", "description": "What must change, if not accepted."},
        },
        "required": ["accepted"],
    }
)


@dataclass(frozen=True)
class Delegated:
    answer: Answer
    final: bool
    """It was meant to be passed on unchanged, and no person has edited that."""
    note: str
    """What a person said or changed."""


async def answer_request(run: Run) -> Answer | None:
    """Plays the run from its start, taking recorded steps from the journal. None if it could not finish."""
    play = run.play
    play.unreached = play.writer.state.work_to_replay()
    answer = await _play(run)
    if play.unreached:
        if not (play.draining or play.writer.fenced):
            play.config_changed("work that it had begun is no longer part of it")
    elif play.held and not play.failure:
        answer = await _play(run)
    return answer


async def _play(run: Run) -> Answer | None:
    record = run.record
    run.play.held = False
    if record.agent not in run.config.nodes:
        run.play.config_changed(f"'{record.agent}' is gone")
        return None
    agent = run.team.agents[record.agent]
    attached = with_files("", files.of_request(run))
    root = Invocation(run, agent, record.id, record.message, record.message, run.history, attached=attached)
    try:
        return await _invoke(root)
    except Declined as declined:
        run.play.fail(RunError(str(declined), "rejected"))
    except Halt:
        pass
    return None


async def delegate(
    parent: Invocation,
    to: str,
    call_id: str,
    arguments: dict[str, Any],
    via: Via,
    final: bool = False,
    schema: Schema | None = None,
) -> Delegated:
    """Has the agent `to` do the task in `arguments`. `schema` replaces the agent's own."""
    journal, play = parent.journal, parent.run.play
    call = await approvals.call_state(parent, call_id, to, arguments)
    route = journal.recall(keys.route(call_id), Route)
    end = journal.recall(keys.checkpoint(call_id), Checkpoint)
    answer = end.answer if end else None
    if not (answer or call.rejection):
        if to not in parent.node.callees or (route and route.to != to):
            raise play.config_changed(f"'{parent.id}' may no longer delegate to '{route.to if route else to}'")
        if parent.team.agents[to].node.approval and not (route or call.approved):
            earlier = await repeats.unsettled_calls(parent.run, to)
            if any(one.get("task") == arguments["task"] for one in earlier):
                raise Declined(repeats.ALREADY_MADE)
            call = await approvals.ask(parent, call, "delegation", TASK_SCHEMA, of=parent.team.agents[to].node)
    if call.rejection:
        raise Declined(call.rejection)
    final = final and call.arguments.get("final", True)
    if answer:
        return Delegated(answer, final, call.note)
    if not route:
        play.ensure_alive()
        route = Route(to=to, task=call.arguments["task"], call_id=call_id, via=via)
        await journal.mark(keys.route(call_id), route)
    child = Invocation(
        run=parent.run,
        agent=parent.team.agents[to],
        scope=call_id,
        task=route.task,
        message=parent.message,
        attached=parent.attached,
        history=parent.history,
        parent=parent,
        final=final and parent.final and not parent.schema,
        schema=schema,
        via=via,
        gate=parent.gate,
        earlier=parent.earlier,
    )
    return Delegated(await _invoke(child), final, call.note)


async def _invoke(invocation: Invocation) -> Answer:
    play = invocation.run.play
    time_limit = asyncio.timeout(limits.seconds_left(invocation))
    try:
        async with time_limit:
            answer = await _guarded(invocation)
    except Declined:
        await _end(invocation, None)
        raise
    except (Halt, Fenced):
        raise Halt from None
    except RunError as error:
        raise play.fail(error, invocation.scope) from None
    except (Exception, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and is_cancelled():
            raise
        if time_limit.expired():
            raise limits.reached(invocation, "seconds", invocation.node.limits.seconds or 0) from None
        logger.exception("Agent '%s' failed in run %s", invocation.id, invocation.run.record.id)
        message = clean(f"'{invocation.id}' failed with {type(error).__name__}: {error}")
        raise play.fail(RunError(message), invocation.scope) from None
    await _end(invocation, answer)
    return answer


async def _end(invocation: Invocation, answer: Answer | None) -> None:
    journal, parent = invocation.journal, invocation.parent
    checkpoint = journal.state.scopes[invocation.scope].checkpoint("completed" if answer else "cancelled")
    checkpoint.answer = answer
    if parent is None:
        journal.play.ensure_replayed()
    elif parent.rewritten:
        checkpoint.withheld = True
    # The invocation does not yet have the agent's own guardrails, which the answer has passed.
    await journal.mark(checkpoint.key, checkpoint)


async def _guarded(invocation: Invocation) -> Answer:
    blueprint = invocation.team.blueprint
    schema = invocation.schema or blueprint.config.output_schemas.get(invocation.id)
    if schema or invocation.node.review:
        invocation = replace(invocation, schema=schema, final=invocation.final and not invocation.node.review)
    if invocation.team.input_filters and invocation.parent:
        known = [*invocation.run.given.earlier_files, *files.at_start(invocation)]
        invocation = replace(invocation, file_names=await files.names_as_input(invocation.parent, known))
    guardrails = blueprint.guardrails.get(invocation.id)
    if guardrails and guardrails.input:
        # An agent that sees only its task may have workers that see the conversation.
        exposed = invocation.sees_conversation or bool(invocation.node.callees)
        texts = list(dict.fromkeys([invocation.task, invocation.message] if exposed else [invocation.task]))
        # Any agent can read them.
        texts += files.texts(files.of_request(invocation.run))
        gate = gate_of(invocation, guardrails.input)
        await screen(invocation, "input", keys.verdict(invocation.scope, "input"), partial(gate.objection, texts))
        if exposed:
            invocation = replace(invocation, history=await history.screened(invocation, gate))
    if not (guardrails and guardrails.output):
        return await _reviewed(invocation)
    own = invocation.run.gates[invocation.id] = gate_of(invocation, guardrails.output)
    invocation = replace(invocation, gate=Gate(invocation.gate.guards + own.guards) if invocation.gate else own)
    answer = await _reviewed(invocation)
    objection = partial(own.objection_to_showing if answer.handed_back else own.objection, [answer.value])
    await screen(invocation, "output", keys.verdict(invocation.scope, "output"), objection)
    return answer


async def _reviewed(invocation: Invocation) -> Answer:
    agent, spec = invocation.agent, invocation.node.review
    draft = await agent.work(invocation, None)
    if spec is None:
        return draft.answer
    for number in range(1, spec.max_rounds + 1):
        if draft.answer.handed_back:
            break
        review = await _review(draft, spec.by, number, spec.max_rounds)
        if review.accepted:
            break
        done = revisions.before_review(invocation.journal.state, invocation.scope, review.key)
        objection = f"This answer was sent back:\n{as_text(draft.answer.value)}\n\nThe feedback: {review.feedback}"
        again = replace(draft.invocation, earlier=[*invocation.earlier, *done], objection=objection)
        feedback = f"'{spec.by}' sent your answer back: {review.feedback}\nGive the whole corrected answer."
        draft = await agent.work(again, Revision(number, draft, feedback))
    return draft.answer


async def _review(draft: Draft, by: str, number: int, max_rounds: int) -> Review:
    author = draft.invocation
    task = f"Review this answer by '{author.id}'.\n\nTask:\n{author.task}\n\nAnswer:\n{as_text(draft.answer.value)}"
    call_id = keys.review_call_id(author.scope, number)
    reviewed = await delegate(author, by, call_id, {"task": task}, "review", schema=VERDICT)
    accepted, feedback = reviewed.answer.value["accepted"], reviewed.answer.value.get("feedback", "")
    review = Review(by=by, round=number, accepted=accepted, feedback=feedback, last=accepted or number == max_rounds)
    return await author.journal.mark(keys.review(author.scope, number), review)
