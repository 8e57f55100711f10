"""Works out which agents and tools exist for a caller, from the roles that `allow` names."""

from collections.abc import Collection, Mapping

from teamwright.config.draft import Draft
from teamwright.config.nodes import Node, callers_of


def admits(allow: Collection[str] | None, roles: Collection[str]) -> bool:
    return allow is None or any(role in roles for role in allow)


def hidden_agents(nodes: Mapping[str, Node], roles: Collection[str]) -> dict[str, str | None]:
    """The agents that do not exist for these roles, each with the step or reviewer that is the reason, if one is.

    A supervisor can do without a worker. A pipeline cannot skip a step, nor an author its review.
    """
    hidden: dict[str, str | None] = {name: None for name, node in nodes.items() if not admits(node.allow, roles)}
    above = callers_of(nodes)
    waiting = list(hidden)
    while waiting:
        name = waiting.pop(0)
        below = [one for one in nodes[name].callees if all(caller in hidden for caller in above[one])]
        needing = [one for one in above.get(name, ()) if name in _needs(nodes[one])]
        for other, reason in (dict.fromkeys(below) | dict.fromkeys(needing, name)).items():
            if other in nodes and other not in hidden:
                hidden[other] = reason
                waiting.append(other)
    return hidden


def _needs(node: Node) -> list[str]:
    if node.steps:
        return node.callees
    return [node.review.by] if node.review else []


def note_narrowed(draft: Draft) -> None:
    """Says where one agent's `allow` also closes the pipeline or the author that needs it."""
    nodes = {name: entry.spec for name, entry in draft.nodes.items()}
    named = sorted({role for node in nodes.values() for role in node.allow or ()})
    reasons: dict[str, str] = {}
    for roles in [[], *([role] for role in named)]:
        reasons |= {name: reason for name, reason in hidden_agents(nodes, roles).items() if reason}
    for name, needed in reasons.items():
        draft.nodes[name].place.note(
            f"'{name}' cannot work without '{needed}', so for a caller who may not use '{needed}', neither '{name}' "
            "nor the agents that only it calls exist. Give it the same 'allow' to say so."
        )
