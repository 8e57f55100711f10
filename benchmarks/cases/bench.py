"""What a case is given, and what it gives back."""

import statistics
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from benchmarks.cases.database import scratch_database
from benchmarks.client import Client, connect, cpu_of
from benchmarks.project import TeamConfig, help_desk, project
from benchmarks.stand_in import StandIn

TOLERANCE = 1.2
ROUNDS = 5
Work = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Finding:
    what: str
    figure: str
    goal: str = ""
    met: bool = True


def under(what: str, value: float, limit: float, show: Callable[[float], str]) -> Finding:
    return Finding(what, show(value), f"under {show(limit)}", value < limit)


def against(what: str, value: float, base: float, show: Callable[[float], str], factor: float = 1) -> Finding:
    """`value` should be at most `factor` times `base`, give or take the tolerance."""
    ratio, limit = value / base, factor * TOLERANCE
    return Finding(what, f"{show(value)} / {show(base)} = {ratio:.2f}", f"at most {limit:g}", ratio <= limit)


@dataclass(frozen=True)
class Bench:
    model: StandIn
    times: float
    api: str
    database_url: str | None

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.times))

    def team(self) -> TeamConfig:
        return help_desk(self.api)

    @asynccontextmanager
    async def serve(self, config: TeamConfig, env: Mapping[str, str] | None = None) -> AsyncIterator[Client]:
        """A running server that has an empty database and has answered one question."""
        with (
            scratch_database(self.database_url) as database,
            project(config, {**self.model.client_env, **database, **(env or {})}) as server,
        ):
            async with connect(server.start()) as client:
                await client.ask()
                yield client


async def cpu_each(client: Client, work: Work, count: int) -> float:
    with cpu_of(client.server) as cpu:
        for _ in range(count):
            await work()
    return cpu.seconds / count


async def interleaved(*measures: Callable[[], Awaitable[float]], rounds: int = ROUNDS) -> list[float]:
    """The median of each measure, taken in turn. A first round warms up, and is dropped."""
    table = [[await measure() for measure in measures] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*table[1:], strict=True)]
