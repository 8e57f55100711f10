"""Runs graphs and parallel branches so that one which stops does not cancel the others."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_RUNTIME
from langgraph.runtime import Runtime

from teamwright.agents.base import Agent, Declined, Graph
from teamwright.journal.steps import Halt
from teamwright.toolbox.containing import is_cancelled

T = TypeVar("T")

# Our own limits stop a loop. LangGraph's would count graph steps instead.
NO_STEP_LIMIT = 2**31
RESERVED_NAMES = ("configurable", "checkpoint_id", "checkpoint_map", "checkpoint_ns")


async def settled(branch: Awaitable[T]) -> T | Exception:
    try:
        return await branch
    except Exception as stop:
        return stop
    except asyncio.CancelledError:
        if is_cancelled():
            raise
        return RuntimeError("Something that it awaited was cancelled.")


def joined(outcomes: Sequence[T | Exception]) -> list[T]:
    """The results, unless a branch stopped. An error goes before a wait, and a wait before a rejection."""
    stops = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    if stops:
        raise min(stops, key=lambda stop: (isinstance(stop, Declined), isinstance(stop, Halt)))
    return [outcome for outcome in outcomes if not isinstance(outcome, Exception)]


def leave_outer_graph() -> None:
    """Cuts this task off from a user's graph in which its run was started or resumed, except for that graph's tracers.

    The graph's streams would otherwise carry our state and all that guardrails withhold.
    """
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.handlers = _tracers(callbacks.handlers)
        callbacks.inheritable_handlers = _tracers(callbacks.inheritable_handlers)
    elif callbacks:
        callbacks = _tracers(callbacks)
    # An agent with no graph around it may still have a tool that calls LangGraph's `get_stream_writer`.
    config: RunnableConfig = {"configurable": {CONFIG_KEY_RUNTIME: Runtime()}}
    if callbacks:
        config["callbacks"] = callbacks
    var_child_runnable_config.set(config)


def _tracers(handlers: list[BaseCallbackHandler]) -> list[BaseCallbackHandler]:
    """LangChain knows a handler that feeds a stream by this method."""
    return [handler for handler in handlers if not hasattr(handler, "tap_output_aiter")]


def outer_tracers() -> Callbacks:
    """Those of the graph that this code runs inside, if it has any."""
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    return inherited if getattr(inherited, "handlers", inherited) else None


async def run_graph(graph: Graph, name: str, start: Any, context: Any) -> dict[str, Any]:
    config: RunnableConfig = {"run_name": name, "recursion_limit": NO_STEP_LIMIT, "callbacks": outer_tracers()}
    # A graph inherits the config of one that it runs inside, checkpointer included. Only tracers may pass.
    token = var_child_runnable_config.set(None)
    try:
        output = await graph.ainvoke(start, config, context=context, version="v2")
    finally:
        var_child_runnable_config.reset(token)
    state: dict[str, Any] = output.value
    return state


def node_name(agent: str) -> str:
    """LangGraph keeps some names for itself. No agent's id has a space, so a name with one cannot clash."""
    reserved = agent.startswith("__") or agent in RESERVED_NAMES
    return f"{agent} agent" if reserved else agent


def nest(graph: Graph, agents: Mapping[str, Agent]) -> Graph:
    """Tells LangGraph which graph runs inside each of these nodes. It cannot see that through `delegate`."""
    for name, agent in agents.items():
        graph.nodes[name].subgraphs = [agent.graph] if agent.graph else []
    return graph
