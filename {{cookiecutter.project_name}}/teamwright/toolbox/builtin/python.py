"""`python`: model-written code, run by Monty in a process that has no files, network or environment."""

import asyncio
from pathlib import Path
from typing import Any

from teamwright.errors import ToolError
from teamwright.spec.base import Count, Positive, Spec
from teamwright.text import clean, shorten
from teamwright.toolbox.builtin.base import Builtin, require

RUNS_AT_ONCE = 4


class Options(Spec):
    timeout_seconds: Positive = 10
    max_memory_mb: Count = 128
    max_chars: Count = 20_000


def build(options: Options, root: Path) -> Builtin:
    require("pydantic_monty", "pydantic-monty")
    slots = asyncio.Semaphore(RUNS_AT_ONCE)

    async def python(code: str) -> dict[str, Any]:
        async with slots:
            return await _run(clean(code), options)

    description = (
        "Runs a subset of Python in a fresh sandbox: no files, network or packages; modules such as math, json, re "
        "and datetime work. Returns what is printed and the last expression's value."
    )
    return Builtin(python, description)


async def _run(code: str, options: Options) -> dict[str, Any]:
    import pydantic_monty as monty

    seconds = options.timeout_seconds
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_total_sleep_secs=seconds, max_memory=options.max_memory_mb * 2**20
    )
    printed = monty.CollectString()
    try:
        async with monty.AsyncMonty(request_timeout=seconds + 5) as pool, pool.checkout(limits=limits) as session:
            value = await session.feed_run(code, print_callback=printed)
            # Written out inside the sandbox, where the limits hold: a small value can have a huge repr.
            shown = None
            if value is not None:
                shown = await session.feed_run(f"str(value)[:{options.max_chars + 1}]", inputs={"value": value})
    except monty.MontyError as error:
        traced = isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError)
        reason = error.display() if traced else str(error)  # type: ignore[attr-defined]
        before = f"\nPrinted before that:\n{shorten(printed.output, 2000)}" if printed.output else ""
        raise ToolError((reason if len(reason) <= 3000 else f"{reason[:1500]}\n…\n{reason[-1500:]}") + before) from None
    parts = {"printed": printed.output or None, "value": shown}
    result = {name: _cut(text, options.max_chars) for name, text in parts.items() if text is not None}
    return result or {"note": "The code ran, but printed nothing and ended with no value."}


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [cut]"
