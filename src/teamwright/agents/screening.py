"""Applies guardrails, and records each verdict so that a resumed run does not ask again."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from teamwright.agents.base import Invocation, Run
from teamwright.agents.blueprint import first_with_model
from teamwright.agents.gate import Gate
from teamwright.agents.guardrails import FunctionGuardrail, Guardrail, ModerationGuardrail, WrittenReason
from teamwright.errors import RunError
from teamwright.events import Stage, Verdict
from teamwright.journal import keys
from teamwright.text import clean

logger = logging.getLogger("teamwright")

WHAT = {
    "input": "the request to",
    "output": "the answer of",
    "approval": "a call for approval by",
    "question": "a question by",
}
# The runtime wrote the messages of these errors, or has screened them.
CLEARED_ERRORS = ("limit_reached", "budget_reached", "guardrail_blocked", "rejected")


def gate_of(invocation: Invocation, guards: Sequence[Guardrail]) -> Gate:
    return Gate(tuple(_filled_in(guard, invocation) for guard in guards))


def input_gate(invocation: Invocation) -> Gate | None:
    """The input guardrails of this agent and of those above it."""
    guardrails = invocation.team.blueprint.guardrails
    levels = [level.id for level in invocation.lineage() if level.id in guardrails]
    guards = [guard for agent in reversed(levels) for guard in guardrails[agent].input]
    return gate_of(invocation, guards) if guards else None


def _filled_in(guard: Guardrail, invocation: Invocation) -> Guardrail:
    if isinstance(guard, FunctionGuardrail) and guard.takes_user:
        return replace(guard, function=partial(guard.function, user=invocation.run.user))
    if isinstance(guard, ModerationGuardrail):
        config = invocation.team.blueprint.config
        spec = config.models.get(first_with_model(config, invocation.id), config.default_model)
        return ModerationGuardrail(partial(invocation.team.models.moderate, spec=spec))
    return guard


async def screen(
    invocation: Invocation,
    stage: Stage,
    key: str,
    objection: Callable[[], Awaitable[str | None]],
) -> None:
    """Fails the run if there is an objection, now or on record."""
    journal = invocation.journal
    # This is not a `step`: a guardrail that was added during a pause must run before the replay can go on.
    verdict = journal.recall(key, Verdict)
    if verdict is None:
        journal.play.ensure_alive()
        reason = await objection()
        gate = invocation.gate
        if gate and isinstance(reason, WrittenReason) and await gate.objection_to_showing([reason]) is not None:
            reason = "The text was refused."
        shown = reason and invocation.team.redact(clean(reason))
        verdict = await journal.record(key, Verdict(stage=stage, passed=reason is None, reason=shown))
    if not verdict.passed:
        message = f"A guardrail blocked {WHAT[stage]} '{invocation.id}': {verdict.reason}"
        raise journal.play.fail(RunError(message, "guardrail_blocked"), invocation.scope)


async def screen_request(invocation: Invocation, stage: Stage, key: str, shown: list[Any]) -> None:
    """A person must see what they are asked, so it cannot be withheld as other events are."""
    if invocation.gate:
        await screen(invocation, stage, keys.request_verdict(key), partial(invocation.gate.objection_to_showing, shown))


async def as_input(invocation: Invocation, text: str) -> str:
    """Text of the user's that is no message, as the middleware here and above would leave a message."""
    filters = invocation.team.input_filters
    for agent in [level.id for level in reversed(invocation.lineage()) if level.id in filters]:
        text = await filters[agent](invocation, text)
    return text


async def error_for_clients(run: Run, error: RunError) -> RunError:
    """A provider's error, or one from the user's code, may quote what a guardrail would block."""
    message = run.team.redact(clean(error.message))
    for gate in () if error.code in CLEARED_ERRORS else run.gates.values():
        if await gate.objection_to_showing([message]) is not None:
            logger.warning("Run %s failed: %s", run.record.id, message)
            return RunError("The run failed. A guardrail withheld the cause, which is in the server's log.", error.code)
    return RunError(message, error.code)
