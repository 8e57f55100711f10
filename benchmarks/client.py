"""Asks a server, times the reply and checks the answer."""

import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import aiohttp
import orjson

from benchmarks.exchange import Json
from benchmarks.server import BenchmarkError, Server
from benchmarks.team import SUPERVISOR
from benchmarks.ticket import Ticket

SETTLE_SECONDS = 0.05


@dataclass(frozen=True)
class Answered:
    seconds: float
    first_token_seconds: float
    thread: str


class Client:
    def __init__(self, server: Server, session: aiohttp.ClientSession) -> None:
        self.server, self.session = server, session

    @asynccontextmanager
    async def post(self, path: str, body: Json) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self.session.post(self.server.url + path, json=body) as response:
            yield await self._successful(response)

    async def get(self, path: str) -> Json:
        async with self.session.get(self.server.url + path) as response:
            return dict(await (await self._successful(response)).json())

    async def _successful(self, response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
        if not response.ok:
            raise self.failure(f"{response.url.path} answered {response.status}: {await response.text()}")
        return response

    async def ask(self, ticket: Ticket | None = None, *, thread: str | None = None, stream: bool = False) -> Answered:
        ticket = ticket or Ticket()
        body = {**question(ticket), "stream": stream, **({"thread_id": thread} if thread else {})}
        began, first_token = time.perf_counter(), math.inf
        deltas: list[str] = []
        async with self.post("/api/agent", body) as response:
            reply: Json = {} if stream else await response.json()
            if stream:
                async for event in events(response):
                    if event["type"] == "text":
                        first_token = min(first_token, time.perf_counter() - began)
                        deltas.append(event["delta"])
                    elif event["type"] == "done":
                        reply = event["result"]
        seconds = time.perf_counter() - began
        self.check(ticket, reply.get("output", reply))
        if stream:
            self.check(ticket, "".join(deltas))
        return Answered(seconds, min(first_token, seconds), reply["run"]["thread_id"])

    async def converse(self, turns: range, thread: str | None = None) -> list[Answered]:
        """Asks the given turns of one thread."""
        answers = []
        for turn in turns:
            answers.append(await self.ask(Ticket(turn=turn), thread=thread))
            thread = answers[-1].thread
        return answers

    def check(self, ticket: Ticket, answer: object) -> None:
        if answer != ticket.answer:
            raise self.failure(f"wrong answer to {ticket.question!r}: {answer!r:.1000}")

    def failure(self, what: str) -> BenchmarkError:
        return BenchmarkError(f"{what}\n`{' '.join(self.server.command)}` printed:\n{self.server.output()}")


@asynccontextmanager
async def connect(server: Server) -> AsyncIterator[Client]:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=900)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout, read_bufsize=2**22) as session:
        yield Client(server, session)


def question(ticket: Ticket) -> Json:
    return {"agent_name": SUPERVISOR, "message": ticket.question}


async def events(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    async for line in response.content:
        if line.startswith(b"data:") and (data := line[5:].strip()).startswith(b"{"):
            yield orjson.loads(data)


@dataclass
class Cpu:
    seconds: float = 0


@contextmanager
def cpu_of(server: Server) -> Iterator[Cpu]:
    """The server's CPU time during the block, with what it still does just after, such as writing logs."""
    time.sleep(SETTLE_SECONDS)
    used, before = Cpu(), server.cpu_seconds()
    yield used
    time.sleep(SETTLE_SECONDS)
    used.seconds = server.cpu_seconds() - before


async def seconds_of(work: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await work()
    return time.perf_counter() - began


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
