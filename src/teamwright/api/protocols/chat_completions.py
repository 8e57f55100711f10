"""The team as OpenAI's Chat Completions API: each public agent is a model."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from teamwright.api.protocols.openai_shared import (
    OpenAIRequest,
    OpenAIRoute,
    Told,
    citations,
    failure,
    submit,
    take_marks,
    tell,
    whole,
)
from teamwright.api.protocols.wording import base_url
from teamwright.api.responses import json_response, sse, sse_response
from teamwright.api.runs import STREAM, IdempotencyKey
from teamwright.errors import NotFound, RequestError, nearest
from teamwright.runs.conversation import ClientMessage, checked_ask, read_conversation
from teamwright.runs.runtime import Runtime
from teamwright.text import Json


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(OpenAIRequest):
    """Other fields are ignored: each agent's model is set up in openai_config.json."""

    messages: list[ClientMessage]
    stream_options: StreamOptions | None = None
    n: int | None = None


def _usage(reply: Json) -> Json | None:
    prompt, completion = reply["run"]["usage"]["input_tokens"], reply["run"]["usage"]["output_tokens"]
    if prompt is None or completion is None:
        return None
    counts: Json = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    cached = reply["run"]["usage"].get("cached_tokens")
    return counts | {"prompt_tokens_details": {"cached_tokens": cached}} if cached else counts


def _annotations(reply: Json, length: int) -> Json:
    cited = [{"type": "url_citation", "url_citation": one} for one in citations(reply, length)]
    return {"annotations": cited} if cited else {}


def _completion(head: Json, text: str, reply: Json) -> Json:
    message = {"role": "assistant", "content": text, **_annotations(reply, len(text))}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return {**head, "object": "chat.completion", "choices": choices, "usage": _usage(reply), "run": reply["run"]}


async def _chunks(told: Told, head: Json, with_usage: bool) -> AsyncIterator[list[bytes]]:
    head = {**head, "object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None, **more: Any) -> bytes:
        return sse({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})

    yield [chunk({"role": "assistant", "content": ""})]
    length = 0
    async for pieces, reply in told:
        length += sum(map(len, pieces))
        lines = [chunk({"content": piece}) for piece in pieces]
        if reply and "error" in reply:
            lines.append(sse(failure(reply)))
        elif reply:
            lines.append(chunk(_annotations(reply, length), "stop", run=reply["run"]))
            lines += [sse({**head, "choices": [], "usage": _usage(reply)})] if with_usage else []
        yield [*lines, b"data: [DONE]\n\n"] if reply else lines


def chat_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/v1", route_class=OpenAIRoute)
    started = int(time.time())

    def models(request: Request) -> dict[str, Json]:
        config = runtime.team.blueprint.config.seen_by(request.state.caller)
        shared = {"object": "model", "created": started}
        return {
            name: {"id": name, **shared, "owned_by": "teamwright"} for name in config.nodes if name in config.public
        }

    @router.get("/models", response_model=dict[str, Any])
    async def list_models(request: Request) -> Response:
        """The public agents, for OpenAI clients."""
        return json_response({"object": "list", "data": list(models(request).values())})

    @router.get("/models/{agent}", response_model=dict[str, Any])
    async def get_model(request: Request, agent: str) -> Response:
        if agent not in (known := models(request)):
            raise NotFound(f"There is no public agent {agent[:200]!r}. {nearest(agent, known)}", "unknown_agent")
        return json_response(known[agent])

    @router.post("/chat/completions", response_model=dict[str, Any], responses={200: STREAM})
    async def complete_chat(request: Request, chat: ChatRequest, idempotency_key: IdempotencyKey = None) -> Response:
        """Answers the last of `messages`, for OpenAI clients."""
        if chat.n not in (None, 1):
            raise RequestError("n: a request is one run, with one answer. Leave it out, or send 1.")
        asking_thread, question_id = take_marks(chat.messages)
        said = read_conversation(chat.messages, runtime.team.history_size)
        ask = checked_ask(**chat.ask_fields(asking_thread, idempotency_key), question_id=question_id, **said)
        subscription = await submit(runtime, request, ask, idempotency_key)
        head = {"id": f"chatcmpl-{subscription.run_id}", "created": int(time.time()), "model": chat.model}
        told = tell(runtime, subscription, base_url(request))
        if not chat.stream:
            return await whole(runtime, request, told, partial(_completion, head))
        return sse_response(_chunks(told, head, bool(chat.stream_options and chat.stream_options.include_usage)))

    return router
