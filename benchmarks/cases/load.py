"""Many runs at once, and the wait for the first token."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator

from benchmarks.cases.bench import Bench, Finding, under
from benchmarks.client import Answered, percentile
from benchmarks.report import mb, ms, progress, secs
from benchmarks.team import SLOW_TOOL_SECONDS
from benchmarks.ticket import Ticket

MODEL_SECONDS = 2
WAITING_SECONDS = 3 * MODEL_SECONDS + SLOW_TOOL_SECONDS


async def in_flight(bench: Bench) -> AsyncIterator[Finding]:
    """1,000 runs at once, with a slow model and a slow sync tool."""
    runs = bench.size(1000)
    _allow_open_files()
    config = bench.team()
    config.add_worker("warehouse", "Asks the warehouse.", {"wait_for_warehouse": "wait_for_warehouse"})
    async with bench.serve(config, {"MAX_RUNS_IN_FLIGHT": str(runs + 1)}) as client:
        bench.model.pace(delay=MODEL_SECONDS)
        bench.model.take_counts()
        asking = (client.ask(Ticket("warehouse", "wait_for_warehouse")) for _ in range(runs))
        everything = asyncio.gather(*asking, return_exceptions=True)
        memory = 0
        while not everything.done():
            await asyncio.wait([everything], timeout=0.2)
            memory = max(memory, client.server.memory_bytes())
    seconds = [outcome.seconds for outcome in everything.result() if isinstance(outcome, Answered)]
    errors = [outcome for outcome in everything.result() if isinstance(outcome, BaseException)]
    if errors:
        progress(f"The first error: {type(errors[0]).__name__}: {errors[0]}")
    yield Finding(f"Errors in {runs:,} runs at once", str(len(errors)), "none", not errors)
    yield Finding("Most model calls at once", f"{bench.model.take_counts().most_at_once:,}")
    yield under("Peak memory", memory, 500e6 * max(1, bench.times), mb)
    if seconds:
        yield Finding(f"Median run, {WAITING_SECONDS} s of it waiting", secs(percentile(seconds, 50)))
        yield under("Slowest run", max(seconds), WAITING_SECONDS * (1 + max(1, bench.times)), secs)


def _allow_open_files() -> None:
    """Each run holds two sockets. The server inherits this limit."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS reports no limit and then refuses it. If the old one is too low, the errors will say so.
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def first_token(bench: Bench) -> AsyncIterator[Finding]:
    """Time to the first token, when the model itself takes none."""
    async with bench.serve(bench.team()) as client:
        await client.ask(stream=True)
        waits = [(await client.ask(stream=True)).first_token_seconds for _ in range(bench.size(100))]
    yield under(f"Added time to the first token, median of {len(waits):,}", percentile(waits, 50), 0.025, ms)
    yield Finding("The same, p99", ms(percentile(waits, 99)))
