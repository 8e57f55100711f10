"""A server in a process of its own, on loopback: starting it, stopping it, and what it has used."""

import contextlib
import ctypes
import os
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import httpx
import psutil

CHECKOUT = Path(__file__).resolve().parent.parent
START_SECONDS = 120
# A developer's own keys, database and tracing must not reach a measured server.
PERSONAL = ("OPENAI_", "LANGSMITH_", "LANGCHAIN_", "AGNO_", "OTEL_", "API_KEYS", "DATABASE_URL", "LOG_DIR")


class BenchmarkError(Exception):
    """A server failed or gave a wrong answer, so there is no figure to report."""


def clean_environment(extra: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(PERSONAL)}
    return {**inherited, "NO_PROXY": "*", "no_proxy": "*", **extra}


def uvicorn(app: str, python: str = sys.executable) -> list[str]:
    """The one command line that serves every framework."""
    return [python, "-m", "uvicorn", app, "--log-level", "warning", "--timeout-keep-alive", "600"]


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    own = times.user + times.system
    # psutil counts in ticks of 10 ms, more than a whole request. On Linux the process's own clock is exact.
    clock = ctypes.c_int()
    if sys.platform == "linux" and ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0:
        own = time.clock_gettime(clock.value)
    return own + times.children_user + times.children_system


class Server:
    """Runs `command --port N`, which must answer `GET /api/health`. It can be started again, on a new port."""

    def __init__(self, command: Sequence[str], folder: Path = CHECKOUT, env: Mapping[str, str] | None = None) -> None:
        self.command, self.folder, self.env = list(command), folder, clean_environment(env or {})
        self.url = ""
        self.startup_seconds = 0.0
        self._process: psutil.Popen | None = None
        self._output = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 - spans restarts
        self._client = httpx.Client(trust_env=False, timeout=120)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()

    def start(self) -> Self:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        began = time.perf_counter()
        command = [*self.command, "--port", str(port)]
        self._process = psutil.Popen(command, cwd=self.folder, env=self.env, stdout=self._output, stderr=self._output)
        try:
            while not self._is_up():
                if self._process.poll() is not None or time.perf_counter() - began > START_SECONDS:
                    raise BenchmarkError(f"`{' '.join(command)}` did not start:\n{self.output()}")
                time.sleep(0.01)
        except BaseException:
            self.kill()
            raise
        self.startup_seconds = time.perf_counter() - began
        return self

    def _is_up(self) -> bool:
        try:
            return self.request("GET", "/api/health").is_success
        except httpx.TransportError:
            return False

    def stop(self) -> None:
        """Asks it to shut down, and kills it if it does not."""
        if self._process and self._process.poll() is None:
            self._process.terminate()
            with contextlib.suppress(psutil.TimeoutExpired):
                self._process.wait(30)
        self.kill()

    def kill(self) -> None:
        """Ends it and its children with no warning, as a crash would."""
        if self._process:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in self._tree():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
            self._process.wait()
            self._process = None

    def request(self, method: str, path: str, body: object = None) -> httpx.Response:
        return self._client.request(method, self.url + path, json=body)

    def output(self) -> str:
        """The end of what it has printed."""
        self._output.seek(0)
        return self._output.read()[-4000:]

    @property
    def pid(self) -> int:
        return self._tree()[0].pid

    def cpu_seconds(self) -> float:
        """User and system time of every thread, and of its children, living or ended."""
        return sum(map(_cpu_seconds, self._tree()))

    def memory_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._tree())

    def _tree(self) -> list[psutil.Process]:
        if self._process is None:
            raise BenchmarkError("the server is not running")
        return [self._process, *self._process.children(recursive=True)]
