"""What the benchmarks print. Tables go to stdout, and progress to stderr."""

import asyncio
import os
import platform
import sys
from collections.abc import Coroutine

from benchmarks.server import BenchmarkError


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe_machine(*notes: str) -> None:
    machine = [
        f"{platform.system()} {platform.machine()}",
        f"{os.cpu_count()} cores",
        f"Python {platform.python_version()}",
    ]
    print(", ".join([*machine, *notes]))


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.1f} ms"


def secs(seconds: float) -> str:
    return f"{seconds:,.2f} s"


def mb(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def positive(text: str) -> int:
    """An argparse type."""
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def run(benchmark: Coroutine[None, None, None]) -> None:
    try:
        asyncio.run(benchmark)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
