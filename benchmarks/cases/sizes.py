"""Large teams, results and runs. Each is set against a tenth of its size, to show how the cost grows."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial

from benchmarks.cases.bench import Bench, Finding, against, cpu_each, interleaved
from benchmarks.client import Client, question
from benchmarks.exchange import Json
from benchmarks.project import TeamConfig
from benchmarks.report import mb, ms, secs
from benchmarks.ticket import Ticket

TOOLS_EACH = 10
REQUESTS = 10


def large_team(bench: Bench, agents: int) -> TeamConfig:
    """The help desk, with `agents` more workers under its supervisor."""
    config = bench.team()
    for agent in range(agents):
        tools = {f"tool_{agent}_{tool}": "look_up_order" for tool in range(TOOLS_EACH)}
        config.add_worker(f"desk_{agent}", f"Serves region {agent}.", tools)
    return config


async def wide_team(bench: Bench) -> AsyncIterator[Finding]:
    """50 agents with 500 tools."""
    tenth = bench.size(5)
    agents = tenth * 10

    async def cpu(client: Client) -> float:
        return await cpu_each(client, lambda: client.ask(Ticket("desk_0", "tool_0_0")), REQUESTS)

    async with bench.serve(large_team(bench, agents)) as large, bench.serve(large_team(bench, tenth)) as small:
        large_cpu, small_cpu = await interleaved(partial(cpu, large), partial(cpu, small))
        what = f"{agents:,} agents with {agents * TOOLS_EACH:,} tools / a tenth"
        yield against(f"CPU per request, {what}", large_cpu, small_cpu, ms, 10)
        yield against(f"First start, {what}", large.server.startup_seconds, small.server.startup_seconds, secs, 10)
        yield against(f"Memory, {what}", large.server.memory_bytes(), small.server.memory_bytes(), mb, 10)


async def large_result(bench: Bench) -> AsyncIterator[Finding]:
    """A tool result of 1 MB."""
    size = bench.size(1_000_000)
    config = bench.team()
    config.add_worker("exports", "Exports orders.", {"export_orders": "export_orders"})

    async def cpu(client: Client) -> float:
        return await cpu_each(client, lambda: client.ask(Ticket("exports", "export_orders")), REQUESTS)

    async with (
        bench.serve(config, {"EXPORT_BYTES": str(size)}) as large,
        bench.serve(config, {"EXPORT_BYTES": str(size // 10)}) as small,
    ):
        large_cpu, small_cpu = await interleaved(partial(cpu, large), partial(cpu, small))
        yield against(f"CPU per request, a result of {size:,} bytes / a tenth", large_cpu, small_cpu, ms, 10)
        yield Finding("Memory afterwards", mb(large.server.memory_bytes()))


async def resume(bench: Bench) -> AsyncIterator[Finding]:
    """Resuming a run that paused at its 200th step."""
    tenth = bench.size(20)
    steps = tenth * 10
    (long_run, long_resume), (_, short_resume) = await _resume(bench, steps), await _resume(bench, tenth)
    yield Finding(f"Running {steps:,} steps, up to the pause", secs(long_run))
    yield against(f"From approval to answer, {steps:,} steps / a tenth", long_resume, short_resume, ms, 10)


async def _resume(bench: Bench, steps: int) -> tuple[float, float]:
    """The seconds up to a pause before the last step, and from its approval to the answer."""
    ticket = Ticket("auditor", "audit_order", steps)
    config = bench.team()
    last_step = {"when": {"properties": {"key": {"const": ticket.key(steps - 1)}}}}
    config.add_worker(ticket.worker, "Audits orders.", {ticket.tool: "look_up_order"}, approval=last_step)
    config.nodes[0]["limits"] = {"model_calls": steps + 2}
    async with bench.serve(config) as client:
        began = time.perf_counter()
        async with client.post("/api/agent", question(ticket)) as response:
            run = (await response.json())["run"]
        if len(run["approvals"]) != 1:
            raise client.failure(f"the run did not pause: {run}")
        bench.model.take_counts()
        paused = time.perf_counter()
        path = f"/api/runs/{run['id']}"
        async with client.post(f"{path}/approvals/{run['approvals'][0]['id']}", {"decision": "approve"}):
            reply = await _finished(client, path)
        ended = time.perf_counter()
        client.check(ticket, reply.get("output", reply))
        if (calls := bench.model.take_counts().calls) != 1:
            raise client.failure(f"resuming took {calls} model calls, where only the answer was left to write")
    return paused - began, ended - paused


async def _finished(client: Client, path: str) -> Json:
    async with asyncio.timeout(600):
        while (reply := await client.get(path))["run"]["status"] not in ("completed", "failed", "cancelled"):
            await asyncio.sleep(0.005)
    return reply
