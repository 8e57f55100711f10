"""How long the server and `check` take to start."""

import subprocess
import sys
import time
from collections.abc import AsyncIterator
from functools import partial

from benchmarks.cases.bench import Bench, Finding, interleaved, under
from benchmarks.cases.sizes import large_team
from benchmarks.project import TeamConfig, project
from benchmarks.report import secs
from benchmarks.server import BenchmarkError, Server
from benchmarks.team import WORKERS


def _team(bench: Bench) -> TeamConfig:
    return large_team(bench, bench.size(len(WORKERS)) - len(WORKERS))


async def restart_seconds(server: Server) -> float:
    server.stop()
    return server.start().startup_seconds


async def start_up(bench: Bench) -> AsyncIterator[Finding]:
    """From launching the server to a healthy reply."""
    config = _team(bench)
    async with bench.serve(config) as client:
        yield Finding(
            "First start, which compiles the runtime and makes the tables", secs(client.server.startup_seconds)
        )
        [seconds] = await interleaved(partial(restart_seconds, client.server))
        yield under(f"Start-up with {len(config.nodes)} agents", seconds, 3, secs)
        yield Finding("The first request after it", secs((await client.ask()).seconds))


async def check(bench: Bench) -> AsyncIterator[Finding]:
    """`python -m teamwright check`."""
    config = _team(bench)
    with project(config, bench.model.client_env) as server:
        [seconds] = await interleaved(partial(_check_seconds, server))
    yield under(f"`check` with {len(config.nodes)} agents", seconds, 1, secs)


async def _check_seconds(server: Server) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "teamwright", "check"]
    done = subprocess.run(command, cwd=server.folder, env=server.env, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"check failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began
