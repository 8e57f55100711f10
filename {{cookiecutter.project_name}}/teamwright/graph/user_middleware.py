"""Lets the user's LangChain middleware see and change a turn, as it would in a plain `create_agent`."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.types import Command

from teamwright.context import ToolContext
from teamwright.errors import ModelError, ToolError
from teamwright.events import Answer
from teamwright.graph import offers, replies
from teamwright.graph.frame import Frame
from teamwright.models.base import Prompt, ToolDef
from teamwright.models.langchain_messages import to_langchain
from teamwright.spec.schema import Schema
from teamwright.text import as_text, clean
from teamwright.toolbox.base import Tool

EARLIER = "earlier-turn-"
REWRITING_HOOKS = ("after_model", "after_agent", "wrap_model_call")


class StandIn(StructuredTool):
    """Shows one of our tools to middleware that selects tools. The journal runs the real one."""


def stand_ins(definitions: Iterable[ToolDef]) -> list[BaseTool]:
    return [StandIn(name=d.name, description=d.description, args_schema=d.parameters) for d in definitions]


def rewrites(middleware: Sequence[AgentMiddleware[Any, Any]]) -> bool:
    hooks = [prefix + hook for hook in REWRITING_HOOKS for prefix in ("", "a")]
    return any(getattr(type(one), hook) is not getattr(AgentMiddleware, hook) for one in middleware for hook in hooks)


def history(frame: Frame) -> list[BaseMessage]:
    messages = [to_langchain(message) for message in offers.history(frame)]
    for number, message in enumerate(messages):
        message.id = f"{EARLIER}{number}"
    return messages


def amend(prompt: Prompt, request: ModelRequest[Frame], frame: Frame) -> Prompt:
    """The prompt with what middleware did to the request."""
    earlier = next((i for i, m in enumerate(request.messages) if not (m.id or "").startswith(EARLIER)), 0)
    prompt.history, prompt.messages = prompt.messages[:earlier], prompt.messages[earlier:]
    if request.system_message:
        prompt.system += f"\n\n{request.system_message.text}"
    tools = [tool for tool in request.tools if isinstance(tool, BaseTool)]
    shown = {*frame.run.team.blueprint.toolbox.tools, *frame.agent.node.agents}
    dropped = shown - {tool.name for tool in tools}
    frame.tools = {name: tool for name, tool in frame.tools.items() if name not in dropped}
    prompt.tools = [tool for tool in prompt.tools if tool.name not in dropped]
    prompt.tools += [_definition(tool) for tool in tools if lends(tool)]
    return prompt


def final_answer(frame: Frame) -> Answer:
    """The answer as the graph left it, which middleware may have rewritten or supplied."""
    answer, last = frame.answer, frame.state["messages"][-1]
    text = clean(str(last.text)) if isinstance(last, AIMessage) else ""
    if answer and (answer.handed_back or text == as_text(answer.value)):
        return answer
    problem = replies.take_answer(frame, text) if text.strip() else "It is empty."
    if problem or not frame.answer:
        raise ModelError(f"The middleware of '{frame.id}' left no usable answer. {problem}")
    return frame.answer


def lends(tool: BaseTool | None) -> bool:
    """Whether middleware brought this tool."""
    return tool is not None and not isinstance(tool, StandIn)


class LentTool:
    """A call to a tool that middleware brought, journaled like any other."""

    def __init__(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]]
    ) -> None:
        assert request.tool
        self._request, self._handler = request, handler
        shown = _definition(request.tool)
        self.tool = Tool(shown.name, shown.description, Schema(shown.parameters), self._run)
        self.command: Command[Any] | None = None

    async def _run(self, arguments: dict[str, Any], context: ToolContext) -> str:
        result = await self._handler(self._request)
        if isinstance(result, Command):
            self.command = result
            messages = result.update.get("messages", []) if isinstance(result.update, dict) else []
            return clean("\n".join(str(message.text) for message in messages))
        if result.status == "error":
            raise ToolError(str(result.text))
        return clean(str(result.text))


def _definition(tool: BaseTool) -> ToolDef:
    function = convert_to_openai_function(tool)
    return ToolDef(function["name"], function.get("description", ""), function["parameters"])
