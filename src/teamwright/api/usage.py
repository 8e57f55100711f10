"""Routes for usage, feedback and erasure."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from teamwright.api.responses import Documented, json_response
from teamwright.api.runs import Before, Limit
from teamwright.runs.requests import Rate
from teamwright.runs.runtime import Runtime
from teamwright.typed import Erased, Feedback, Rating, UsageFigure, UsageGroup, UsageRow


class UsagePage(Documented):
    usage: list[UsageRow]
    next: str | None


class FeedbackPage(Documented):
    feedback: list[Feedback]
    next: str | None


class Narrowing(BaseModel):
    # A misspelt name must not erase the whole caller.
    model_config = ConfigDict(extra="forbid")

    identifier: str | None = Field(None, description="Erase only what the caller asked with this `identifier`.")
    user_id: str | None = Field(None, description="Erase only what the caller asked with this `user.id`.")


def usage_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/usage", response_model=UsagePage, tags=["usage"])
    async def get_usage(
        request: Request,
        by: UsageGroup = "caller",
        since: Annotated[str | None, Query(description="The first day, in UTC, such as 2027-01-31.")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 500,
        after: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
        top: Annotated[UsageFigure | None, Query(description="One page, of the rows with the most of this.")] = None,
    ) -> Response:
        """What was spent: all of it for an admin, and for a key holder its own and that of its tokens' users."""
        rows = await runtime.usage(by, since, limit + 1, after, caller=request.state.caller, top=top)
        return json_response({"usage": rows[:limit], "next": rows[limit - 1][by] if rows[limit:] and not top else None})

    @router.post("/runs/{run_id}/feedback", response_model=Feedback, tags=["runs"])
    async def rate_run(request: Request, run_id: str, said: Rate) -> Response:
        """Rates a run of your own. It replaces any earlier rating and comment."""
        return json_response(await runtime.rate(run_id, said.rating, said.comment, caller=request.state.caller))

    @router.get("/feedback", response_model=FeedbackPage, tags=["usage"])
    async def list_feedback(
        request: Request, rating: Rating | None = None, limit: Limit = 50, before: Before = None
    ) -> Response:
        """That of the newest run first: all of it for an admin, and for a key holder its own."""
        rows = await runtime.feedback(rating, limit + 1, before, caller=request.state.caller)
        return json_response({"feedback": rows[:limit], "next": rows[limit - 1]["run_id"] if rows[limit:] else None})

    @router.delete("/callers/{caller:path}", response_model=Erased, tags=["callers"])
    async def erase_caller(request: Request, caller: str, only: Annotated[Narrowing, Query()]) -> Response:
        """Erases a caller's data. It is for an admin, or the key that made that user's token."""
        erased = await runtime.erase(caller, only.identifier, only.user_id, caller=request.state.caller)
        return json_response(erased)

    return router
