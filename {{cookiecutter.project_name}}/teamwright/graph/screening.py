"""Applies guardrails, and records each verdict so that a resumed run does not ask again."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from teamwright.errors import RunError
from teamwright.events import Verdict
from teamwright.graph.frame import Frame
from teamwright.graph.guardrails import Guardrail, ModerationGuardrail
from teamwright.text import clean, strings

WHAT = {"input": "the request to", "output": "the answer of", "approval": "a call for approval by"}


async def screen(
    frame: Frame,
    guards: Sequence[Guardrail],
    stage: Literal["input", "output", "approval"],
    values: list[Any],
    key: str,
) -> None:
    """Fails the run unless each of the JSON values passes."""
    if not (verdict := frame.trace.get(key, Verdict)):
        if not guards:
            return
        frame.run.ensure_going()
        reason = await _objection(frame, guards, values)
        frame.record(verdict := Verdict(**frame.place(key), stage=stage, passed=reason is None, reason=reason))
    if not verdict.passed:
        message = f"A guardrail blocked {WHAT[stage]} '{frame.id}': {verdict.reason}"
        raise frame.run.fail(RunError(message, "guardrail_blocked"))


async def screen_history(frame: Frame, guards: Sequence[Guardrail]) -> None:
    """Leaves out the earlier turns that fail. They went to other agents, or the client holds them."""
    key, from_client = f"{frame.scope}:guard:history", bool(frame.run.given.history)
    unseen = {
        number: [turn.message, turn.answer] if from_client else [turn.message]
        for number, turn in enumerate(frame.history)
        if frame.id not in turn.chain
    }
    if not (verdict := frame.trace.get(key, Verdict)):
        if not guards or not unseen:
            return
        frame.run.ensure_going()
        verdict = Verdict(**frame.place(key), stage="input", passed=True)
        if await _objection(frame, guards, [text for texts in unseen.values() for text in texts]):
            reasons = await asyncio.gather(*(_objection(frame, guards, texts) for texts in unseen.values()))
            verdict.turns_left_out = [number for number, reason in zip(unseen, reasons, strict=True) if reason]
        frame.record(verdict)
    frame.history = [turn for number, turn in enumerate(frame.history) if number not in verdict.turns_left_out]


async def _objection(frame: Frame, guards: Sequence[Guardrail], values: list[Any]) -> str | None:
    team = frame.run.team
    specs = team.blueprint.config.models
    node = frame.agent.node
    # A pipeline has no model, so it asks the server of its first step.
    while node.id not in specs:
        node = team.agents[node.children[0]].node

    async def moderate(text: str) -> str | None:
        return await team.models.moderate(text, specs[node.id])

    for guard in guards:
        # An anchored pattern must meet each string on its own, and moderation costs a request.
        parts = (
            list(strings(values)) if guard.pattern else [values] if isinstance(guard, ModerationGuardrail) else values
        )
        for part in parts:
            if (reason := await guard.check("\n".join(strings(part)), moderate)) is not None:
                return team.redact(clean(reason))
    return None
