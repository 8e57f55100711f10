"""Takes a graph through its steps with LangGraph's own scheduler, and without the rest of `ainvoke`.

That rest prepares checkpoints, streams, retries and traces, and would be a tenth of a request's CPU.
"""

import asyncio
from collections.abc import Container, Mapping
from functools import partial
from itertools import count
from typing import Any

from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_CALL, CONFIG_KEY_RUNTIME, INPUT
from langgraph.config import get_config
from langgraph.graph import START
from langgraph.pregel._algo import PregelTaskWrites, WritesProtocol, apply_writes, increment, prepare_next_tasks
from langgraph.pregel._checkpoint import channels_from_checkpoint, empty_checkpoint
from langgraph.pregel._io import read_channels
from langgraph.runtime import Runtime
from langgraph.types import PregelExecutableTask

from teamwright.agents.base import Graph, Invocation
from teamwright.agents.branches import NO_STEP_LIMIT


class Stepper:
    def __init__(self, graph: Graph, first: str, sent: Container[str]) -> None:
        self._graph, self._sent = graph, sent
        # START would take a whole step only to pass the input on, so the input triggers the first node itself.
        [self._trigger] = graph.nodes[first].triggers
        # Each step goes through every channel, and `Send` needs none for its node.
        unused = {START, *(channel for name, node in graph.nodes.items() if name in sent for channel in node.triggers)}
        self._channels = {name: channel for name, channel in graph.channels.items() if name not in unused}

    async def run(self, start: Mapping[str, Any], invocation: Invocation) -> dict[str, Any]:
        graph, checkpoint = self._graph, empty_checkpoint()
        channels, managed = channels_from_checkpoint(self._channels, checkpoint)
        start_task = partial(_start_task, asyncio.get_running_loop())
        config: RunnableConfig = {
            "configurable": {CONFIG_KEY_RUNTIME: Runtime(context=invocation), CONFIG_KEY_CALL: start_task}
        }
        done: list[WritesProtocol] = [PregelTaskWrites((), INPUT, [*start.items(), (self._trigger, None)], [])]
        for step in count(1):
            updated = apply_writes(checkpoint, channels, done, increment, graph.trigger_to_nodes)
            tasks = prepare_next_tasks(
                checkpoint,
                [],
                graph.nodes,
                channels,
                managed,
                config,
                step,
                NO_STEP_LIMIT,
                for_execution=True,
                store=None,
                checkpointer=None,
                manager=None,
                trigger_to_nodes=graph.trigger_to_nodes,
                updated_channels=updated,
            )
            if not tasks:
                break
            await self._step([*tasks.values()])
            done = [*tasks.values()]
        state: dict[str, Any] = read_channels(channels, graph.output_channels)
        return state

    async def _step(self, tasks: list[PregelExecutableTask]) -> None:
        if len(tasks) > 1:
            async with asyncio.TaskGroup() as group:
                for task in tasks:
                    group.create_task(self._carry_out(task))
        elif tasks[0].name in self._sent:
            # A worker gets its own context variables, and its own stack however deep the team is.
            await asyncio.create_task(self._carry_out(tasks[0]))
        else:
            await self._carry_out(tasks[0])

    async def _carry_out(self, task: PregelExecutableTask) -> None:
        # A tool may ask LangGraph where it is, and a `@task` reads this key.
        task.config["callbacks"] = None
        token = var_child_runnable_config.set(task.config)
        try:
            outcome = await self._graph.nodes[task.name].bound.ainvoke(task.input, task.config)
        finally:
            var_child_runnable_config.reset(token)
        for writer in task.writers:
            writer.invoke(outcome, task.config)


def _start_task(loop: asyncio.AbstractEventLoop, *call: Any, **options: Any) -> Any:
    """A `@task` that a tool calls, on the loop or in a thread, runs in a graph of its own. It gives a future."""
    from langgraph.func import entrypoint

    async def alone(_: object) -> Any:
        return await get_config()["configurable"][CONFIG_KEY_CALL](*call, **options)

    future = asyncio.run_coroutine_threadsafe(entrypoint()(alone).ainvoke({}), loop)
    return asyncio.wrap_future(future) if asyncio._get_running_loop() else future
