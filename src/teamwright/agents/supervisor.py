"""An agent whose model delegates to other agents: a LangGraph graph with a node for each of them."""

import operator
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite, Send

from teamwright.agents import questions
from teamwright.agents.base import Agent, Declined, Graph, Invocation
from teamwright.agents.blueprint import Blueprint
from teamwright.agents.branches import joined, nest, node_name, settled
from teamwright.agents.invocation import delegate
from teamwright.agents.own_graph import OwnGraph
from teamwright.agents.patterns import search
from teamwright.agents.react import ReactAgent, Result, Thought, went_on
from teamwright.config.config import Config
from teamwright.config.nodes import Node
from teamwright.config.readings import reading_of
from teamwright.config.team import at_or_below
from teamwright.events import Answer, Approval, Call, Message
from teamwright.journal import keys
from teamwright.models.base import ToolDef
from teamwright.text import as_text, parse_object
from teamwright.toolbox.base import Tool

TASK = {"type": "string"}
FINAL = {"type": "boolean", "description": "true if its answer alone completes the request"}
OWN_TOOLS = "own tools"


class State(TypedDict):
    thought: Thought
    results: Annotated[list[Result | Exception], operator.add]
    """What has come of the thought's calls."""


class Assignment(TypedDict):
    thought: Thought
    call: Call


class Supervisor(ReactAgent):
    graph: Graph

    def __init__(self, node: Node, blueprint: Blueprint, agents: Mapping[str, Agent]) -> None:
        super().__init__(node)
        self._tools = blueprint.toolbox.tools
        self._name = node_name(node.id)
        self.workers = {node_name(name): agents[name] for name in node.agents}
        targets = [*self.workers, OWN_TOOLS] if node.tools else [*self.workers]
        direct = any(self._tools[name].return_direct for name in node.tools if name in self._tools)
        builder = StateGraph(State, context_schema=Invocation)
        builder.add_node(self._name, self._route, destinations=(*targets, END)).add_edge(START, self._name)
        for name in targets:
            forwards = direct if name == OWN_TOOLS else node.answer != "compose"
            destinations = (self._name, END) if forwards else (self._name,)
            builder.add_node(name, self._carry_out, input_schema=Assignment, destinations=destinations)
        self.graph = nest(builder.compile(name=node.id), self.workers)
        self._own = OwnGraph(self.graph, self._name, sent=targets)

    def workers_in(self, config: Config) -> tuple[ToolDef, ...]:
        node = config.nodes[self.node.id]
        return tuple(_worker_as_tool(node, name, config.nodes, self._tools) for name in node.agents)

    async def loop(self, invocation: Invocation, thought: Thought) -> Thought:
        state = await self._own.run({"thought": thought}, invocation)
        return _with_results(state["thought"], state["results"])

    async def _route(self, state: State, runtime: Runtime[Invocation]) -> Command[Any]:
        thought = await self.think(runtime.context, _with_results(state["thought"], state["results"]))
        sends, results = [], []
        for call in thought.calls:
            name = node_name(call.name)
            if name in self.workers or self.node.tools:
                sends.append(Send(name if name in self.workers else OWN_TOOLS, Assignment(thought=thought, call=call)))
            else:
                # It names no worker and there are no tools, so it is refused or is on record.
                results.append(await settled(self.act(runtime.context, thought, call)))
        over = thought.answer or any(map(_is_forwarded, results))
        return Command(
            goto=END if over else sends or self._name, update={"thought": thought, "results": Overwrite(results)}
        )

    async def _carry_out(self, state: Assignment, runtime: Runtime[Invocation]) -> Command[Any]:
        result = await settled(self.act(runtime.context, state["thought"], state["call"]))
        return Command(goto=END if _is_forwarded(result) else self._name, update={"results": [result]})

    async def act(self, invocation: Invocation, thought: Thought, call: Call) -> Result:
        if not _is_delegation(invocation, call):
            return await super().act(invocation, thought, call)
        if call.id in thought.refusals:
            return Result(call.id, f"Error: {thought.refusals[call.id]}")
        try:
            return await _delegate(invocation, thought, call)
        except Declined as declined:
            return Result(call.id, str(declined))

    async def shortcut(self, invocation: Invocation) -> Message | None:
        """The delegation that a rule, a sticky worker or a learned route makes."""
        via: Literal["rule", "sticky", "learned"] = "rule"
        worker = await _by_rule(invocation)
        if worker is None:
            via, worker = "sticky", _sticky_worker(invocation)
        if worker is None:
            via, worker = "learned", _learned_worker(invocation)
        if worker is None:
            return None
        arguments = as_text({"task": invocation.task, "final": True})
        call = Call(id=keys.call_id(invocation.scope, 0, 0), name=worker, arguments=arguments)
        return Message(step=0, calls=[call], via=via)


def _with_results(thought: Thought, results: list[Result | Exception]) -> Thought:
    return thought.after(joined(results)) if results else thought


def _is_forwarded(result: Result | Exception) -> bool:
    return isinstance(result, Result) and result.forwarded is not None


def _worker_as_tool(supervisor: Node, name: str, nodes: Mapping[str, Node], tools: Mapping[str, Tool]) -> ToolDef:
    properties = {"task": TASK, "final": FINAL} if supervisor.answer == "auto" else {"task": TASK}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    below = sorted(at_or_below(nodes, [name], reviewers=False))
    hints = [f"{agent} {nodes[agent].description} {' '.join(nodes[agent].examples)}" for agent in below]
    hints += [f"{t} {tools[t].description if t in tools else ''}" for agent in below for t in nodes[agent].tools]
    return ToolDef(name, nodes[name].description or f"The {name} agent.", parameters, "agent", " ".join(hints))


async def _by_rule(invocation: Invocation) -> str | None:
    # A supervisor that was handed the whole request also matches the user's own words.
    whole = invocation.final and invocation.sees_conversation
    texts = [invocation.task, invocation.message] if whole else [invocation.task]
    for rule in invocation.node.routes:
        if any(await search(rule.match, texts)):
            return rule.to
    return None


def _sticky_worker(invocation: Invocation) -> str | None:
    node, turns = invocation.node, [turn for turn in invocation.run.history if not turn.pending]
    chain = turns[-1].chain if node.sticky and turns else []
    if node.id not in chain[:-1]:
        return None
    return _if_safe_to_guess(invocation, chain[chain.index(node.id) + 1])


def _learned_worker(invocation: Invocation) -> str | None:
    run, worker_for = invocation.run, invocation.team.blueprint.learned_routes.get(invocation.id)
    # It reads the task alone, so the task must be all there is to know.
    follows = run.record.turn > 1 or run.history or run.given.history or invocation.earlier
    if worker_for is None or follows or run.given.images or run.given.files:
        return None
    return _if_safe_to_guess(invocation, worker_for(invocation.task))


def _if_safe_to_guess(invocation: Invocation, worker: str | None) -> str | None:
    """The worker, if it exists for this caller and can hand the request back."""
    return worker if worker in invocation.node.agents and invocation.run.config.can_hand_back(worker) else None


def _is_delegation(invocation: Invocation, call: Call) -> bool:
    """Goes by the journal too, since the config may have changed."""
    state = invocation.journal.state
    asked = state.get(keys.approval(call.id, 0), Approval)
    recorded = keys.route(call.id) in state.records or (asked is not None and asked.kind == "delegation")
    return recorded or call.name in invocation.node.agents


async def _delegate(invocation: Invocation, thought: Thought, call: Call) -> Result:
    arguments, mode, state = parse_object(call.arguments), invocation.node.answer, invocation.journal.state
    task = arguments.get("task")
    if not isinstance(task, str) or not task.strip():
        return Result(call.id, f"Error: '{call.name}' needs a `task`, as text.")
    said_final = reading_of(arguments.get("final")) is True
    final = len(thought.calls) == 1 and (mode == "forward" or (mode == "auto" and said_final))
    if thought.step > 1:
        # In the task, it meets the next worker's guardrails and middleware, whatever that worker's type and context.
        before = [reply for reply in state.scopes[invocation.scope].replies if reply.step < thought.step - 1]
        task += await questions.told_to(invocation, (made.id for reply in before for made in reply.calls))
    shown = {"task": task, "final": final} if mode == "auto" else {"task": task}
    done = await delegate(invocation, call.name, call.id, shown, thought.via, final)
    answer = done.answer
    if answer.handed_back:
        said = (
            f"'{call.name}' handed this back as not its job: {answer.value}\nChoose another agent, or answer yourself."
        )
        return Result(call.id, said + await questions.told_to(invocation, [call.id]))
    review = state.unaccepted.get(call.id)
    warning = f"'{review.by}' rejected every version that it saw, last with: {review.feedback}\n" if review else ""
    said = done.note + warning + as_text(answer.value)
    fits = invocation.schema is None or invocation.schema.problem(answer.value) is None
    if done.final and fits and not went_on(invocation, thought):
        return Result(call.id, said, Answer(value=answer.value, chain=[invocation.id, *answer.chain]))
    return Result(call.id, said)
