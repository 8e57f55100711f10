"""The ReAct loop of workers and supervisors: a `create_agent` graph with the journal as its innermost middleware."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from teamwright.errors import ModelError
from teamwright.events import Answer, Message
from teamwright.graph import offers, replies, user_middleware
from teamwright.graph.frame import Frame, Halt
from teamwright.graph.journal import Fenced
from teamwright.graph.model_calls import call_model
from teamwright.graph.supervisor_agent_builder import is_delegation, run_delegation, shortcut
from teamwright.graph.tool_calls import call_tool, for_model
from teamwright.models.base import ChatMessage, Prompt
from teamwright.models.langchain_messages import from_langchain, to_langchain
from teamwright.text import as_text

Work = Callable[[Frame, str | None], Awaitable[Answer]]
CORRECTIONS = 2
# Our own limits stop a loop. LangGraph's would count graph steps instead.
NO_STEP_LIMIT = 2**31


class JournalMiddleware(AgentMiddleware[Any, Frame]):
    """Takes each model reply and tool result from the journal, or does the work and records it.

    A branch that must stop leaves the reason in its frame and lets the graph end. An exception would cancel its
    siblings, and other middleware could catch it.
    """

    def __init__(self, model: BaseChatModel, extended: bool) -> None:
        self._model, self._extended = model, extended

    async def awrap_model_call(self, request: ModelRequest[Frame], handler: Any) -> ModelResponse[Any]:
        frame = request.runtime.context
        try:
            return ModelResponse([AIMessage("")] if frame.stopped else await self._next_messages(frame, request))
        except (Halt, Fenced) as stop:
            frame.stopped = stop
            return ModelResponse([AIMessage("")])

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]]
    ) -> ToolMessage | Command[Any]:
        frame: Any = request.runtime.context
        name, call_id, arguments = request.tool_call["name"], request.tool_call["id"] or "", request.tool_call["args"]
        lent = user_middleware.LentTool(request, handler) if user_middleware.lends(request.tool) else None
        status = "success"
        try:
            if not is_delegation(frame, name, call_id):
                result = await call_tool(frame, name, call_id, arguments, lent.tool if lent else frame.tools.get(name))
                said, status = for_model(result), "success" if result.status == "ok" else "error"
            elif refusal := frame.refusals.get(call_id):
                said = f"Error: {refusal}"
            else:
                said = await run_delegation(frame, name, call_id, arguments)
        except Exception as stop:
            frame.stopped, said = stop, "Stopped."
        return (lent and lent.command) or ToolMessage(said, tool_call_id=call_id, name=name, status=status)

    async def _next_messages(self, frame: Frame, request: ModelRequest[Frame]) -> list[BaseMessage]:
        if frame.answer and f"{frame.scope}:model:{frame.step}" not in frame.trace.records:
            # Forwarding takes the step that composing would have, so a replay can tell which of them happened.
            frame.step += 1
            return [AIMessage(as_text(frame.answer.value))]
        frame.answer = None
        corrections: list[ChatMessage] = []
        for _ in range(CORRECTIONS + 1):
            reply = await self._reply(frame, request, corrections)
            frame.step += 1
            calls, objection = replies.read(frame, reply)
            said = ChatMessage("assistant", reply.text, calls=calls, carry=reply.carry)
            if objection is None:
                answer = frame.answer
                last = AIMessage(as_text(answer.value)) if answer else to_langchain(said)
                return [*map(to_langchain, corrections), last]
            results = [ChatMessage("tool", f"Error: {objection}", call_id=call.id) for call in calls]
            corrections += [said, *(results or [ChatMessage("user", objection)])]
        raise ModelError(f"'{frame.id}' gave no usable reply in {CORRECTIONS + 1} tries. It was last told: {objection}")

    async def _reply(self, frame: Frame, request: ModelRequest[Frame], corrections: list[ChatMessage]) -> Message:
        key = f"{frame.scope}:model:{frame.step}"
        recorded = frame.trace.get(key, Message)
        if not recorded and frame.step == 0 and (recorded := shortcut(frame, key)):
            frame.record(recorded)
        offer = await offers.full_offer(frame)
        if (kept := await offers.filtered_names(frame, offer, recorded)) is not None:
            offer = offers.without(offer, offer.tools.keys() - kept)
        frame.tools = offer.tools
        if recorded:
            return recorded
        messages = [*map(from_langchain, request.messages), *corrections]
        # An answer given as plain text is asked for again through its tool.
        insist = bool(corrections) and corrections[-1].role == "user"
        prompt = Prompt(frame.id, offers.system_prompt(frame), messages, (), offer.definitions, insist, key)
        if self._extended:
            prompt = user_middleware.amend(prompt, request, frame)
        else:
            prompt.history = offers.history(frame)
        model = None if request.model is self._model else frame.run.team.models.wrap(request.model)
        first = frame.reply is None or frame.reply.via != "model"
        shown = {"tools_digest": offer.digest, "system": prompt.system} if first else {}
        return await call_model(frame, prompt, key, model, offered=kept, **shown)


def unused_model() -> BaseChatModel:
    """`create_agent` needs a model, even though the journal never calls it."""
    return FakeListChatModel(responses=[])


@cache
def plain_agent() -> Work:
    """Agents without middleware of their own differ only in their frames, so they share one compiled graph."""
    return build_agent(unused_model(), [], [])


def build_agent(model: BaseChatModel, tools: Sequence[Any], middleware: Sequence[AgentMiddleware[Any, Any]]) -> Work:
    """`model` and `tools` are for the user's middleware to look at. The journal calls our own."""
    journal = JournalMiddleware(model, extended=bool(middleware))
    graph = create_agent(model, tools, middleware=[*middleware, journal], context_schema=Frame)

    async def work(frame: Frame, feedback: str | None) -> Answer:
        if feedback:
            messages = [*frame.state["messages"], HumanMessage(feedback)]
        else:
            earlier = user_middleware.history(frame) if middleware else []
            messages = [*earlier, *map(to_langchain, offers.opening(frame))]
        frame.answer = None
        start: Any = {**frame.state, "messages": messages}
        config: Any = {"run_name": frame.id, "recursion_limit": NO_STEP_LIMIT}
        frame.state = await graph.ainvoke(start, config, context=frame)
        if frame.stopped:
            raise frame.stopped
        return user_middleware.final_answer(frame)

    return work
