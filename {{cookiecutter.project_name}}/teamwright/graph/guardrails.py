"""Checks on the text that goes into an agent and comes out of it. A check that fails to run blocks."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from teamwright.graph.patterns import found
from teamwright.text import clean, shorten
from teamwright.toolbox.calling import call, is_async

logger = logging.getLogger(__name__)

Moderate = Callable[[str], Awaitable[str | None]]
FUNCTION_SECONDS = 60
# A shorter text may be in a reason by chance.
SHORTEST_QUOTE = 8
PATTERN_REASON = "The text matches a blocked pattern."


class Guardrail(Protocol):
    @property
    def pattern(self) -> re.Pattern[str] | None: ...

    async def check(self, text: str, moderate: Moderate) -> str | None:
        """The reason to block the text, which never quotes it, or None."""


@dataclass(frozen=True)
class AgentGuardrails:
    input: list[Guardrail]
    output: list[Guardrail]


@dataclass(frozen=True)
class PatternGuardrail:
    pattern: re.Pattern[str]
    message: str | None = None

    async def check(self, text: str, moderate: Moderate) -> str | None:
        if (matches := found(self.pattern, text)) is None:
            return "The text took too long to check."
        return (self.message or PATTERN_REASON) if matches else None


class ModerationGuardrail:
    pattern = None

    async def check(self, text: str, moderate: Moderate) -> str | None:
        try:
            return await moderate(text)
        except Exception:
            logger.exception("Moderation failed, so the text is blocked")
            return "Moderation could not check the text. It needs a working OpenAI key; the server's log has the cause."


@dataclass(frozen=True)
class FunctionGuardrail:
    name: str
    function: Callable[[str], Any]
    pattern = None

    async def check(self, text: str, moderate: Moderate) -> str | None:
        try:
            async with asyncio.timeout(FUNCTION_SECONDS):
                verdict = await call(partial(self.function, text), on_loop=is_async(self.function))
        except Exception as error:
            # The error's own message may hold the text.
            logger.exception("The guardrail %s failed, so the text is blocked", self.name)
            return f"The guardrail '{self.name}' could not check the text ({type(error).__name__})."
        if verdict is None or verdict is True:
            return None
        if isinstance(verdict, str) and verdict.strip():
            return shorten(clean(verdict.replace(text, "[the text]") if len(text) >= SHORTEST_QUOTE else verdict), 500)
        if verdict is False:
            return f"The guardrail '{self.name}' refused the text."
        return f"The guardrail '{self.name}' gave no verdict: it must return None, True, False or a reason."
