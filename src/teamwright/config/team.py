"""Checks how the agents of nodes.json refer to each other and to tools."""

import re
from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from teamwright.config.declared import json_types
from teamwright.config.draft import NODES, TOOLS, Draft
from teamwright.config.entries import Entry
from teamwright.config.nodes import Each, Node, Step, callers_of
from teamwright.config.report import Place
from teamwright.config.schema import Schema
from teamwright.config.tools import split_listed
from teamwright.errors import nearest

WITH_MODEL = ("supervisor", "react_agent")
APPLIES_TO = {
    **dict.fromkeys(("agents", "answer", "routes", "sticky", "learned_routes"), ("supervisor",)),
    **dict.fromkeys(("tools", "tool_filter", "tool_search", "skills", "middleware", "hand_back"), WITH_MODEL),
    "steps": ("pipeline",),
    "graph_path": ("graph",),
    **dict.fromkeys(("url", "headers"), ("remote",)),
    **dict.fromkeys(("idempotent", "read_only"), ("graph", "remote")),
}
NEEDS = {"supervisor": "agents", "pipeline": "steps", "graph": "graph_path", "remote": "url"}
EXAMPLES = {"graph": "tools.mine.graph", "remote": "https://example.com/a2a/desk"}


def check_team(draft: Draft, schemas: Mapping[str, Schema]) -> None:
    for entry in draft.nodes.values():
        _check_keys(entry)
        for name, place in _references(entry):
            if name not in draft.nodes:
                draft.unknown(place, "agent", name, draft.nodes.keys() - {entry.spec.id}, NODES)
        _check_repeats(entry.spec.agents, entry.place / "agents")
        _check_tools(draft, entry)
        _check_routes(draft, entry)
        _check_steps(draft, entry, schemas)
        reviewer = draft.nodes.get(entry.spec.review.by) if entry.spec.review else None
        if reviewer and reviewer.spec.type == "pipeline":
            (entry.place / "review" / "by").problem(f"'{reviewer.spec.id}' is a pipeline, which cannot be a reviewer.")
    _check_cycles(draft)


def _check_keys(entry: Entry[Node]) -> None:
    node = entry.spec
    if "type" in entry.lost:
        return
    for key, types in APPLIES_TO.items():
        if node.type not in types and getattr(node, key) != Node.model_fields[key].default:
            (entry.place / key).problem(f"does not apply to a {node.type}, only to a {' or a '.join(types)}.")
    for name, value in node.headers.items():
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and value.isascii() and value.strip().isprintable()):
            (entry.place / "headers" / name).problem("cannot be sent: a header is one line of ASCII.")
    needed = NEEDS.get(node.type)
    if needed and not getattr(node, needed) and needed not in entry.lost:
        what = f"one, such as '{EXAMPLES[node.type]}'" if node.type in EXAMPLES else "at least one"
        (entry.place / needed).problem(f"a {node.type} needs {what}.")


def _references(entry: Entry[Node]) -> Iterator[tuple[str, Place]]:
    node, place = entry.spec, entry.place
    yield from ((name, place / "agents" / index) for index, name in enumerate(node.agents))
    for index, step in enumerate(node.steps):
        at = place / "steps" / index
        if isinstance(step, list):
            yield from ((name, at / position) for position, name in enumerate(step))
        else:
            yield (step.agent, at / "agent") if isinstance(step, Each) else (step, at)
    if node.review:
        yield node.review.by, place / "review" / "by"


def _check_repeats(names: list[str], place: Place) -> None:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            (place / index).problem(f"'{name}' is listed twice.")
        seen.add(name)


def _check_tools(draft: Draft, entry: Entry[Node]) -> None:
    groups = dict.fromkeys(draft.servers, "MCP server") | dict.fromkeys(draft.apis, "API")
    for index, name in enumerate(entry.spec.tools):
        if name in draft.tools:
            continue
        place = entry.place / "tools" / index
        server, tool = split_listed(name, groups)
        if name in draft.nodes:
            place.problem(f"'{name}' is an agent's id, so no tool can have that name. Delegate through 'agents'.")
        elif server in groups:
            if not tool or ("*" in tool and tool != "*"):
                place.problem(
                    f"'{server}' is an {groups[server]}. Write '{server}.*', or '{server}.' and a tool's name."
                )
        elif "." in name:
            draft.unknown(place, "MCP server or API" if draft.apis else "MCP server", server, groups, TOOLS)
        else:
            draft.unknown(place, "tool", name, draft.tools, TOOLS)


def _check_routes(draft: Draft, entry: Entry[Node]) -> None:
    node = entry.spec
    if node.type != "supervisor" or "agents" in entry.lost:
        return
    # A target that exists may be the very one that is misspelt in `agents`.
    misspelt = any(name not in draft.nodes for name in node.agents)
    for index, route in enumerate(node.routes):
        if route.to not in node.agents and not (misspelt and route.to in draft.nodes):
            place = entry.place / "routes" / index / "to"
            place.problem(
                f"{place.show(route.to)} is not one of this supervisor's agents. {nearest(route.to, node.agents)}"
            )


def _check_steps(draft: Draft, entry: Entry[Node], schemas: Mapping[str, Schema]) -> None:
    for index, step in enumerate(entry.spec.steps):
        place = entry.place / "steps" / index
        if isinstance(step, list):
            _check_repeats(step, place)
        elif isinstance(step, Each) and index == 0:
            place.problem("'each' cannot be the first step: it takes a list from the previous step's answer.")
        elif isinstance(step, Each):
            _check_each(draft, step.each, entry.spec.steps[index - 1], place / "each", schemas)


def _check_each(draft: Draft, field: str, step: Step, place: Place, schemas: Mapping[str, Schema]) -> None:
    steps = draft.last_steps(step)
    previous = next((name for name in steps if isinstance(name, str) and name in schemas), steps[-1])
    if not isinstance(previous, str):
        place.problem(f"the previous step ends in several answers, so there is no one '{field}' to fan out over.")
    elif previous in schemas:
        fields = schemas[previous].json.get("properties", {})
        lists = [name for name, schema in fields.items() if "array" in json_types(schema)]
        if field not in lists:
            place.problem(f"the output_schema of '{previous}' has no list {place.show(field)}. {nearest(field, lists)}")
    elif previous in draft.nodes and not _schema_in_doubt(draft, previous):
        example = f'{{"name": "{previous}", "output_schema": {{"structure": {{"{field}": "list"}}}}}}'
        place.problem(f"'{previous}' has no output_schema with the list '{field}'. Add {example} to tools.json.")


def _schema_in_doubt(draft: Draft, agent: str) -> bool:
    """Whether the agent may have been meant to have a schema that another problem took away."""
    answer = draft.answers.get(agent)
    written = answer is not None and (answer.spec.output_schema is not None or "output_schema" in answer.lost)
    return written or TOOLS in draft.incomplete or draft.nodes[agent].spec.type == "pipeline"


def _check_cycles(draft: Draft) -> None:
    """A depth-first search without recursion, since teams nest to any depth."""
    done: set[str] = set()
    for root, entry in draft.nodes.items():
        path = {} if root in done else {root: _references(entry)}
        while path:
            name, place = next(path[next(reversed(path))], (None, entry.place))
            if name is None:
                done.add(path.popitem()[0])
            elif name in path:
                cycle = [*list(path)[list(path).index(name) :], name]
                place.problem(f"agents call each other in a cycle: {' -> '.join(cycle)}.")
            elif name in draft.nodes and name not in done:
                path[name] = _references(draft.nodes[name])


def at_or_below(nodes: Mapping[str, Node], starts: Iterable[str], *, reviewers: bool = True) -> set[str]:
    found: set[str] = set()
    waiting = list(starts)
    while waiting:
        if (name := waiting.pop()) in nodes and name not in found:
            found.add(name)
            waiting += nodes[name].callees if reviewers else nodes[name].children
    return found


def public_agents(nodes: Mapping[str, Node]) -> frozenset[str]:
    """By default, an agent is not public if calling it would get around an approval or a guardrail."""
    guarded = {name for name, node in nodes.items() if (rails := node.guardrails) and (rails.input or rails.output)}
    gated = [name for name, node in nodes.items() if node.approval]
    hidden = at_or_below(
        nodes, [*gated, *(child for name in guarded for child in nodes[name].children)], reviewers=False
    )
    callers = callers_of(nodes)
    try:
        for name in TopologicalSorter(callers).static_order():
            if name in callers and all(caller in hidden or caller in guarded for caller in callers[name]):
                hidden.add(name)
    except CycleError:
        return frozenset()
    return frozenset(
        name for name, node in nodes.items() if (name not in hidden if node.public is None else node.public)
    )
