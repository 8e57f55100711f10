"""Timeouts, retries and fallbacks, the same for every provider."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from teamwright.config.models import ModelSpec
from teamwright.errors import ModelError
from teamwright.models.adapter import Adapter
from teamwright.models.base import ChatMessage, Listener, Prompt, Reply
from teamwright.models.failures import BotchedCall, CallFailed
from teamwright.models.overflow import with_less
from teamwright.models.shaping import Shaper, without_tool_images
from teamwright.models.sieve import CallAsText, Sieve
from teamwright.models.transcript import Transcript

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
# The templates of these models put the opening tag of their thinking in the prompt.
UNOPENED_THINKERS = re.compile(
    r"deepseek-r1|qwq|thinking|qwen-?3\.[5-9]|glm-?(4\.[7-9]|[5-9])|minimax-m[2-9]|nemotron-3", re.IGNORECASE
)
CALL_PROPERLY = "That call was written as text, so it did not run. Make it as a tool call, or answer without it."

log = logging.getLogger(__name__)
T = TypeVar("T")

Explain = Callable[[ModelSpec, CallFailed], str]


class _Link:
    """One model of a chain."""

    def __init__(self, spec: ModelSpec, adapter: Adapter) -> None:
        self.spec, self.adapter = spec, adapter
        self.shaper = Shaper(spec)
        self.thinks_unopened = bool(UNOPENED_THINKERS.search(spec.model))


class _Attempts:
    """The attempts at one reply."""

    def __init__(self, prompt: Prompt, listener: Listener | None, explain: Explain) -> None:
        self._prompt, self._listener, self._explain = prompt, listener, explain
        self._sieve: Sieve | None = None

    async def exhaust(self, link: _Link) -> Reply:
        """Makes every attempt that one model is allowed."""
        prompt, retries, shrunk = self._prompt, 0, False
        while True:
            try:
                return await self._attempt(link, prompt)
            except CallFailed as failure:
                if link.spec.acts:
                    raise
                less = with_less(prompt, failure.detail) if failure.remedy == "send_less" and not shrunk else None
                shrunk = shrunk or less is not None
                if less is None and link.spec.vision and failure.may_be_about_images:
                    less = without_tool_images(prompt)
                wait = 0.0
                if less is None:
                    wait = seconds_to_wait(link.spec, failure, retries)
                    retries += 1
                prompt = less or _corrected(prompt, failure)
                await self.announce(link, failure, wait)
            await asyncio.sleep(wait)

    async def announce(self, link: _Link, failure: CallFailed, wait: float) -> None:
        """Says that another attempt follows."""
        if self._prompt.on_retry:
            await self._prompt.on_retry(self._explain(link.spec, failure), wait)
        elif self._sieve:
            self._sieve.restart()

    async def _attempt(self, link: _Link, prompt: Prompt) -> Reply:
        tools, tab = {tool.name for tool in prompt.tools}, prompt.tab
        if tab and self._sieve:
            await tab.before_retry()
        self._sieve = sieve = Sieve(self._listener, tools, expect_thinking=link.thinks_unopened)
        transcript = Transcript(sieve if self._listener else None)
        shaped, began = link.shaper.shape(prompt), time.monotonic()
        try:
            reply = await within(link.spec.timeout_seconds, link.adapter.ask(shaped, transcript))
        except (CallFailed, asyncio.CancelledError) as stop:
            arrived = transcript.so_far()
            refused = isinstance(stop, CallFailed) and (stop.status is not None or not stop.in_doubt)
            if tab and (arrived or not refused):
                tab.broken_off(link.spec, prompt, arrived, time.monotonic() - began)
            raise
        try:
            sieve.settle(reply)
        except CallFailed:
            if tab:
                tab.discarded(link.spec, prompt, reply)
            raise
        # Only a whole answer shows that a model does not think in this way.
        if sieve.unopened or (reply.finish == "stop" and not reply.calls):
            link.thinks_unopened = sieve.unopened
        link.shaper.restore(reply.calls)
        return reply


class RetryingModel:
    """Tries each model of `chain` in turn."""

    def __init__(self, chain: Sequence[tuple[ModelSpec, Adapter]], explain: Explain) -> None:
        self._chain = [_Link(spec, adapter) for spec, adapter in chain]
        self._explain = explain

    async def reply(self, prompt: Prompt, listener: Listener | None = None) -> Reply:
        attempts = _Attempts(prompt, listener, self._explain)
        reasons = [f"'{prompt.agent}' got no reply."]
        kind = ModelError
        for link in self._chain:
            try:
                return await attempts.exhaust(link)
            except CallFailed as failure:
                reasons.append(self._explain(link.spec, failure))
                log.info("%s", reasons[-1])
                kind = BotchedCall if failure.botched else ModelError
                if link.spec.acts and failure.in_doubt:
                    doubt = "Its hosted MCP tool may or may not have acted, so the call was not sent again."
                    raise ModelError(" ".join([*reasons, doubt]), "outcome_unknown") from None
                if link.spec.acts or link is self._chain[-1]:
                    break
                await attempts.announce(link, failure, 0)
        raise kind(" ".join(reasons))


def _corrected(prompt: Prompt, failure: CallFailed) -> Prompt:
    if not isinstance(failure, CallAsText):
        return prompt
    told = [ChatMessage("assistant", failure.written), ChatMessage("user", CALL_PROPERLY)]
    return replace(prompt, messages=[*prompt.messages, *told])


async def within(seconds: float, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        advice = "Try again, or raise timeout_seconds in config/openai_config.json."
        raise CallFailed(f"timed out after {seconds:g} s", "retry", advice=advice) from None


def seconds_to_wait(spec: ModelSpec, failure: CallFailed, retries: int) -> float:
    """Raises `failure` if there is to be no further retry."""
    asked = failure.retry_after
    if failure.remedy != "retry":
        raise failure
    if asked is not None and asked > LONGEST_WAIT_SECONDS:
        failure.reason += f" and asked for a wait of {asked:.0f} s"
        raise failure
    if retries >= spec.max_retries:
        raise failure
    # The random part keeps calls that failed together from returning together.
    backoff: float = FIRST_WAIT_SECONDS * 2 ** min(retries, 4) * random.uniform(0.75, 1)
    return backoff if asked is None else asked * random.uniform(1, 1.1)
