"""Checks on the text that goes into an agent and comes out of it. A check that fails to run blocks."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from teamwright.agents.patterns import search
from teamwright.text import clean, shorten, strings
from teamwright.toolbox.calling import call, is_async

logger = logging.getLogger(__name__)

FUNCTION_SECONDS = 60
# A shorter text may be in a reason by chance.
SHORTEST_QUOTE = 8
PATTERN_REASON = "The text matches a blocked pattern."
TOO_SLOW = "The text took too long to check."


class CheckFailed(Exception):
    """The check did not run. The message says so, and never quotes the text."""


class WrittenReason(str):
    """A reason from the user's own function, which may quote the text."""


class Guardrail(Protocol):
    @property
    def pattern(self) -> re.Pattern[str] | None: ...

    @property
    def hides(self) -> bool | None:
        """Whether it keeps text from clients, as opposed to demanding something of an answer. None if not known."""

    async def check(self, values: Sequence[Any]) -> str | None:
        """The reason to block these JSON values, or None. Raises CheckFailed."""


@dataclass(frozen=True)
class AgentGuardrails:
    input: list[Guardrail]
    output: list[Guardrail]


@dataclass(frozen=True)
class PatternGuardrail:
    pattern: re.Pattern[str]
    message: str | None = None
    hides: bool | None = None

    async def check(self, values: Sequence[Any]) -> str | None:
        # An anchored pattern must meet each string on its own.
        found = await search(self.pattern, list(strings(list(values))))
        if True in found:
            return self.message or PATTERN_REASON
        if None in found:
            raise CheckFailed(TOO_SLOW)
        return None


@dataclass(frozen=True)
class ModerationGuardrail:
    moderate: Callable[[str], Awaitable[str | None]] | None = None
    """Asks the guarded agent's server. It is filled in for each run, as a function's `user` is."""
    pattern = None
    hides = True

    async def check(self, values: Sequence[Any]) -> str | None:
        assert self.moderate
        try:
            return await self.moderate("\n".join(strings(list(values))))
        except Exception:
            logger.exception("Moderation failed, so the text is blocked")
            raise CheckFailed(
                "Moderation could not check the text. It needs a working OpenAI key; the server's log has the cause."
            ) from None


@dataclass(frozen=True)
class FunctionGuardrail:
    name: str
    function: Callable[..., Any]
    hides: bool | None = None
    takes_user: bool = False
    pattern = None

    async def check(self, values: Sequence[Any]) -> str | None:
        for value in values:
            reason = await self._check_text("\n".join(strings(value)))
            if reason is not None:
                return reason
        return None

    async def _check_text(self, text: str) -> str | None:
        try:
            async with asyncio.timeout(FUNCTION_SECONDS):
                verdict = await call(partial(self.function, text), on_loop=is_async(self.function))
        except Exception as error:
            # The error's own message may hold the text.
            logger.exception("The guardrail %s failed, so the text is blocked", self.name)
            message = f"The guardrail '{self.name}' could not check the text ({type(error).__name__})."
            raise CheckFailed(message) from None
        if verdict is None or verdict is True:
            return None
        if isinstance(verdict, str) and verdict.strip():
            reason = verdict.replace(text, "[the text]") if len(text) >= SHORTEST_QUOTE else verdict
            return WrittenReason(shorten(clean(reason), 500))
        if verdict is False:
            return f"The guardrail '{self.name}' refused the text."
        raise CheckFailed(f"The guardrail '{self.name}' gave no verdict: it must return None, True, False or a reason.")
