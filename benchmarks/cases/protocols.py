"""The protocol adapters, against `/api/agent`."""

import uuid
from collections.abc import AsyncIterator
from functools import partial

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from benchmarks.cases.bench import Bench, Finding, Work, against, cpu_each, interleaved
from benchmarks.client import Client, events
from benchmarks.report import ms
from benchmarks.team import SUPERVISOR
from benchmarks.ticket import Ticket


async def openai_api(bench: Bench) -> AsyncIterator[Finding]:
    """`/v1` against `/api/agent`, whole and streamed."""
    async with bench.serve(bench.team()) as client:
        for stream in (False, True):
            yield await _compare(bench, client, "/v1", partial(_chat, client, stream), stream)


async def mcp_api(bench: Bench) -> AsyncIterator[Finding]:
    """`/mcp` against `/api/agent`."""
    async with (
        bench.serve(bench.team()) as client,
        httpx2.AsyncClient(trust_env=False, timeout=120) as http,
        mcp.Client(streamable_http_client(f"{client.server.url}/mcp", http_client=http)) as session,
    ):
        finding = await _compare(bench, client, "/mcp", partial(_mcp, client, session), stream=False)
    yield finding


async def ag_ui_api(bench: Bench) -> AsyncIterator[Finding]:
    """`/ag-ui` against a streamed `/api/agent`."""
    async with bench.serve(bench.team()) as client:
        yield await _compare(bench, client, "/ag-ui", partial(_ag_ui, client), stream=True)


async def _compare(bench: Bench, client: Client, path: str, ask: Work, stream: bool) -> Finding:
    works = (ask, partial(client.ask, stream=stream))
    adapter, own = await interleaved(*(partial(cpu_each, client, work, bench.size(20)) for work in works))
    return against(f"CPU per {'streamed ' if stream else ''}request, `{path}` against `/api/agent`", adapter, own, ms)


async def _chat(client: Client, stream: bool) -> None:
    ticket = Ticket()
    body = {"model": SUPERVISOR, "messages": [{"role": "user", "content": ticket.question}], "stream": stream}
    async with client.post("/v1/chat/completions", body) as response:
        if stream:
            parts = [choice["delta"] async for chunk in events(response) for choice in chunk.get("choices", [])]
        else:
            parts = [(await response.json())["choices"][0]["message"]]
    client.check(ticket, "".join(part.get("content") or "" for part in parts))


async def _mcp(client: Client, session: mcp.Client) -> None:
    ticket = Ticket()
    result = await session.call_tool(SUPERVISOR, {"message": ticket.question})
    client.check(ticket, next((part.text for part in result.content if part.type == "text"), result))


async def _ag_ui(client: Client) -> None:
    ticket = Ticket()
    body = {
        "threadId": str(uuid.uuid4()),
        "runId": str(uuid.uuid4()),
        "messages": [{"id": ticket.id, "role": "user", "content": ticket.question}],
        "state": {},
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    async with client.post(f"/ag-ui/{SUPERVISOR}", body) as response:
        deltas = [event["delta"] async for event in events(response) if event["type"] == "TEXT_MESSAGE_CONTENT"]
    client.check(ticket, "".join(deltas))
