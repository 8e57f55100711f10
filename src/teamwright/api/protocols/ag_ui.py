"""The team for AG-UI front ends: reads a `RunAgentInput`, and starts or resumes a run."""

import re
from collections.abc import AsyncIterator, Container, Iterable
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError
from pydantic.alias_generators import to_camel

from teamwright.api.protocols.ag_ui_events import Translation, run_error
from teamwright.api.protocols.wording import Narration, base_url
from teamwright.api.responses import batches, sse, sse_response
from teamwright.api.runs import STREAM, IdempotencyKey
from teamwright.callers import Caller
from teamwright.config.config import Config
from teamwright.errors import Conflict, NotFound, RequestError, Unavailable
from teamwright.events import PAUSED, Approval, Decision, Done, Event, Question, Status, UserAnswer
from teamwright.runs.conversation import ClientMessage, checked_ask, read_conversation
from teamwright.runs.hub import Subscription
from teamwright.runs.replies import error_of
from teamwright.runs.requests import THREAD_ID, AskWithHistory, Decide, explain, top_agents
from teamwright.runs.runtime import Runtime
from teamwright.store.records import digest
from teamwright.text import Json, clean
from teamwright.typed import RunInfo

PROTOCOL_VERSION = "1.0"
# The rest of a client's messages show how an earlier run worked, which is no part of a conversation.
CONVERSING = ("user", "assistant", "system", "developer")

Id = Annotated[str, AfterValidator(clean)]


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Context(Camel):
    description: str
    value: str


class Verdict(Camel):
    # An edit under a misspelt key must not pass as a plain approval.
    model_config = ConfigDict(extra="forbid")

    approved: StrictBool
    edited_args: Json | None = None
    reason: str | None = None


class ResumeEntry(Camel):
    interrupt_id: Id
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunAgentInput(Camel):
    """`tools` and `state` are ignored."""

    thread_id: Id
    run_id: Id
    messages: list[Json]
    context: list[Context] | None = None
    forwarded_props: Any = Field(default=None, description="May hold `agent`, `identifier` and `user`.")
    resume: list[ResumeEntry] | None = None

    @property
    def thread(self) -> str:
        if not self.thread_id:
            raise RequestError("threadId: it is empty.")
        return self.thread_id if re.fullmatch(THREAD_ID, self.thread_id) else digest("ag-ui", self.thread_id)


def _top_agent(config: Config) -> str:
    return next((name for name in (*top_agents(config), *config.nodes) if name in config.public), "")


def _ask(runtime: Runtime, given: RunAgentInput, agent: str | None, caller: Caller) -> AskWithHistory:
    config = runtime.team.blueprint.config.seen_by(caller)
    props = given.forwarded_props if isinstance(given.forwarded_props, dict) else {}
    told: list[Json] = [{"role": "system", "content": f"{c.description}: {c.value}"} for c in given.context or ()]
    told += [{"role": m["role"], "content": m.get("content")} for m in given.messages if m.get("role") in CONVERSING]
    try:
        messages = [ClientMessage.model_validate(message) for message in told]
    except ValidationError as error:
        raise RequestError(f"messages: {explain(error.errors())}") from None
    return checked_ask(
        agent_name=agent or props.get("agent") or props.get("agent_name") or _top_agent(config),
        identifier=props.get("identifier"),
        user=props["user"] if isinstance(props.get("user"), dict) else None,
        thread_id=given.thread,
        stream=True,
        **read_conversation(messages, runtime.team.history_size),
    )


def _choice(entry: ResumeEntry) -> Decide:
    if entry.status == "cancelled":
        return Decide(decision="reject")
    try:
        said = Verdict.model_validate({"approved": entry.payload} if isinstance(entry.payload, bool) else entry.payload)
        if said.approved and said.edited_args is not None:
            return Decide(decision="edit", arguments=said.edited_args, reason=said.reason)
        return Decide(decision="approve" if said.approved else "reject", reason=said.reason)
    except ValidationError as error:
        raise RequestError(f"A payload must fit its interrupt's responseSchema. {explain(error.errors())}") from None


def _answer(payload: Any) -> Json:
    if isinstance(payload, dict):
        return {"message": payload.get("message"), "files": payload.get("files")}
    return {"message": payload}


def _seen(events: list[Event], answered: Container[str]) -> int:
    """The `seq` of the last pause at which these interrupts were open."""
    seen, still_open = 0, False
    for event in events:
        count = event.seq or 0
        match event:
            case Decision(approval_id=name) | UserAnswer(question_id=name) if name in answered:
                still_open = False
            case Approval(id=name) | Question(id=name) if name in answered:
                seen, still_open = count, True
            case Status(reason="paused") | Done(result={"run": {"status": "awaiting_approval" | "awaiting_input"}}):
                seen = count if still_open else seen
    return seen


async def _interrupted(runtime: Runtime, thread_id: str, interrupts: Container[str], caller: str) -> RunInfo | None:
    """The run in which one of them is open. It need not be the latest, if it has waited for staff before."""
    for status in ("awaiting_approval", "awaiting_input"):
        for reply in await runtime.runs(caller=caller, thread_id=thread_id, status=status):
            run = reply["run"]
            if any(one and one["id"] in interrupts for one in (*run["approvals"], run["question"])):
                return run
    return None


async def _resume(runtime: Runtime, given: RunAgentInput, caller: str) -> tuple[Subscription, bool]:
    """The rest of the run, and whether this request set it going."""
    if not (latest := await runtime.runs(1, caller=caller, thread_id=given.thread)):
        raise NotFound("This thread has no run to resume.")
    entries = {entry.interrupt_id: entry for entry in given.resume or ()}
    run = await _interrupted(runtime, given.thread, entries, caller) or latest[0]["run"]
    if len(entries) < len(given.resume or ()):
        raise RequestError("resume: an interrupt is answered twice.")
    events = await runtime.journal(run["id"], caller=caller)
    subscription = await runtime.subscribe(run["id"], _seen(events, entries), caller=caller)
    asked = next(iter(entries.values()))
    if not any(isinstance(event, Question) and entries.keys() == {event.id} for event in events):
        await runtime.decide_all(run["id"], {name: _choice(entry) for name, entry in entries.items()}, caller=caller)
    elif asked.status == "cancelled":
        if any(isinstance(event, UserAnswer) and event.question_id == asked.interrupt_id for event in events):
            raise Conflict("This question has been answered, so it can no longer be cancelled.", "already_answered")
        await runtime.cancel(run["id"], caller=caller)
    else:
        about = {"agent_name": run["agent_name"], "thread_id": given.thread, "question_id": asked.interrupt_id}
        ask = checked_ask(**about, **_answer(asked.payload), stream=True)
        # With this key, the same answer again is a retry.
        key = digest(asked.interrupt_id, ask.message, *(file.model_dump() for file in ask.files))
        await runtime.submit(ask, caller, key)
    return subscription, run["status"] in PAUSED


async def _translated(
    runtime: Runtime, subscription: Subscription, translation: Translation, opening: Json
) -> AsyncIterator[Iterable[bytes]]:
    yield [sse(opening)]
    async for batch in batches(runtime, subscription):
        yield map(sse, translation.of(batch))


def ag_ui_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter()

    @router.post("/ag-ui/{agent}", response_class=Response, responses={200: STREAM})
    @router.post("/ag-ui", response_class=Response, responses={200: STREAM})
    async def run_for_ag_ui(
        request: Request, given: RunAgentInput, agent: str | None = None, idempotency_key: IdempotencyKey = None
    ) -> Response:
        """Starts or resumes a run, and sends it as AG-UI events. Without `agent`, the top agent answers."""
        caller, ids = request.state.caller, {"threadId": given.thread_id, "runId": given.run_id}
        opening = {"type": "RUN_STARTED", **ids, "protocolVersion": PROTOCOL_VERSION}
        try:
            if given.resume:
                subscription, live = await _resume(runtime, given, caller)
            else:
                subscription = await runtime.submit(_ask(runtime, given, agent, caller), caller, idempotency_key)
                live = not subscription.stale
        except RequestError as error:
            # The protocol wants a broken rule of interrupts reported inside a run.
            if not isinstance(error, Conflict) and (not given.resume or isinstance(error, Unavailable)):
                raise
            return Response(sse(opening) + sse(run_error(error_of(error))), media_type="text/event-stream")
        earlier = await runtime.journal(subscription.run_id, caller=caller) if subscription.after else []
        narration = Narration(runtime.team.blueprint.config, subscription.run_id, base_url(request), live)
        seen = [event for event in earlier if (event.seq or 0) <= subscription.after]
        translation = Translation(ids, given.messages, narration, seen)
        return sse_response(_translated(runtime, subscription, translation, opening))

    return router
