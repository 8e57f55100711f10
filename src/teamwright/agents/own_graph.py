"""Runs the graph of a supervisor or a pipeline, without the work that LangGraph would do for nobody."""

import asyncio
from collections.abc import Container, Mapping
from typing import Any

from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph._internal._runnable import RunnableSeq
from langgraph.graph import START
from langgraph.pregel._read import PregelNode

from teamwright.agents.base import Graph, Invocation
from teamwright.agents.branches import run_graph


class OwnGraph:
    def __init__(self, graph: Graph, first: str, sent: Container[str]) -> None:
        """`first` is the node after START. Only `Send` leads to the nodes in `sent`."""
        # START would take a whole step only to pass the input on, so the input triggers the first node itself.
        nodes = {name: _lean(node, name in sent) for name, node in graph.nodes.items() if name != START}
        [self._trigger] = nodes[first].triggers
        # Each step goes through every channel, and `Send` needs none for its node.
        unused = {channel for name, node in graph.nodes.items() if name in sent for channel in node.triggers}
        channels = {name: channel for name, channel in graph.channels.items() if name not in {START, *unused}}
        inputs = [*graph.stream_channels_list, self._trigger]
        self._graph = graph.copy({"nodes": nodes, "channels": channels, "input_channels": inputs})

    async def run(self, start: Mapping[str, Any], invocation: Invocation) -> dict[str, Any]:
        running = run_graph(self._graph, invocation.id, {**start, self._trigger: None}, invocation)
        # A task has a stack of its own, so a deep team does not make a deep stack.
        return await (asyncio.create_task(running) if invocation.parent else running)


def _lean(node: PregelNode, is_sent: bool) -> PregelNode:
    lean = node.copy({"triggers": [] if is_sent else node.triggers})
    lean.node = _Node(node.bound, *node.flat_writers)
    return lean


class _Node(RunnableSeq):
    """A node's function and then its writes. It prepares a trace of them only if there is a tracer."""

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if config is None or getattr(config.get("callbacks"), "handlers", True):
            return await super().ainvoke(input, config, **kwargs)
        function, writes = self.steps
        # A tool may ask LangGraph where it is.
        var_child_runnable_config.set(config)
        return await writes.ainvoke(await function.ainvoke(input, config), config)
