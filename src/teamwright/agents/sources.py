"""Picks out what a search found, for `run.sources`."""

from contextlib import suppress
from typing import Any

from teamwright.agents.base import Invocation
from teamwright.agents.extensions import may_redact
from teamwright.text import Json, parse_object, shorten

LISTS = {"documents": "matches", "web_search": "results"}
"""By built-in tool, the key of its result that lists what it found."""
PLACES = {"page": int, "slide": int, "sheet": str, "heading": str}
MOST_AT_ONCE = 50


def found_in(invocation: Invocation, tool: str, result: Any) -> list[Any]:
    config = invocation.team.blueprint.config
    spec = config.tools.get(tool)
    key = LISTS.get(spec.builtin or "") if spec else None
    if tool in config.models and config.models[tool].tools:
        key = "sources"
    if key and isinstance(result, str):
        # The cache keeps a long result as its text.
        with suppress(ValueError):
            result = parse_object(result)
    found = result.get(key) if key and isinstance(result, dict) else None
    return found if isinstance(found, list) else []


async def cleared(invocation: Invocation, found: list[Any]) -> list[Json]:
    """End users see these, so each must pass the output guardrails. What middleware would take out is not known."""
    if not found or any(map(_may_hide, invocation.lineage())):
        return []
    shaped = [_source(one) for one in found[:MOST_AT_ONCE] if isinstance(one, dict)]
    sources: list[Json] = invocation.team.redact.certain.value(list(filter(None, shaped)))
    gate = invocation.gate
    if gate is None:
        return sources
    return [source for source in sources if await gate.objection_to_showing([source]) is None]


def _may_hide(level: Invocation) -> bool:
    return level.agent.rewrites and any(map(may_redact, level.team.blueprint.middleware.get(level.id, ())))


def _source(found: Json) -> Json | None:
    url, title = str(found.get("url") or ""), shorten(str(found.get("title") or ""), 300)
    text = shorten(str(found.get("text") or found.get("content") or ""), 2000)
    if url:
        # Clients make a link of it.
        return {"url": url, "title": title or url, "text": text} if url.startswith(("http://", "https://")) else None
    # A hosted file search gives the file's name as the title.
    path = str(found.get("path") or title)
    place = {name: found[name] for name, kind in PLACES.items() if isinstance(found.get(name), kind)}
    return {"path": path, **place, "text": text} if path else None
