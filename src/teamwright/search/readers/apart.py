"""Reads a stranger's file in a process of its own, which can be stopped and takes its memory with it."""

import subprocess
import sys
from pathlib import Path

from teamwright.search.readers import Unreadable, read

_UNREADABLE = 3


def read_apart(suffix: str, data: bytes, seconds: float) -> str:
    """Raises `Unreadable`, or TimeoutError."""
    command, above_package = [sys.executable, "-m", __name__, f"file{suffix}"], Path(__file__).parents[3]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=seconds, cwd=above_package, check=False)
    except subprocess.TimeoutExpired:
        raise TimeoutError from None
    if done.returncode:
        raise Unreadable(done.stdout.decode() if done.returncode == _UNREADABLE else "Reading it failed.")
    return done.stdout.decode()


if __name__ == "__main__":
    try:
        document = read(sys.argv[1], sys.stdin.buffer.read())
    except Unreadable as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(_UNREADABLE)
    sys.stdout.buffer.write(document.text_with_gap.encode(errors="replace"))
