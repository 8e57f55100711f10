"""A store full of runs, and how a conversation grows in it."""

from collections.abc import AsyncIterator
from functools import partial

from benchmarks.cases.bench import Bench, Finding, against, interleaved
from benchmarks.cases.database import clone_runs, stored_bytes
from benchmarks.cases.starting import restart_seconds
from benchmarks.client import seconds_of
from benchmarks.report import mb, ms, progress, secs

REAL_RUNS = 100
REQUESTS = 100


async def full_store(bench: Bench) -> AsyncIterator[Finding]:
    """Asking, listing and starting with 100,000 runs in the store."""
    copies = bench.size(100_000 // REAL_RUNS)
    async with bench.serve(bench.team()) as full, bench.serve(bench.team()) as empty:
        # Both hold a page of runs, so that both have as much to list.
        for client in (full, empty):
            for _ in range(REAL_RUNS - 1):
                await client.ask()
        full.server.stop()
        progress(f"Cloning {REAL_RUNS} runs {copies - 1:,} times")
        runs = clone_runs(full.server, copies - 1)
        yield Finding(f"Size of a store of {runs:,} runs", mb(stored_bytes(full.server)))
        what = f"{runs:,} runs / {REAL_RUNS}"
        large, small = await interleaved(*(partial(restart_seconds, client.server) for client in (full, empty)))
        yield against(f"Start-up with recovery, {what}", large, small, secs)
        for path in ("/api/runs", "/api/runs?status=awaiting_approval", "/api/threads"):
            listings = (partial(seconds_of, partial(client.get, path)) for client in (full, empty))
            large, small = await interleaved(*listings, rounds=REQUESTS)
            yield against(f"`GET {path}`, {what}", large, small, ms)
        large, small = await interleaved(
            *(partial(seconds_of, client.ask) for client in (full, empty)), rounds=REQUESTS
        )
        yield against(f"Asking, {what}", large, small, ms)


async def growth(bench: Bench) -> AsyncIterator[Finding]:
    """Storage per turn, early and late in a thread of 100 turns."""
    half = bench.size(50)
    config = bench.team()
    # A trimmed history would hide a store that copies the history into each run.
    config.models["defaults"]["history_tokens"] = half * 1000
    async with bench.serve(config) as client:
        start = stored_bytes(client.server)
        thread = (await client.converse(range(1, half + 1)))[-1].thread
        middle = stored_bytes(client.server)
        await client.converse(range(half + 1, 2 * half + 1), thread)
        end = stored_bytes(client.server)
    what = f"Storage per turn, the last {half:,} turns / the first {half:,}"
    yield against(what, (end - middle) / half, (middle - start) / half, lambda size: f"{size / 1000:,.1f} kB")
