"""Runs the graph of a supervisor or a pipeline, in the cheapest way that nobody can tell from the usual one."""

from collections.abc import Container, Mapping
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager
from langgraph import version

from teamwright.agents.base import Graph, Invocation
from teamwright.agents.branches import outer_tracers, run_graph

# Stepping calls private functions of LangGraph, so any other release runs its graphs in the usual way.
STEPPED_RELEASE = "1.3.6"


class OwnGraph:
    def __init__(self, graph: Graph, first: str, sent: Container[str]) -> None:
        """`first` is the node after START. Only `Send` leads to the nodes in `sent`, and they raise no error."""
        self._graph = graph
        self._stepper = None
        if version.__version__ == STEPPED_RELEASE:
            from teamwright.agents.stepper import Stepper

            self._stepper = Stepper(graph, first, sent)

    async def run(self, start: Mapping[str, Any], invocation: Invocation) -> dict[str, Any]:
        # This also finds the tracers that the environment or a context manager has turned on.
        is_traced = AsyncCallbackManager.configure(outer_tracers()).handlers
        if self._stepper and not is_traced:
            return await self._stepper.run(start, invocation)
        return await run_graph(self._graph, invocation.id, start, invocation)
