"""Holds a conversation through each interface, and counts the CPU time of whichever process does the work."""

import asyncio
import os
import subprocess
import sys
import time
import uuid
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.adapters import PROTOCOLS, Protocol
from benchmarks.client import Client, events
from benchmarks.exchange import Json
from benchmarks.server import BenchmarkError, Server
from benchmarks.team import SUPERVISOR
from teamwright import Runtime

SETTLE_SECONDS = 0.01


@dataclass
class Interface:
    client: Client
    far_side: Server
    seconds: float = 0

    def cpu(self) -> float:
        return self.client.server.cpu_seconds()

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        await asyncio.sleep(SETTLE_SECONDS)
        before = self.cpu()
        yield
        await asyncio.sleep(SETTLE_SECONDS)
        self.seconds = self.cpu() - before

    async def talk(self, lines: Sequence[str], file: Path | None = None) -> str:
        """Sends each line in one conversation, and gives the last answer. `file` goes with a lone line."""
        raise NotImplementedError


@dataclass
class Turn:
    thread: str
    text: str
    files: list[tuple[str, str]]
    """Each name, with base64."""
    earlier: list[tuple[str, Json]]
    """Each message, with its whole reply."""
    stream: bool


def _api(turn: Turn) -> Json:
    files = [{"name": name, "data": data} for name, data in turn.files]
    asked = {"agent_name": SUPERVISOR, "message": turn.text, "thread_id": turn.thread}
    return {**asked, "files": files, "stream": turn.stream}


def _chat(turn: Turn) -> Json:
    files = [{"type": "file", "file": {"filename": name, "file_data": data}} for name, data in turn.files]
    messages: list[Json] = []
    for text, reply in turn.earlier:
        messages += [{"role": "user", "content": text}, reply["choices"][0]["message"]]
    messages.append({"role": "user", "content": [{"type": "text", "text": turn.text}, *files]})
    return {"model": SUPERVISOR, "messages": messages}


def _responses(turn: Turn) -> Json:
    files = [{"type": "input_file", "filename": name, "file_data": data} for name, data in turn.files]
    message = {"role": "user", "content": [{"type": "input_text", "text": turn.text}, *files]}
    previous = turn.earlier[-1][1]["id"] if turn.earlier else None
    return {"model": SUPERVISOR, "input": [message], "previous_response_id": previous}


def _ag_ui(turn: Turn) -> Json:
    files = [
        {"type": "document", "source": {"type": "data", "value": data}, "metadata": {"filename": name}}
        for name, data in turn.files
    ]
    message = {"id": new_id(), "role": "user", "content": [{"type": "text", "text": turn.text}, *files]}
    return {"threadId": turn.thread, "runId": new_id(), "messages": [message]}


def _mcp(turn: Turn) -> Json:
    return _rpc("tools/call", name=SUPERVISOR, arguments={"message": turn.text, "thread_id": turn.thread})


def _a2a(turn: Turn) -> Json:
    parts = [{"text": turn.text}, *({"raw": data, "filename": name} for name, data in turn.files)]
    message = {"messageId": new_id(), "contextId": turn.thread, "role": "ROLE_USER", "parts": parts}
    return _rpc("SendStreamingMessage" if turn.stream else "SendMessage", message=message)


def _rpc(method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(kw_only=True)
class Http(Interface):
    protocol: Protocol
    body: Callable[[Turn], Json]
    stream: bool = False

    async def talk(self, lines: Sequence[str], file: Path | None = None) -> str:
        files = [(file.name, b64encode(file.read_bytes()).decode())] if file else []
        thread, earlier = new_id(), list[tuple[str, Json]]()
        for line in lines:
            earlier.append((line, await self.send(Turn(thread, line, files, earlier, self.stream))))
        return self.answer(earlier[-1][1])

    async def send(self, turn: Turn) -> Json:
        async with self.client.post(self.protocol.path, self.body(turn)) as response:
            return {"events": [one async for one in events(response)]} if self.stream else dict(await response.json())

    def answer(self, reply: Json) -> str:
        read: Any = self.protocol.delta if self.stream else self.protocol.answer
        try:
            return "".join(map(read, reply["events"] if self.stream else [reply])) or str(reply)
        except LookupError:
            return str(reply)

    async def call(self, method: str, path: str, body: Json | None = None) -> Any:
        async with self.client.session.request(method, self.client.server.url + path, json=body) as response:
            if not response.ok:
                raise self.client.failure(f"{path} answered {response.status}: {await response.text()}")
            return await response.json()


@dataclass(kw_only=True)
class Python(Interface):
    runtime: Runtime
    caller: str = "shop"

    def cpu(self) -> float:
        children = os.times()
        return time.process_time() + children.children_user + children.children_system

    async def talk(self, lines: Sequence[str], file: Path | None = None) -> str:
        thread, files = new_id(), [file] if file else []
        for line in lines:
            reply = await self.runtime.ask(SUPERVISOR, line, thread_id=thread, files=files, caller=self.caller)
        return reply.get("output", str(reply))


class Graph(Python):
    async def talk(self, lines: Sequence[str], file: Path | None = None) -> str:
        files = [file] if file else []
        blocks = [
            {"type": "file", "base64": b64encode(one.read_bytes()).decode(), "mime_type": "", "filename": one.name}
            for one in files
        ]
        graph, messages = self.runtime.graph(SUPERVISOR, caller=self.caller), list[Any]()
        for line in lines:
            message = {"role": "user", "content": [{"type": "text", "text": line}, *blocks]}
            messages = (await graph.ainvoke({"messages": [*messages, message]}))["messages"]
        return str(messages[-1].text)


class CommandLine(Interface):
    """A command's time includes its start."""

    def cpu(self) -> float:
        children = os.times()
        return children.children_user + children.children_system

    async def talk(self, lines: Sequence[str], file: Path | None = None) -> str:
        return self.run("chat", typed="\n".join([*([f"/file {file}"] if file else []), *lines]))

    def run(self, *arguments: str, typed: str = "") -> str:
        server, command = self.client.server, [sys.executable, "-m", "teamwright", *arguments]
        done = subprocess.run(command, cwd=server.folder, env=server.env, input=typed, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"`{arguments[0]}` failed:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
        return done.stdout


_BY_PATH = {one.path.removesuffix(f"/{SUPERVISOR}"): one for one in PROTOCOLS}
HTTP: dict[str, Json] = {
    name: {"protocol": _BY_PATH[path], "body": body, "stream": stream}
    for name, path, body, stream in (
        ("API", "/api/agent", _api, False),
        ("API stream", "/api/agent", _api, True),
        ("Chat", "/v1/chat/completions", _chat, False),
        ("Responses", "/v1/responses", _responses, False),
        ("MCP", "/mcp", _mcp, False),
        ("AG-UI", "/ag-ui", _ag_ui, True),
        ("A2A", "/a2a", _a2a, False),
        ("A2A stream", "/a2a", _a2a, True),
    )
}
IN_PROCESS = {"Python": Python, "Graph": Graph}
COMMAND = "Command"
EVERY = (*HTTP, *IN_PROCESS, COMMAND)
