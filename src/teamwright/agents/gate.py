"""Decides what clients may see of the work under an output guardrail: only what is known to be cleared.

An answer meets every guardrail. Any other text meets only those that hide text, since a rule such as "must cite" is
about answers alone.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from teamwright.agents.guardrails import CheckFailed, Guardrail
from teamwright.context import Artifact
from teamwright.events import Event
from teamwright.text import strings
from teamwright.toolbox.pictures import PICTURE

# Neither text holds anything to hide. The first meets almost no demand, and the second meets the usual ones.
BARE = "Done."
THOROUGH = (
    "Thank you for asking. According to the handbook [1], the request has been looked into, and everything about it is "
    "in order [source: handbook]. Please write again if anything is unclear.\nSources: [1] https://example.com/handbook"
)


@dataclass(frozen=True)
class Gate:
    guards: tuple[Guardrail, ...]

    async def objection(self, values: Sequence[Any]) -> str | None:
        """The first reason that any guardrail has to block these JSON values."""
        return await self._first_reason(lambda guard: guard.check(values))

    async def objection_to_showing(self, values: Sequence[Any]) -> str | None:
        """Why clients may not see values that are not an answer."""
        return await self._first_reason(lambda guard: self._hidden_by(guard, values))

    async def withholds(self, event: Event) -> bool:
        """Patterns are cheap enough to clear each event. Other guardrails clear none."""
        if not event.has_content():
            return False
        if any(guard.pattern is None and guard.hides is not False for guard in self.guards):
            return True
        try:
            content = event.content()
        except ValueError:
            return True
        return await self.objection_to_showing([content]) is not None

    async def clears_file(self, artifact: Artifact, made_from: Any) -> bool:
        """A picture is judged by the call that drew it. Any other file that is not text cannot be judged."""
        text = _text_of(artifact)
        if text is None and not PICTURE.match(artifact.data):
            return await self._first_reason(self._may_hide) is None
        return await self.objection_to_showing([[artifact.name, artifact.media_type, text, made_from]]) is None

    async def _first_reason(self, reason_of: Callable[[Guardrail], Awaitable[str | None]]) -> str | None:
        for guard in self.guards:
            try:
                reason = await reason_of(guard)
            except CheckFailed as failure:
                return str(failure)
            if reason is not None:
                return reason
        return None

    async def _hidden_by(self, guard: Guardrail, values: Sequence[Any]) -> str | None:
        reason = None if guard.hides is False else await guard.check(values)
        if reason is None or guard.hides:
            return reason
        text = "\n".join(strings(list(values)))
        demand = await guard.check([BARE])
        if demand is None or _own_words(demand, text) != _own_words(reason, text):
            return reason
        # The values lack something. With that supplied, the guardrail may still object to what they hold.
        if guard.pattern or await guard.check([THOROUGH]) is not None:
            return None
        return await guard.check([f"{text}\n{THOROUGH}"])

    async def _may_hide(self, guard: Guardrail) -> str | None:
        only_demands = guard.hides is False or (not guard.hides and await guard.check([BARE]))
        return None if only_demands else "The file cannot be checked."


def _own_words(reason: str, text: str) -> list[str]:
    """A reason without its numbers, and without what it may quote."""
    return [word for word in re.findall(r"[^\W\d]+", reason.replace("[the text]", "")) if word not in BARE + text]


def _text_of(artifact: Artifact) -> str | None:
    # A PDF can be valid UTF-8, and still hold its words encoded.
    if b"\0" in artifact.data or artifact.data.startswith(b"%PDF"):
        return None
    try:
        return artifact.data.decode()
    except UnicodeDecodeError:
        return None
