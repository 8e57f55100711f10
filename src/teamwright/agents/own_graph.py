"""Runs the graph of a supervisor or a pipeline, without the work that LangGraph would do for nobody."""

import asyncio
from collections.abc import Mapping
from contextvars import copy_context
from typing import Any

from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph._internal._runnable import RunnableSeq
from langgraph.graph import START

from teamwright.agents.base import Graph, Invocation
from teamwright.agents.branches import run_graph


class OwnGraph:
    def __init__(self, graph: Graph, first: str, inputs: tuple[str, ...]) -> None:
        """`first` is the node after START, and `inputs` are the keys of the state that a run begins with."""
        for name, node in graph.nodes.items():
            if name != START:
                node.node = _Node(node.bound, *node.flat_writers)
        # START would take a whole step of the graph only to pass the input on.
        self._trigger = f"branch:to:{first}"
        self._graph = graph.copy({"input_channels": [*inputs, self._trigger]})

    async def run(self, start: Mapping[str, Any], invocation: Invocation) -> dict[str, Any]:
        return await run_graph(self._graph, invocation.id, {**start, self._trigger: None}, invocation)


class _Node(RunnableSeq):
    """A node's function and then its writes. It prepares a trace of them only if there is a tracer."""

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if config is None or getattr(config.get("callbacks"), "handlers", True):
            return await super().ainvoke(input, config, **kwargs)
        function, writes = self.steps
        context = copy_context()
        context.run(var_child_runnable_config.set, config)
        # In a task of its own, so that a deep team does not make a deep stack.
        outcome = await asyncio.create_task(function.ainvoke(input, config), context=context)
        return await writes.ainvoke(outcome, config)
