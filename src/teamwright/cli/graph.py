"""`graph`: the team as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from typing import Annotated

import typer

from teamwright.agents.blueprint import Blueprint, load_blueprint
from teamwright.cli.terminal import out
from teamwright.config.nodes import Each, Node, step_agents
from teamwright.settings import Settings

SHAPES = {
    "supervisor": '{{"%s"}}',
    "pipeline": '[["%s"]]',
    "react_agent": '["%s"]',
    "graph": '[/"%s"/]',
    "remote": '>"%s"]',
    "tool": '(["%s"])',
}


def graph(context: typer.Context, tools: Annotated[bool, typer.Option(help="Draw the tools too.")] = True) -> None:
    """Print the team as a Mermaid flowchart."""
    out("\n    ".join(["flowchart TD", *_lines(load_blueprint(Settings.load(context.obj), check_models=False), tools)]))


def _lines(blueprint: Blueprint, with_tools: bool) -> Iterator[str]:
    nodes = blueprint.config.nodes
    # Ids are numbered, since a name may be one of Mermaid's keywords, such as `end`.
    agents = {name: f"a{number}" for number, name in enumerate(nodes)}
    used = dict.fromkeys(name for node in nodes.values() for name in node.tools if with_tools)
    tools = {name: f"t{number}" for number, name in enumerate(used)}
    for name, node in nodes.items():
        yield agents[name] + SHAPES[node.type] % _label(name, bool(node.approval))
    for name, tool_id in tools.items():
        tool = blueprint.toolbox.tools.get(name)
        yield tool_id + SHAPES["tool"] % _label(name, bool(tool and tool.approval))
    for name, node in nodes.items():
        for callee, text in _edges(node):
            label = f'|"{_label(text)}"|' if text else ""
            yield f"{agents[name]} -->{label} {agents[callee]}"
        yield from (f"{agents[name]} -.- {tools[tool]}" for tool in node.tools if with_tools)


def _edges(node: Node) -> Iterator[tuple[str, str]]:
    for agent in node.agents:
        yield agent, ", ".join(f"/{rule.match.pattern}/" for rule in node.routes if rule.to == agent)
    for number, step in enumerate(node.steps, 1):
        for agent in step_agents(step):
            yield agent, f"step {number}" + (f", each of {step.each}" if isinstance(step, Each) else "")
    if node.review:
        yield node.review.by, "review"


def _label(text: str, approval: bool = False) -> str:
    """Mermaid reads labels as Markdown and HTML, so all but plain characters become its entity codes."""
    escaped = re.sub(r"[^A-Za-z0-9_ ,./-]|\b_+|_+\b", lambda found: "".join(f"#{ord(c)};" for c in found[0]), text)
    return f"{escaped} (approval)" if approval else escaped
