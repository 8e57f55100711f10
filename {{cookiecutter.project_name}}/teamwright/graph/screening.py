"""Applies guardrails, and records each verdict so that a resumed run does not ask again."""

from collections.abc import Sequence
from typing import Any, Literal

from teamwright.errors import RunError
from teamwright.events import Verdict
from teamwright.graph.frame import Frame
from teamwright.graph.guardrails import Guardrail
from teamwright.text import clean, strings

WHAT = {"input": "the request to", "output": "the answer of", "approval": "a call for approval by"}


async def screen(
    frame: Frame, guards: Sequence[Guardrail], stage: Literal["input", "output", "approval"], content: Any, key: str
) -> None:
    """Fails the run unless `content`, a JSON value, passes."""
    if not (verdict := frame.trace.get(key, Verdict)):
        if not guards:
            return
        frame.run.ensure_going()
        reason = await _objection(frame, guards, content)
        frame.record(verdict := Verdict(**frame.place(key), stage=stage, passed=reason is None, reason=reason))
    if not verdict.passed:
        message = f"A guardrail blocked {WHAT[stage]} '{frame.id}': {verdict.reason}"
        raise frame.run.fail(RunError(message, "guardrail_blocked"))


async def _objection(frame: Frame, guards: Sequence[Guardrail], content: Any) -> str | None:
    team = frame.run.team
    specs = team.blueprint.config.models
    node = frame.agent.node
    # A pipeline has no model, so it asks the server of its first step.
    while node.id not in specs:
        node = team.agents[node.children[0]].node

    async def moderate(text: str) -> str | None:
        return await team.models.moderate(text, specs[node.id])

    pieces = list(strings(content))
    for guard in guards:
        # An anchored pattern must meet each piece of a structured value on its own.
        for text in pieces if guard.pattern else ["\n".join(pieces)]:
            if (reason := await guard.check(text, moderate)) is not None:
                return team.redact(clean(reason))
    return None
