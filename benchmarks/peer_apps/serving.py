"""The FastAPI app and the OpenAI client that every peer gets."""

import json
import os
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

import openai
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response, StreamingResponse
from pydantic import BaseModel

USES_RESPONSES = os.environ["BENCHMARK_API"] == "responses"
DATABASE = os.environ["BENCHMARK_DATABASE"]


class Peer(Protocol):
    async def answer(self, message: str, thread: str) -> str: ...

    def stream(self, message: str, thread: str) -> AsyncIterator[str]: ...


class Question(BaseModel):
    agent_name: str
    message: str
    thread_id: str | None = None
    stream: bool = False


def make_app(build: Callable[[openai.AsyncOpenAI], AbstractAsyncContextManager[Peer]]) -> FastAPI:
    """Serves the part of Teamwright's API that the benchmark uses."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # The aiohttp transport costs less CPU than the SDK's default one.
        async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client, build(client) as peer:
            app.state.peer = peer
            yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/api/health")
    async def health() -> Response:
        return Response()

    @app.post("/api/agent")
    async def ask(question: Question) -> Response:
        peer: Peer = app.state.peer
        thread = question.thread_id or uuid.uuid4().hex
        if question.stream:
            events = _events(peer.stream(question.message, thread), thread)
            return StreamingResponse(events, media_type="text/event-stream")
        return JSONResponse(_reply(await peer.answer(question.message, thread), thread))

    return app


def _reply(output: str, thread: str) -> dict[str, object]:
    return {"output": output, "run": {"thread_id": thread}}


async def _events(deltas: AsyncIterator[str], thread: str) -> AsyncIterator[str]:
    parts = []
    async for delta in deltas:
        parts.append(delta)
        yield f"data: {json.dumps({'type': 'text', 'delta': delta})}\n\n"
    yield f"data: {json.dumps({'type': 'done', 'result': _reply(''.join(parts), thread)})}\n\n"
