"""Replies, event streams and errors as HTTP responses."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from teamwright.callers import Caller
from teamwright.errors import BudgetReached, RequestError, TeamwrightError
from teamwright.events import Done, Event
from teamwright.runs.end_users import refusal_for
from teamwright.runs.hub import Subscription
from teamwright.runs.replies import error_of
from teamwright.runs.requests import explain
from teamwright.runs.runtime import Runtime
from teamwright.text import DEEPEST_JSON, Json
from teamwright.typed import ErrorInfo

KEEP_ALIVE_SECONDS = 10
# The server copies what it is given to send, and keeps that until the client has read it.
SLICE_BYTES = 65_536
RUN_ERROR_STATUS = {
    "model_error": 502,
    "outcome_unknown": 502,
    "remote_error": 502,
    "limit_reached": 422,
    "budget_reached": 429,
    "guardrail_blocked": 422,
    "rejected": 422,
    "cancelled": 409,
    "config_changed": 409,
    "storage_error": 503,
    "unavailable": 503,
}
HTTP_CODES = {404: "not_found", 405: "method_not_allowed", 413: "too_large"}


class Documented(BaseModel, defer_build=True):
    """Describes a reply, and is built only for the OpenAPI document.

    A request's model cannot wait like this: FastAPI hides one of Pydantic's warnings only while it adds the route.
    """


class ErrorReply(Documented):
    error: ErrorInfo


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(body), status, headers, "application/json")


def status_of(reply: Json) -> int:
    if error := reply.get("error"):
        return RUN_ERROR_STATUS.get(error["code"], 500)
    return 200 if reply["run"]["status"] == "completed" else 202


def retry_headers(error: RequestError) -> dict[str, str]:
    headers = {"Retry-After": str(error.retry_after)} if error.retry_after else {}
    if isinstance(error, BudgetReached):
        # OpenAI's SDKs would otherwise try again after any 429.
        headers["x-should-retry"] = "false"
    return headers


def headers_of(runtime: Runtime, reply: Json) -> dict[str, str]:
    """A run that has met the budget on its way is answered as a request that is refused for it."""
    budget = runtime.team.budget
    reached = "error" in reply and reply["error"]["code"] == BudgetReached.code
    return retry_headers(budget.refusal()) if budget and reached else {}


def refusal(error: RequestError, caller: Caller | None = None) -> Response:
    headers = retry_headers(error)
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    return json_response(refusal_for(error, caller), error.status, headers)


async def batches(runtime: Runtime, subscription: Subscription) -> AsyncIterator[Sequence[Event]]:
    """A run's events. If this server cannot follow the run to its end, a last `done` says why, beside the run."""
    try:
        async for batch in subscription.batches():
            yield batch
    except RequestError as error:
        reply = await _broken_off(runtime, subscription, error)
        yield [Done(agent=reply["run"].get("agent", ""), result=reply)]


async def outcome(runtime: Runtime, subscription: Subscription) -> Json:
    try:
        return dict(await runtime.settled(subscription))
    except RequestError as error:
        return await _broken_off(runtime, subscription, error)


async def _broken_off(runtime: Runtime, subscription: Subscription, error: RequestError) -> Json:
    reply: Json = {"run": {"id": subscription.run_id}}
    with suppress(RequestError):
        reply = dict(await runtime.get(subscription.run_id, caller=subscription.reader))
    return {**refusal_for(error, subscription.reader), **reply}


def sse(data: Any, event_id: int | None = None) -> bytes:
    return (b"id: %d\n" % event_id if event_id else b"") + b"data: " + to_json(data) + b"\n\n"


def sse_response(steps: AsyncIterator[Iterable[bytes]]) -> Response:
    """Each step is what is ready to send. An empty one is a chance to keep proxies from closing an idle stream."""

    async def kept_alive() -> AsyncIterator[bytes]:
        sent = time.monotonic()
        async for pieces in steps:
            for chunk in _chunks(pieces):
                if chunk or time.monotonic() > sent + KEEP_ALIVE_SECONDS:
                    yield chunk or b": ping\n\n"
                    sent = time.monotonic()

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(kept_alive(), media_type="text/event-stream", headers=headers)


def event_stream(runtime: Runtime, subscription: Subscription) -> Response:
    return sse_response(
        (sse(event.public(), event.seq) for event in batch) async for batch in batches(runtime, subscription)
    )


def event_list(events: Sequence[Event]) -> Response:
    """A JSON array, encoded only as fast as the client reads it."""

    def pieces() -> Iterator[bytes]:
        yield b"["
        for place, event in enumerate(events):
            yield b"," if place else b""
            yield to_json(event.public())
        yield b"]"

    async def chunks() -> AsyncIterator[bytes]:
        for chunk in _chunks(pieces()):
            yield chunk

    return StreamingResponse(chunks(), media_type="application/json")


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joins small pieces and cuts large ones. It takes no further piece while one waits for the client."""
    waiting = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), SLICE_BYTES):
            waiting += piece[start : start + SLICE_BYTES]
            if len(waiting) >= SLICE_BYTES:
                yield bytes(waiting)
                waiting.clear()
    yield bytes(waiting)


def explained(request: Request, error: RequestValidationError) -> RequestError:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return RequestError(f"The body is not JSON: {first['ctx']['error']} at character {first['loc'][1]}.")
    if isinstance(error.body, bytes):
        return RequestError("Send the body as JSON, with the header Content-Type: application/json.")
    return RequestError(explain(error.errors(), "approval_id" in request.path_params))


def give_errors_one_shape(app: FastAPI) -> None:
    @app.exception_handler(RequestError)
    async def refused(request: Request, error: RequestError) -> Response:
        return refusal(error, getattr(request.state, "caller", None))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return refusal(explained(request, error))

    @app.exception_handler(HTTPException)
    async def from_framework(request: Request, error: HTTPException) -> Response:
        if error.status_code == 400 and error.__cause__:
            return refusal(RequestError(f"The body must be JSON in UTF-8, nested at most {DEEPEST_JSON} levels deep."))
        body = error_of(TeamwrightError(str(error.detail), HTTP_CODES.get(error.status_code, "bad_request")))
        return json_response(body, error.status_code, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return json_response(error_of(TeamwrightError("The server failed. Its log has the details.")), 500)
