"""An agent that runs fixed steps: a LangGraph graph that fans each step out to its agents."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, Overwrite, Send

from teamwright.agents import revisions
from teamwright.agents.base import Agent, Draft, Invocation, Revision
from teamwright.agents.branches import joined, nest, node_name, settled
from teamwright.agents.invocation import delegate
from teamwright.agents.own_graph import OwnGraph
from teamwright.config.nodes import Each, Node, step_agents
from teamwright.errors import RunError
from teamwright.events import Answer, Progress
from teamwright.journal import keys
from teamwright.text import as_text

WIDEST_FAN_OUT = 100


class Part(TypedDict):
    """One agent's share of a step."""

    revision: int
    step: int
    index: int
    agent: str
    task: str
    tasks: list[str]
    """Of all the step's parts."""


@dataclass(frozen=True)
class Finished:
    part: Part
    answer: Answer


class State(TypedDict):
    brief: str
    """The pipeline's task, with a reviewer's feedback if there is any."""
    revision: int
    done: Annotated[list[Finished | Exception], operator.add]
    """What has come of the latest step."""


class Pipeline:
    rewrites = False

    def __init__(self, node: Node, agents: Mapping[str, Agent]) -> None:
        self.node = node
        self._steps = [*(f"step {number}" for number in range(1, len(node.steps) + 1)), END]
        self._names: list[dict[str, str]] = []
        """For each step, the node of each of its agents."""
        builder = StateGraph(State, context_schema=Invocation).add_edge(START, self._steps[0])
        members: dict[str, Agent] = {}
        for number, step in enumerate(node.steps):
            names = {name: node_name(name) for name in step_agents(step)}
            names |= {agent: f"{name} in step {number + 1}" for agent, name in names.items() if name in members}
            builder.add_node(self._steps[number], partial(self._begin, number), destinations=tuple(names.values()))
            for agent, name in names.items():
                builder.add_node(name, _carry_out, input_schema=Part).add_edge(name, self._steps[number + 1])
                members[name] = agents[agent]
            self._names.append(names)
        self.graph = nest(builder.compile(name=node.id), members)
        self._own = OwnGraph(self.graph, self._steps[0], sent=members)

    async def work(self, invocation: Invocation, revision: Revision | None) -> Draft:
        start = State(brief=invocation.task, revision=0, done=[])
        if revision:
            start["brief"] += f"\n\nThe last answer was:\n{as_text(revision.draft.answer.value)}\n\n{revision.feedback}"
            start["revision"] = revision.number
        state = await self._own.run(start, invocation)
        done, last = _in_order(state["done"]), self.node.steps[-1]
        if isinstance(last, str):
            return Draft(Answer(value=done[0].answer.value, chain=[self.node.id, *done[0].answer.chain]), invocation)
        return Draft(Answer(value=_report(last, done), chain=[self.node.id]), invocation)

    async def _begin(self, number: int, state: State, runtime: Runtime[Invocation]) -> Command[Any]:
        invocation, steps = runtime.context, self.node.steps
        step, done, revision = steps[number], _in_order(state["done"]), state["revision"]
        if isinstance(step, Each):
            work = [(step.agent, as_text(item)) for item in _items(self.node.id, step, done)]
        else:
            task = f"{state['brief']}\n\n{_report(steps[number - 1], done)}" if number else state["brief"]
            work = [(agent, task) for agent in step_agents(step)]
        progress = Progress(step=number + 1, steps=len(steps), agents=[agent for agent, _ in work])
        recorded = await invocation.journal.mark(keys.progress(invocation.scope, revision, number), progress)
        if recorded.agents != progress.agents:
            raise invocation.run.play.config_changed(f"step {number + 1} of '{self.node.id}' is no longer what it was")
        tasks = [task for _, task in work]
        sends = [
            Send(
                self._names[number][agent],
                Part(revision=revision, step=number, index=index, agent=agent, task=task, tasks=tasks),
            )
            for index, (agent, task) in enumerate(work)
        ]
        return Command(goto=sends or self._steps[number + 1], update={"done": Overwrite([])})


async def _carry_out(state: Part, runtime: Runtime[Invocation]) -> dict[str, Any]:
    return {"done": [await settled(_finish(runtime.context, state))]}


async def _finish(invocation: Invocation, part: Part) -> Finished:
    steps = invocation.node.steps
    call_id = keys.call_id(invocation.scope, part["revision"], part["step"], part["index"])
    final = part["step"] == len(steps) - 1 and isinstance(steps[-1], str)
    schema = invocation.schema if final else None
    if invocation.earlier and isinstance(steps[part["step"]], Each):
        invocation = replace(
            invocation, earlier=revisions.for_item(invocation.earlier, part["agent"], part["task"], part["tasks"])
        )
    done = await delegate(invocation, part["agent"], call_id, {"task": part["task"]}, "pipeline", final, schema)
    return Finished(part, done.answer)


def _in_order(outcomes: list[Finished | Exception]) -> list[Finished]:
    return sorted(joined(outcomes), key=lambda finished: finished.part["index"])


def _items(pipeline: str, step: Each, done: list[Finished]) -> list[Any]:
    values = [finished.answer.value for finished in done]
    lists = [value.get(step.each) if isinstance(value, dict) else None for value in values]
    if not all(isinstance(found, list) for found in lists):
        raise RunError(f"'{pipeline}' cannot fan out: the previous answer has no list '{step.each}'.", "model_error")
    items = [item for found in lists for item in found or () if as_text(item).strip()]
    if len(items) > WIDEST_FAN_OUT:
        message = f"'{pipeline}' got {len(items)} items in '{step.each}', and may fan out over {WIDEST_FAN_OUT}."
        raise RunError(message, "limit_reached")
    return items


def _report(step: str | list[str] | Each, done: list[Finished]) -> str:
    sections = []
    for finished in done:
        about = f", on: {finished.part['task']}" if isinstance(step, Each) else ""
        sections.append(f"From {finished.part['agent']}{about}\n{as_text(finished.answer.value)}")
    return "\n\n".join(sections) or "The previous step had nothing to do."
