"""The ReAct loop of workers and supervisors, as a LangGraph graph."""

import asyncio
from functools import cache
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from teamwright.events import Answer, Call
from teamwright.graph import offers
from teamwright.graph.frame import Frame, Work
from teamwright.graph.react_steps import act, forward, think
from teamwright.graph.replies import parse_object
from teamwright.models.base import ChatMessage


class State(TypedDict):
    messages: list[ChatMessage]


async def _step(state: State, runtime: Runtime[Frame]) -> Command[Any]:
    """A reply and its calls are one node, because each pass through the graph costs as much as a model call does."""
    frame = runtime.context

    async def run(call: Call) -> ChatMessage:
        return ChatMessage("tool", await act(frame, call.name, call.id, parse_object(call.arguments)), call_id=call.id)

    messages = [*state["messages"], *await think(frame, state["messages"])]
    if calls := messages[-1].calls:
        messages += await asyncio.gather(*map(run, calls)) if len(calls) > 1 else [await run(calls[0])]
        messages += forward(frame)
    return Command(update={"messages": messages}, goto=END if frame.answer or frame.stopped else "step")


@cache
def react_agent() -> Work:
    """Agents differ only in their frames, so they share one compiled graph."""
    builder = StateGraph(State, context_schema=Frame).add_node("step", _step, destinations=("step", END))
    graph = builder.add_edge(START, "step").compile()

    async def work(frame: Frame, feedback: str | None) -> Answer:
        messages = [*frame.state["messages"], ChatMessage("user", feedback)] if feedback else offers.opening(frame)
        await frame.invoke(graph, {"messages": messages})
        assert frame.answer
        return frame.answer

    return work
