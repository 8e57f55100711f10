"""Tool filters: each runs before every model call of its agent, and returns the tools to offer."""

import os

from teamwright.context import RunState


def web_needs_a_key(tools: list[str], state: RunState) -> list[str]:
    has_key = os.environ.get("TAVILY_API_KEY", "").strip()
    return [name for name in tools if has_key or name != "web_search"]


def only_with_an_image(tools: list[str], state: RunState) -> list[str]:
    """An image comes with the request or earlier in its thread, or is a chart drawn in this run."""
    return tools if state.images or "draw_chart" in state.tools_used else []
