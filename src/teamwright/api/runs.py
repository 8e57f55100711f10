"""Routes that start, show, decide and cancel runs."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.routing import APIRoute

from teamwright.api import forms
from teamwright.api.responses import Documented, event_list, event_stream, headers_of, json_response, outcome, status_of
from teamwright.context import Artifact, File
from teamwright.events import RunStatus
from teamwright.runs.requests import THREAD_ID, Ask, Decide
from teamwright.runs.runtime import Runtime
from teamwright.typed import RunReply

Limit = Annotated[int, Query(ge=1, le=200)]
Before = Annotated[str | None, Query(pattern="^[0-9a-f]{1,64}$", description="The `next` of the page before.")]
IdempotencyKey = Annotated[str | None, Header(max_length=255, description="A retry with this key gets the same run.")]

STREAM: dict[str, Any] = {"content": {"text/event-stream": {}}}
# Browsers run no script in these.
SHOWN_INLINE = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
KEPT_TYPES = (*SHOWN_INLINE, "application/pdf", "application/vnd.openxml", "text/plain", "text/csv", "text/markdown")
ANY_TYPE = "application/octet-stream"


class RunPage(Documented):
    runs: list[RunReply]
    next: str | None


def run_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["runs"])
    router.route_class = forms.FormRoute

    @router.post(
        "/agent",
        openapi_extra=forms.DOCUMENTED,
        response_model=RunReply,
        responses={200: STREAM, 202: {"model": RunReply}},
    )
    async def ask_agent(request: Request, ask: Ask, idempotency_key: IdempotencyKey = None) -> Response:
        """Answers a message: 200 once completed, 202 if the run waits for a person. With `stream`, its events."""
        subscription = await runtime.submit(ask, request.state.caller, idempotency_key)
        if ask.stream:
            return event_stream(runtime, subscription)
        reply = await outcome(runtime, subscription)
        return json_response(reply, status_of(reply), headers_of(runtime, reply))

    @router.post("/runs", openapi_extra=forms.DOCUMENTED, status_code=202, response_model=RunReply)
    async def start_run(request: Request, ask: Ask, idempotency_key: IdempotencyKey = None) -> Response:
        """Starts a run in the background."""
        subscription = await runtime.submit(ask, request.state.caller, idempotency_key)
        return json_response(await runtime.get(subscription.run_id, caller=request.state.caller), 202)

    router.route_class = APIRoute

    @router.get("/runs", response_model=RunPage)
    async def list_runs(
        request: Request,
        status: RunStatus | None = None,
        thread_id: Annotated[str | None, Query(pattern=THREAD_ID)] = None,
        limit: Limit = 50,
        before: Before = None,
        of: Annotated[str | None, Query(pattern=r"^[^\x00]+$", description="For an admin: a caller, or `*`.")] = None,
    ) -> Response:
        """The caller's runs, newest first."""
        listing = partial(runtime.runs_of, None if of == "*" else of) if of else runtime.runs
        runs = await listing(limit + 1, before, caller=request.state.caller, status=status, thread_id=thread_id)
        return json_response({"runs": runs[:limit], "next": runs[limit - 1]["run"]["id"] if runs[limit:] else None})

    @router.get("/runs/{run_id}", response_model=RunReply)
    async def get_run(request: Request, run_id: str) -> Response:
        return json_response(await runtime.get(run_id, caller=request.state.caller))

    @router.get("/runs/{run_id}/events", response_model=list[dict[str, Any]], responses={200: STREAM})
    async def get_events(
        request: Request,
        run_id: str,
        after: Annotated[int, Query(ge=0)] = 0,
        last_event_id: Annotated[int | None, Header(ge=0)] = None,
        written: Annotated[bool, Query(description="Stream replies that are under way from their start.")] = False,
    ) -> Response:
        """The events past `after` as a list or, with `Accept: text/event-stream`, as they happen."""
        caller, after = request.state.caller, last_event_id or after
        if "text/event-stream" not in request.headers.get("accept", ""):
            return event_list(await runtime.journal(run_id, after, caller=caller))
        return event_stream(runtime, await runtime.subscribe(run_id, after, caller=caller, written=written))

    @router.post("/runs/{run_id}/approvals/{approval_id}", status_code=202, response_model=RunReply)
    async def decide(request: Request, run_id: str, approval_id: str, choice: Decide) -> Response:
        """Approves, edits or rejects one call. The run goes on in the background."""
        reply = await runtime.decide(run_id, approval_id, caller=request.state.caller, **dict(choice))
        return json_response(reply, 202)

    @router.post("/runs/{run_id}/cancel", status_code=202, response_model=RunReply)
    async def cancel(request: Request, run_id: str) -> Response:
        return json_response(await runtime.cancel(run_id, caller=request.state.caller), 202)

    @router.get("/runs/{run_id}/artifacts/{name}", response_class=Response, responses={200: {"content": {"*/*": {}}}})
    async def get_artifact(request: Request, run_id: str, name: str) -> Response:
        """A file that a tool made."""
        return _download(await runtime.artifact(run_id, name, caller=request.state.caller))

    @router.get("/runs/{run_id}/files/{number}", response_class=Response, responses={200: {"content": {"*/*": {}}}})
    async def get_file(request: Request, run_id: str, number: int) -> Response:
        """A file or an image that the user attached."""
        file = await runtime.file(run_id, number, caller=request.state.caller)
        # A stranger's script must not be one that a page of this site can load.
        return _download(file if file.media_type.startswith(KEPT_TYPES) else replace(file, media_type=ANY_TYPE))

    return router


def _download(file: Artifact | File) -> Response:
    disposition = "inline" if file.media_type in SHOWN_INLINE else "attachment"
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-cache",
    }
    return Response(file.data, media_type=file.media_type, headers=headers)
