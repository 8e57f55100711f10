"""An agent that has LangChain middleware: a `create_agent` graph, with our own thinking and acting innermost."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ModelRetryMiddleware,
    PIIDetectionError,
    ToolCallRequest,
)
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.runtime import Runtime
from langgraph.types import Command

from teamwright.agents import prompt, replies
from teamwright.agents.base import Draft, Invocation, Revision
from teamwright.agents.branches import joined, run_graph, settled
from teamwright.agents.extensions import has_hook, may_redact
from teamwright.agents.middleware.calls import metering
from teamwright.agents.middleware.conversation import EARLIER, conversation, with_rewrites
from teamwright.agents.middleware.input_filter import InputFilter
from teamwright.agents.react import ReactAgent, Result, Thought, answered
from teamwright.config.config import Config
from teamwright.config.schema import Schema
from teamwright.context import ToolContext
from teamwright.errors import ModelError, RunError, ToolError
from teamwright.events import Answer, Call
from teamwright.journal.steps import Halt
from teamwright.journal.writer import Fenced
from teamwright.models.base import Model, Prompt, ToolDef
from teamwright.models.langchain.messages import from_langchain, to_langchain
from teamwright.text import as_text, clean
from teamwright.toolbox.base import Tool
from teamwright.toolbox.results import json_value

Middleware = Sequence[AgentMiddleware[Any, Any]]
ToolHandler = Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]]
BEFORE_MODEL = ("before_agent", "before_model", "wrap_model_call")


class Placeholder(StructuredTool):
    """Shows one of our tools to middleware that selects tools. The journal runs the real one."""


@dataclass
class Loop:
    """What the hooks of one `create_agent` run share."""

    invocation: Invocation
    thought: Thought
    state: dict[str, Any] = field(default_factory=dict)
    forwarded: Result | None = None
    stops: list[Exception] = field(default_factory=list)
    """Raising these would cancel sibling calls, and other middleware could catch them. So the graph ends first."""
    wound_up: bool = False
    """The graph has been given the empty reply that ends it."""
    model_error: RunError | None = None
    """Why the latest model call failed."""

    @property
    def user(self) -> dict[str, Any]:
        """The user's own middleware reads this as `runtime.context.user`."""
        return self.invocation.run.user


class MiddlewareAgent:
    def __init__(
        self, inner: ReactAgent, model: BaseChatModel | None, tools: Iterable[Tool], stack: Middleware, config: Config
    ) -> None:
        """`model` and `tools` are for the middleware to look at. The journal calls our own."""
        self.node, self._offers = inner.node, inner.offers
        self.rewrites = any(has_hook(one, "after_model", "after_agent", "wrap_model_call") for one in stack)
        # By default, ModelRetryMiddleware gives up by passing the error off as the model's reply.
        retries = [one for one in stack if isinstance(one, ModelRetryMiddleware)]
        self._masks_errors = any(one.on_failure == "continue" for one in retries)
        model = model or FakeListChatModel(responses=[])
        shown = [*inner.workers_in(config), *map(prompt.definition, tools)]
        placeholders = [Placeholder(name=t.name, description=t.description, args_schema=t.parameters) for t in shown]
        first = [StopMiddleware()] if self.rewrites or any(has_hook(one, "before_model") for one in stack) else []
        whole = [*first, *stack, JournalMiddleware(inner, model)]
        if config.roles:
            whole.insert(0, AllowedOnly())
        self._graph = create_agent(model, placeholders, middleware=whole, context_schema=Loop)
        redacting = [one for one in stack if may_redact(one) and has_hook(one, *BEFORE_MODEL)]
        self.input_filter = InputFilter(self.node.id, model, redacting) if redacting else None
        # Middleware changes how a supervisor's steps run, and not which agents it has.
        self.graph = inner.graph

    async def work(self, invocation: Invocation, revision: Revision | None) -> Draft:
        if revision:
            last: Loop = revision.draft.progress
            loop = Loop(invocation, Thought([], last.thought.step))
            start = {**last.state, "messages": [*last.state["messages"], HumanMessage(revision.feedback)]}
        else:
            loop = Loop(invocation, Thought([]))
            # A filter decides at each step, which is too late for what middleware is shown.
            filtered = invocation.id in invocation.team.blueprint.tool_filters
            tools = () if filtered else (await self._offers.current(invocation)).tools
            start = {"messages": conversation(invocation, tools)}
        try:
            with metering(invocation):
                loop.state = await run_graph(self._graph, self.node.id, start, loop)
        except PIIDetectionError as error:
            raise RunError(f"The middleware of '{self.node.id}' blocked text: {error}", "guardrail_blocked") from None
        except (ModelCallLimitExceededError, ToolCallLimitExceededError) as error:
            raise RunError(f"The middleware of '{self.node.id}' stopped it: {error}", "limit_reached") from None
        joined(loop.stops)
        if self._masks_errors and loop.model_error:
            raise loop.model_error
        return Draft(_final_answer(loop), loop.invocation, loop)


class AllowedOnly(AgentMiddleware[Any, Loop]):
    """Comes first, so that middleware which shows the tools to a model of its own shows only the caller's."""

    async def awrap_model_call(self, request: ModelRequest[Loop], handler: Any) -> Any:
        node = request.runtime.context.invocation.node
        names = {*node.agents, *node.tools}
        tools = [tool for tool in request.tools if not isinstance(tool, Placeholder) or tool.name in names]
        return await handler(request.override(tools=tools))


class StopMiddleware(AgentMiddleware[Any, Loop]):
    """Ends the graph after a call that was stopped, before other hooks can act on its made-up result."""

    async def abefore_model(self, state: Any, runtime: Runtime[Loop]) -> None:
        joined(runtime.context.stops)


class JournalMiddleware(AgentMiddleware[Any, Loop]):
    """Answers each model call and tool call itself."""

    def __init__(self, agent: ReactAgent, model: BaseChatModel) -> None:
        self._agent, self._model = agent, model

    async def awrap_model_call(self, request: ModelRequest[Loop], handler: Any) -> ModelResponse[Any]:
        loop = request.runtime.context
        if loop.wound_up:
            joined(loop.stops)  # Middleware has sent the graph round again.
        try:
            if not loop.stops:
                with metering(None):
                    loop.thought = await self._think(loop, request)
                loop.model_error = None
                return ModelResponse([*map(to_langchain, loop.thought.messages[len(request.messages) :])])
        except (Halt, Fenced) as stop:
            loop.stops.append(stop)
        except ModelError as error:
            loop.model_error = error
            raise
        loop.wound_up = True
        return ModelResponse([AIMessage("")])

    async def _think(self, loop: Loop, request: ModelRequest[Loop]) -> Thought:
        loop.invocation = invocation = with_rewrites(loop.invocation, request.messages)
        messages = [*map(from_langchain, request.messages)]
        result, loop.forwarded = loop.forwarded, None
        if result and (answer := result.forwarded):
            # What middleware took out of a tool's result must not come back as the answer.
            is_a_workers = len(answer.chain) > 1
            if is_a_workers or any(said.call_id == result.call_id and said.text == result.text for said in messages):
                return answered(messages, loop.thought.step + 1, answer)
        offered = [tool for tool in request.tools if isinstance(tool, BaseTool)]
        dropped = {*invocation.team.blueprint.toolbox.tools, *invocation.node.agents} - {tool.name for tool in offered}

        def amend(asked: Prompt) -> Model | None:
            """Does to the prompt what middleware did to the request."""
            ids = [message.id or "" for message in request.messages]
            first = next((place for place, id in enumerate(ids) if not id.startswith(EARLIER)), 0)
            asked.history, asked.messages = asked.messages[:first], asked.messages[first:]
            if request.system_message:
                asked.system += f"\n\n{request.system_message.text}"
            asked.tools = [tool for tool in asked.tools if tool.name not in dropped]
            asked.tools += [_definition(tool) for tool in offered if _is_lent(tool)]
            return None if request.model is self._model else invocation.team.models.wrap(request.model)

        thought = await self._agent.think(invocation, Thought(messages, loop.thought.step), amend)
        return replace(thought, tools={name: tool for name, tool in thought.tools.items() if name not in dropped})

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolMessage | Command[Any]:
        loop: Any = request.runtime.context
        asked, thought = request.tool_call, loop.thought
        call = Call(id=asked["id"] or "", name=asked["name"], arguments=as_text(asked["args"]))
        lent = LentTool(request, handler) if _is_lent(request.tool) else None
        if lent:
            thought = replace(thought, tools={call.name: lent.tool})
        with metering(loop.invocation if lent else None):
            result = await settled(self._agent.act(loop.invocation, thought, call))
        if isinstance(result, Exception):
            loop.stops.append(result)
            return ToolMessage("Stopped.", tool_call_id=call.id, name=call.name)
        loop.forwarded = result
        return (lent and lent.command) or ToolMessage(result.text, tool_call_id=call.id, name=call.name)


def _final_answer(loop: Loop) -> Answer:
    """The answer as the graph left it, which middleware may have rewritten or supplied."""
    answer, last = loop.thought.answer, loop.state["messages"][-1]
    text = clean(str(last.text)) if isinstance(last, AIMessage) else ""
    if answer and (answer.handed_back or text == as_text(answer.value)):
        return answer
    try:
        if not text.strip():
            raise replies.Unusable("It is empty.")
        return replies.answer_in(loop.invocation, text)
    except replies.Unusable as problem:
        raise ModelError(f"The middleware of '{loop.invocation.id}' left no usable answer. {problem}") from None


def _is_lent(tool: BaseTool | None) -> bool:
    """Whether middleware brought this tool."""
    return tool is not None and not isinstance(tool, Placeholder)


class LentTool:
    """A call to a tool that middleware brought, journaled like any other."""

    def __init__(self, request: ToolCallRequest, handler: ToolHandler) -> None:
        assert request.tool
        self._request, self._handler = request, handler
        shown = _definition(request.tool)
        self.tool = Tool(shown.name, shown.description, Schema(shown.parameters), self._run)
        self.command: Command[Any] | None = None

    async def _run(self, arguments: dict[str, Any], context: ToolContext) -> str:
        result = await self._handler(self._request.override(tool_call={**self._request.tool_call, "args": arguments}))
        if isinstance(result, Command):
            self.command = result
            messages = result.update.get("messages", []) if isinstance(result.update, dict) else []
            return clean("\n".join(str(message.text) for message in messages))
        if result.status == "error":
            raise ToolError(str(result.text))
        # This stores the images among its content blocks, for the model to see.
        json_value(result.content if isinstance(result.content, list) else None, context)
        return clean(str(result.text))


def _definition(tool: BaseTool) -> ToolDef:
    function = convert_to_openai_function(tool)
    return ToolDef(function["name"], function.get("description", ""), function["parameters"])
