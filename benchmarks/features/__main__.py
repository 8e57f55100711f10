"""CPU time of each feature through each interface, at a usual size and at ten times that."""

import argparse
import gc
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import groupby
from pathlib import Path

from benchmarks import report
from benchmarks.client import Client, connect
from benchmarks.features.interfaces import COMMAND, EVERY, HTTP, IN_PROCESS, CommandLine, Http, Interface
from benchmarks.features.table import FEATURES, Feature, team
from benchmarks.project import project, write
from benchmarks.server import BenchmarkError, Server
from benchmarks.stand_in import StandIn
from teamwright import Runtime

KEYS = {"API_KEYS": "shop:shop-secret", "ROLES": "shop:admin"}
HEADERS = {"Authorization": "Bearer shop-secret", "Accept": "application/json, text/event-stream", "A2A-Version": "1.0"}
START = "Start-up"
TRY_SECONDS, MOST_TRIES = 0.1, 8
LINEAR, NOISE_SECONDS = 12, 0.005


async def least(feature: Feature, via: Interface, size: int, tries: int) -> float:
    """Of at least `tries`, and more if they are quick. Whatever disturbs a try only adds to it."""
    taken: list[float] = []
    # As a server does, so that no try in this process pays for a collection of all that is imported.
    gc.freeze()
    began = time.monotonic()
    while len(taken) < tries or (len(taken) < MOST_TRIES and time.monotonic() - began < TRY_SECONDS):
        await feature.job(via, size)
        taken.append(via.seconds)
    return min(taken)


async def interface(name: str, client: Client, far_side: Server, stack: AsyncExitStack) -> Interface:
    if name in HTTP:
        return Http(client, far_side, **HTTP[name])
    if name == COMMAND:
        return CommandLine(client, far_side)
    runtime = await stack.enter_async_context(Runtime(client.server.folder, env=client.server.env))
    return IN_PROCESS[name](client, far_side, runtime=runtime)


async def measure(feature: Feature, names: list[str], server: Server, far_side: Server) -> dict[str, list[float]]:
    """By interface, the seconds at each size. Each team gets a new server and an empty database."""
    seconds = defaultdict(list)
    for config, same in groupby((feature.size, feature.size * 10), feature.team_for):
        sizes = list(same)
        write(server.folder, config)
        with server:
            seconds[START].append(server.cpu_seconds())
            async with connect(server) as client:
                client.session.headers.update(HEADERS)
                for name in names:
                    async with AsyncExitStack() as stack:
                        via = await interface(name, client, far_side, stack)
                        for size in sizes:
                            warm = name == COMMAND or size != sizes[0]
                            seconds[name].append(await least(feature, via, size, 1 if warm else 2))
    return seconds


def cell(seconds: list[float]) -> str:
    steep = len(seconds) > 1 and seconds[1] > LINEAR * seconds[0] + NOISE_SECONDS
    return " / ".join(f"{one * 1000:,.{1 if one < 0.01 else 0}f}" for one in seconds) + " STEEP" * steep


async def benchmark(options: argparse.Namespace) -> None:
    report.describe_machine("ms of CPU at the usual size / at ten times that")
    columns = [name for name in EVERY if name in options.through]
    report.header("Feature", "Usual size", *columns, START)
    far_team = team(files={"web/main.py": Path(__file__).with_name("far_side.py").read_text("utf-8")})
    failed = []
    with (
        StandIn("benchmarks.features.script:play") as model,
        project(far_team, model.client_env) as far_side,
        far_side,
        project(team(), {**model.client_env, **KEYS, "FAR_SIDE": far_side.url}) as server,
    ):
        env = server.env
        # The first start compiles the runtime.
        server.start().stop()
        for name in options.cases or FEATURES:
            feature = FEATURES[name]
            server.env = env | feature.env
            try:
                seconds = await measure(
                    feature, [one for one in columns if one in feature.interfaces], server, far_side
                )
                report.row(name, f"{feature.size} {feature.unit}", *(cell(seconds[one]) for one in (*columns, START)))
            except BenchmarkError as error:
                report.progress(f"{name}: {error}")
                failed.append(name)
    if failed:
        raise BenchmarkError(f"these cases did not finish: {', '.join(failed)}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(FEATURES)}. Default: all")
    parser.add_argument("--through", nargs="+", choices=EVERY, default=EVERY, help="only these interfaces")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in FEATURES]:
        parser.error(f"no case is named {unknown[0]}; choose from {', '.join(FEATURES)}")
    return options


if __name__ == "__main__":
    report.run(benchmark(parse_options()))
