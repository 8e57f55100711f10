"""What OpenAI's two APIs have in common: who asks, how a run is started and told, and the shape of errors."""

import re
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Annotated, Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from teamwright.api.protocols.repeats import RETRY_COUNT, refuse_chores, sdk_try
from teamwright.api.protocols.wording import Narration, console_url
from teamwright.api.responses import batches, explained, headers_of, json_response, retry_headers, status_of
from teamwright.errors import RequestError
from teamwright.events import Done
from teamwright.runs.conversation import ClientMessage, Part
from teamwright.runs.end_users import refusal_for
from teamwright.runs.hub import Subscription
from teamwright.runs.requests import Ask
from teamwright.runs.runtime import Runtime
from teamwright.store.records import digest, new_id
from teamwright.text import Json

Told = AsyncIterator[tuple[list[str], Json | None]]
"""Pieces of text, the last of them with the run's reply."""
# Two conversations may be alike word for word, so a question says whose it is, in a line that Markdown hides.
MARK = "\n\n[//]: # (question {thread_id} {question[id]})"
MARKED = re.compile(r"\[//\]: # \(question ([0-9a-f]{32}) ([0-9a-f]{20})\)")


class OpenAIRequest(BaseModel):
    model: Annotated[str, Field(max_length=200, description="An agent's id.")]
    stream: bool | None = None
    user: Any = Field(default=None, description="If it is text, the run's `identifier`. If an object, its `user`.")
    safety_identifier: str | None = Field(default=None, description="The run's `identifier`, unless `user` is text.")

    def ask_fields(self, thread_id: str | None, idempotency_key: str | None) -> Json:
        return {
            "agent_name": self.model,
            "identifier": self.user if isinstance(self.user, str) else self.safety_identifier,
            "user": self.user if isinstance(self.user, dict) else None,
            # The client says which conversation it is, so an identifier must not pick one. A retry must ask the same.
            "thread_id": thread_id or (digest("chat", idempotency_key) if idempotency_key else new_id()),
            "stream": bool(self.stream),
        }


class OpenAIRoute(APIRoute):
    """Refuses as the rest of the app does, but with OpenAI's fields and its status for a bad request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def reshaping(request: Request) -> Response:
            try:
                return await handle(request)
            except (RequestError, RequestValidationError) as raised:
                error = raised if isinstance(raised, RequestError) else explained(request, raised)
            status = 400 if error.status == 422 else error.status
            said = refusal_for(error, request.state.caller)["error"]
            return json_response(_error(said, status), status, retry_headers(error))

        return reshaping


def _error(error: Json, status: int) -> Json:
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {**error, "type": kind, "param": None}}


def failure(reply: Json) -> Json:
    return {**_error(reply["error"], status_of(reply)), "run": reply["run"]}


def citations(reply: Json, length: int) -> list[Json]:
    """OpenAI's citations take only web pages. Which words each supports is not known, so each spans the whole text."""
    titles = {source["url"]: source["title"] for source in reply["run"].get("sources", ()) if "url" in source}
    return [{"url": url, "title": title, "start_index": 0, "end_index": length} for url, title in titles.items()]


def take_marks(messages: list[ClientMessage]) -> tuple[str | None, str | None]:
    """Removes the marks, which no model should see. Returns the thread and the question that the last reply names."""
    found: list[tuple[str, str]] = []
    for message in messages:
        if message.role == "assistant":
            parts = message.content if isinstance(message.content, list) else [Part(text=message.content)]
            found = [mark for part in parts for mark in MARKED.findall(part.text or "")]
            if found:
                # An empty turn would be dropped, and the answer would run on from the message before it.
                message.content = MARKED.sub("", "\n".join(part.text or "" for part in parts)).strip() or "?"
    if found and messages[-1].role == "assistant":
        raise RequestError("messages: the last one is a question, and the user's answer must follow it.")
    return found[-1] if found else (None, None)


async def submit(runtime: Runtime, request: Request, ask: Ask, idempotency_key: str | None) -> Subscription:
    refuse_chores(ask.message)
    caller = request.state.caller
    tried = None if idempotency_key else sdk_try(request.headers, await request.json(), caller)
    return await runtime.submit(ask, caller, idempotency_key, tried)


def closing(narration: Narration, reply: Json) -> list[str]:
    mark = [MARK.format_map(reply["run"])] if reply["run"].get("question") else []
    return narration.finish(reply) + mark


async def tell(runtime: Runtime, subscription: Subscription, base: str) -> Told:
    # A retried request joins its run late, and has the store to catch up with.
    narration = Narration(runtime.team.blueprint.config, subscription.run_id, base, live=not subscription.stale)
    async for batch in batches(runtime, subscription):
        pieces = [piece for event in batch for piece in narration.feed(event)]
        reply = done.result if batch and isinstance(done := batch[-1], Done) else None
        if reply and "error" not in reply:
            pieces += closing(narration, reply)
            if narration.garbled:
                message = f"The text sent so far was replaced. The run has the right one: {console_url(base, reply)}"
                reply = {"error": {"code": "answer_replaced", "message": message}, "run": reply["run"]}
        yield pieces, reply


async def whole(runtime: Runtime, request: Request, told: Told, body: Callable[[str, Json], Json]) -> Response:
    """`body` is given the text and the reply of a run that has not failed."""
    steps = [step async for step in told]
    reply = steps[-1][1]
    assert reply
    if "error" not in reply:
        return json_response(body("".join(piece for pieces, _ in steps for piece in pieces), reply))
    # The SDKs repeat a request after 409 and 5xx. That helps only if the run is not over, and the retry joins it.
    status = status_of(reply)
    retry_joins = request.headers.get("idempotency-key") or RETRY_COUNT in request.headers
    retry = "true" if retry_joins and status == 503 else "false"
    headers = {"x-should-retry": retry, **headers_of(runtime, reply)}
    # The Vercel AI SDK goes by the status alone, and would run the tools again.
    goes_by_status = "ai-sdk/" in request.headers.get("user-agent", "") and retry == "false"
    return json_response(failure(reply), 424 if goes_by_status and status != 422 else status, headers)
