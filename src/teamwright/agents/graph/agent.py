"""Runs the user's graph on a task, from wherever the journal says that it had got to."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any
from weakref import WeakSet

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, convert_to_messages
from langchain_core.runnables.config import RunnableConfig, var_child_runnable_config
from langchain_core.utils.uuid import uuid7

from teamwright.agents import history, prompt, replies
from teamwright.agents.base import Draft, Graph, Invocation, Revision
from teamwright.agents.graph import tools, waits
from teamwright.agents.graph.speech import Speech
from teamwright.agents.graph.steps import StepHeld, Steps
from teamwright.agents.metering import metering_with
from teamwright.config.nodes import Node
from teamwright.errors import ModelError, RunError
from teamwright.events import Answer, Approval, GraphStep, Question, ToolCall, ToolResult
from teamwright.journal import keys
from teamwright.journal.steps import Halt
from teamwright.models.langchain.messages import to_langchain
from teamwright.store.records import digest
from teamwright.text import as_text, clean
from teamwright.toolbox.containing import contained, ordinary
from teamwright.toolbox.results import json_value

_PREPARED: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


class GraphAgent:
    rewrites = False

    def __init__(self, node: Node, graph: Graph) -> None:
        self.node, self.graph = node, graph
        self._shape, self._speaker = _shape(graph), _speaker(graph)

    async def work(self, invocation: Invocation, revision: Revision | None) -> Draft:
        journal, round = invocation.journal, revision.number if revision else 0
        asked = [*revision.draft.progress, HumanMessage(revision.feedback)] if revision else _opening(invocation)
        for number, message in enumerate(asked):
            message.id = message.id or f"{invocation.scope}-{number}"
        steps = Steps(invocation, round)
        self._reach(invocation)
        end = journal.recall(keys.graph_round(invocation.scope, round, "end"), GraphStep)
        try:
            end = end or await self._finish(steps, asked)
        finally:
            steps.bridge.closed = True
        assert end.answer and end.value is not None
        return Draft(end.answer, invocation, [*asked, *steps.pieces.unpack(end.value)])

    def _reach(self, invocation: Invocation) -> None:
        """The checkpoints stand for all that the graph has done, as long as it is the same graph."""
        journal = invocation.journal
        for key in list(journal.play.unreached):
            event = journal.state.records[key]
            if event.scope != invocation.scope or (isinstance(event, Approval) and event.kind == "delegation"):
                continue
            if isinstance(event, GraphStep) and event.shape not in (None, self._shape):
                raise journal.play.config_changed(f"the graph of '{invocation.id}' has other nodes, edges or state")
            if isinstance(event, GraphStep | ToolCall | ToolResult | Approval | Question):
                journal.play.unreached.discard(key)

    async def _finish(self, steps: Steps, asked: list[AnyMessage]) -> GraphStep:
        invocation, play = steps.invocation, steps.invocation.run.play
        if not steps.events:
            play.ensure_replayed()
            begun = GraphStep(kind="graph", name=invocation.id, status="started", shape=self._shape)
            steps.record(keys.graph_round(invocation.scope, steps.round, "start"), begun)
        await waits.settle(steps)
        play.ensure_replayed()
        play.ensure_alive()
        known = len(steps.events)
        speech = Speech(invocation, steps.bridge, self._speaker)
        state = await self._run(steps, speech, None if steps.saver.latest.get("") else {"messages": asked})
        stops = [step for step in steps.events[known:] if step.status == "waiting"]
        if play.failure or play.writer.fenced or (state is StepHeld and not steps.held):
            raise Halt
        if steps.held or any(step.asked for step in stops):
            return await self._finish(steps, asked)
        if stops:
            raise RunError(
                f"'{invocation.id}' stopped at a breakpoint, or at an `interrupt()` in a subgraph "
                "with `checkpointer=False`. Call `interrupt()` in a node that keeps checkpoints."
            )
        messages = _messages(state)
        given = {message.id for message in asked}
        new = [message for message in messages if message.id not in given]
        answer = _answer(invocation, state, messages[-1] if messages and messages[-1] in new else None)
        speech.conclude(answer)
        end = GraphStep(
            kind="graph", name=invocation.id, status="finished", answer=answer, value=steps.pieces.pack(new)
        )
        return steps.record(keys.graph_round(invocation.scope, steps.round, "end"), end)

    async def _run(self, steps: Steps, speech: Speech, start: Any) -> Any:
        """The graph's last state, or `StepHeld`."""
        run, steps.root = steps.invocation.run, uuid7()
        _give_graphs_their_own_threads(asyncio.get_running_loop())
        # A graph inherits the config of one that it runs inside. Only tracers may pass.
        inherited: Any = (var_child_runnable_config.get() or {}).get("callbacks")
        config: RunnableConfig = {
            "run_id": steps.root,
            "callbacks": [*(getattr(inherited, "inheritable_handlers", inherited) or ()), steps],
            "configurable": {"thread_id": run.record.thread_id, "user": run.user, "__pregel_checkpointer": steps.saver},
        }
        # Models stream once someone asks for their messages.
        modes: Any = ["values", "messages"] if speech.streams else ["values"]

        async def last_state() -> Any:
            var_child_runnable_config.set(None)
            tools.WATCHED.set((steps, Counter()))
            state = None
            try:
                async for mode, chunk in self.graph.astream(start, config, stream_mode=modes, durability="sync"):
                    state = chunk if mode == "values" else state
            except (StepHeld, Halt):
                state = StepHeld
            except Exception:
                await steps.tools_idle.wait()
                raise
            # When one of a node's calls interrupts, LangGraph leaves the others running.
            await steps.tools_idle.wait()
            return state

        run.play.tools_running += 1
        try:
            with metering_with(speech):
                return await asyncio.create_task(contained(last_state()))
        finally:
            run.play.tools_running -= 1


def _give_graphs_their_own_threads(loop: Any) -> None:
    """LangGraph runs sync nodes in the loop's few threads, where they would hold up other runs and a shutdown.

    All other work still goes to the loop's default executor, which may be the user's.
    """
    if loop in _PREPARED:
        return
    usual = loop.run_in_executor

    def run_in_executor(executor: Any, func: Callable[..., Any], *arguments: Any) -> Any:
        if executor or tools.WATCHED.get() is None:
            return usual(executor, func, *arguments)
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(func(*arguments))
            except BaseException as error:
                future.set_exception(error if isinstance(error, Exception) else ordinary(error))

        Thread(target=run, daemon=True).start()
        return asyncio.wrap_future(future, loop=loop)

    _PREPARED.add(loop)
    loop.run_in_executor = run_in_executor


def _opening(invocation: Invocation) -> list[Any]:
    messages = [to_langchain(message) for message in (*history.messages(invocation), *prompt.opening(invocation))]
    if invocation.schema:
        schema = as_text(invocation.schema.json)
        messages.insert(0, SystemMessage(f"Answer with only a JSON object that fits this schema: {schema}"))
    return messages


def _messages(state: Any) -> list[Any]:
    """A function of the functional API may also return its messages, or one of them, by themselves."""
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
    return convert_to_messages(found if isinstance(found, list) else [found] if found else [])


def _answer(invocation: Invocation, state: Any, last: AnyMessage | None) -> Answer:
    structured = state.get("structured_response") if isinstance(state, dict) else None
    text = clean(str(last.text)) if last else ""
    # A model's own text may have been streamed already.
    if structured is not None and (invocation.schema or not last or last.type != "ai"):
        text = as_text(json_value(structured))
    if not text.strip():
        raise ModelError(f"The graph of '{invocation.id}' ended without adding a message that has text.")
    try:
        return replies.answer_in(invocation, invocation.team.redact.certain(text))
    except replies.Unusable:
        raise ModelError(f"The last message of '{invocation.id}' is not a JSON object that fits its schema.") from None


def _shape(graph: Any) -> str:
    """A digest of its nodes, edges and state, and of those of its subgraphs."""
    builder = getattr(graph, "builder", None)
    edges = [sorted(builder.edges), sorted(builder.waiting_edges), sorted(builder.branches)] if builder else None
    inner = sorted((name, _shape(subgraph)) for name, subgraph in graph.get_subgraphs() if hasattr(subgraph, "nodes"))
    return digest(sorted(graph.nodes), sorted(graph.channels), edges, inner)[:16]


def _speaker(graph: Any) -> str | None:
    """The node whose model's words are sure to be the answer. Only a `create_agent` with no middleware has one."""
    made_by = (graph.config or {}).get("metadata", {}).get("ls_integration")
    if made_by == "langchain_create_agent" and graph.nodes.keys() <= {"__start__", "model", "tools"}:
        with suppress(AttributeError, KeyError, TypeError):
            known = inspect.getclosurevars(graph.nodes["model"].bound.afunc).nonlocals
            return None if known["awrap_model_call_handler"] else "model"
    return None
