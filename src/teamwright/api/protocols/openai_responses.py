"""The team as OpenAI's Responses API, in which the server holds the conversation."""

import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from teamwright.api.protocols.openai_shared import OpenAIRequest, OpenAIRoute, closing, submit, take_marks, tell, whole
from teamwright.api.protocols.response_objects import Place, Responder, unknown
from teamwright.api.protocols.wording import Narration, base_url
from teamwright.api.responses import json_response, sse_response
from teamwright.api.runs import STREAM, IdempotencyKey
from teamwright.errors import Conflict, Forbidden, NotFound, RequestError
from teamwright.events import SETTLED, Done, Event, Question, UserAnswer
from teamwright.runs.conversation import (
    INSTRUCTING,
    ClientCall,
    ClientMessage,
    Function,
    Part,
    instructing,
    read_conversation,
)
from teamwright.runs.requests import MOST_CLIENT_TURNS, AskInChain, checked
from teamwright.runs.runtime import Runtime
from teamwright.text import Json, seconds_of


class Item(BaseModel):
    type: str | None = None
    id: str = ""
    role: str | None = None
    content: str | list[Part] | None = None
    name: str = ""
    arguments: Any = ""
    output: Any = None

    @property
    def is_reference(self) -> bool:
        return self.type == "item_reference" or not (self.type or self.role)


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class ResponseRequest(OpenAIRequest):
    """Other fields are ignored: each agent's model is set up in openai_config.json."""

    input: Annotated[list[Item], BeforeValidator(_as_items, json_schema_input_type=str | list[Item])]
    instructions: str | None = Field(default=None, description="They hold for this response only.")
    previous_response_id: str | None = None
    background: bool | None = Field(default=None, description="Reply at once, with the response still in progress.")
    metadata: dict[str, str] | None = None
    conversation: Any = Field(default=None, description="Refused.")


async def _stored(runtime: Runtime, caller: str, prefix: str, name: str) -> tuple[list[Event], Json]:
    """The events of one of the caller's own responses, and the reply with which it ended or now stands."""
    run_id, after = Place.parse(prefix, name)
    try:
        await runtime.reach.to_own(run_id, caller, "read")
        events = await runtime.journal(run_id, caller=caller)
    except (NotFound, Forbidden):
        raise unknown(name) from None
    answers = [event for event in events if isinstance(event, UserAnswer) and (event.seq or 0) > after]
    if after and not (answers and answers.pop(0).seq == after + 1):
        raise unknown(name)
    done = events[-1]
    reply: Json = done.result if isinstance(done, Done) else dict(await runtime.get(run_id, caller=caller))
    if not answers:
        return [event for event in events if (event.seq or 0) > after], reply
    asked = next(event for event in events if isinstance(event, Question) and event.id == answers[0].question_id)
    # The reply of a pause that is over is not kept.
    run = {name: reply["run"][name] for name in ("id", "thread_id", "agent_name", "created_at")}
    run |= {"status": "awaiting_input", "question": asked.model_dump(include={"id", "text", "choices"})}
    own = [event for event in events if after < (event.seq or 0) < (answers[0].seq or 0)]
    return own, {"output": asked.text, "run": run | {"artifacts": [], "warnings": []}}


def _text(runtime: Runtime, request: Request, events: list[Event], reply: Json) -> str:
    if "error" in reply or reply["run"]["status"] not in SETTLED:
        return ""
    narration = Narration(runtime.team.blueprint.config, reply["run"]["id"], base_url(request), live=False)
    return "".join([*(piece for event in events for piece in narration.feed(event)), *closing(narration, reply)])


async def _messages(runtime: Runtime, request: Request, items: list[Item]) -> list[ClientMessage]:
    """References that are too far back for any agent to see are not looked up."""
    messages: list[ClientMessage] = []
    size = room = runtime.team.history_size
    texts: dict[str, str] = {}
    for item in reversed(items):
        if not item.is_reference:
            messages += _written(item)
            continue
        if item.id not in texts and room >= 0 and len(texts) < MOST_CLIENT_TURNS:
            texts[item.id] = _text(runtime, request, *await _stored(runtime, request.state.caller, "msg", item.id))
        text = texts.get(item.id, "…") if room >= 0 else "…"
        room -= max(1, min(len(text), size // 2))
        messages.append(ClientMessage(role="assistant", content=text))
    return messages[::-1]


def _written(item: Item) -> list[ClientMessage]:
    """Reasoning and the items of hosted tools are left out."""
    if item.role:
        return [ClientMessage(role=item.role, content=item.content)]
    if item.type == "function_call":
        call = ClientCall(function=Function(name=item.name, arguments=str(item.arguments)))
        return [ClientMessage(role="assistant", tool_calls=[call])]
    if item.type == "function_call_output":
        return [checked(ClientMessage, role="tool", content=item.output)]
    return []


async def _ask(runtime: Runtime, request: Request, given: ResponseRequest, idempotency_key: str | None) -> AskInChain:
    messages, size = await _messages(runtime, request, given.input), runtime.team.history_size
    thread_id, question_id = take_marks(messages)
    instructions = [ClientMessage(role="system", content=given.instructions)]
    follows = None
    if given.previous_response_id:
        run = (await _stored(runtime, request.state.caller, "resp", given.previous_response_id))[1]["run"]
        thread_id, question_id = run["thread_id"], (run.get("question") or {}).get("id")
        follows = None if question_id else run["id"]
        # Clients send these again with each request, and they would pile up in the thread.
        instructions += [message for message in messages if message.role in INSTRUCTING]
        messages = [message for message in messages if message.role not in INSTRUCTING]
    try:
        said = read_conversation(messages, size)
    except RequestError as error:
        raise RequestError(error.message.replace("messages:", "input:", 1)) from None
    passing, said["message"] = instructing(instructions, said["message"], size)
    fields = given.ask_fields(thread_id, idempotency_key)
    return checked(AskInChain, **fields, **said, question_id=question_id, follows=follows, instructions=passing)


def response_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/v1", route_class=OpenAIRoute)

    @router.post("/responses", response_model=dict[str, Any], responses={200: STREAM})
    async def create_response(
        request: Request, given: ResponseRequest, idempotency_key: IdempotencyKey = None
    ) -> Response:
        """Answers `input`, for OpenAI clients."""
        if given.conversation:
            raise RequestError("conversation: this server has no Conversations API. Send `previous_response_id`.")
        ask = await _ask(runtime, request, given, idempotency_key)
        subscription = await submit(runtime, request, ask, idempotency_key)
        head = given.model_dump(include={"model", "instructions", "previous_response_id", "metadata", "background"})
        responder = Responder(Place(subscription.run_id, subscription.after), head | {"created_at": int(time.time())})
        if given.background and not given.stream:
            return json_response(responder.unfinished())
        told = tell(runtime, subscription, base_url(request))
        if given.stream:
            return sse_response(responder.events(told))
        return await whole(runtime, request, told, responder.finished)

    @router.get("/responses/{response_id}", response_model=dict[str, Any])
    async def get_response(request: Request, response_id: str, stream: bool = False) -> Response:
        """The response as it now stands. One that waited for approval has its answer here."""
        if stream:
            raise RequestError("stream: a response is streamed only as it is made. Leave it out.")
        events, reply = await _stored(runtime, request.state.caller, "resp", response_id)
        run = reply["run"]
        head = {"model": run["agent_name"], "created_at": int(seconds_of(run["created_at"]))}
        responder = Responder(Place.parse("resp", response_id), head)
        if run["status"] not in SETTLED:
            return json_response(responder.unfinished() | {"run": run})
        return json_response(responder.finished(_text(runtime, request, events, reply), reply))

    @router.post("/responses/{response_id}/cancel", response_model=dict[str, Any])
    async def cancel_response(request: Request, response_id: str) -> Response:
        """Cancels its run. A response that has ended, with an answer or a question, stays as it is."""
        run = (await _stored(runtime, request.state.caller, "resp", response_id))[1]["run"]
        if not run.get("question"):
            with suppress(Conflict):
                await runtime.cancel(run["id"], caller=request.state.caller)
        return await get_response(request, response_id)

    return router
