"""Routes for a caller's conversations."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from teamwright.api.responses import Documented, json_response
from teamwright.api.runs import Before, Limit
from teamwright.events import RunStatus
from teamwright.runs.runtime import Runtime
from teamwright.typed import RunReply

RunInThread = Annotated[
    str | None, Query(pattern="^[0-9a-f]{1,64}$", description="A run in the thread. It says whose thread is meant.")
]
Words = Annotated[str, Query(max_length=200, description="Words that must each be in one of the thread's messages.")]


class Thread(Documented):
    id: str
    agent: str
    identifier: str | None
    title: str
    turns: int
    status: RunStatus
    created_at: str
    updated_at: str


class ThreadPage(Documented):
    threads: list[Thread]
    next: str | None


class ThreadWithRuns(Thread):
    runs: list[RunReply]
    next: str | None


def thread_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/api/threads", tags=["threads"])

    @router.get("", response_model=ThreadPage)
    async def list_threads(request: Request, limit: Limit = 50, before: Before = None, q: Words = "") -> Response:
        """Most recently used first."""
        threads = await runtime.threads(limit + 1, before, caller=request.state.caller, words=q)
        cursor = threads[limit - 1].last_run if threads[limit:] else None
        return json_response({"threads": [thread.public() for thread in threads[:limit]], "next": cursor})

    @router.get("/{thread_id}", response_model=ThreadWithRuns)
    async def get_thread(
        request: Request, thread_id: str, limit: Limit = 100, before: Before = None, run_id: RunInThread = None
    ) -> Response:
        """The thread with its latest runs, oldest first. `next` leads to earlier ones."""
        thread, runs = await runtime.thread(thread_id, limit + 1, before, caller=request.state.caller, run_id=run_id)
        cursor = runs[limit - 1]["run"]["id"] if runs[limit:] else None
        return json_response({**thread.public(), "runs": runs[:limit][::-1], "next": cursor})

    @router.delete("/{thread_id}", status_code=204)
    async def delete_thread(request: Request, thread_id: str) -> None:
        """Removes the thread with its runs, events and artifacts. A run that is under way is cancelled."""
        await runtime.delete_thread(thread_id, caller=request.state.caller)

    return router
