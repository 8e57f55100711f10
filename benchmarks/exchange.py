"""A model call and its reply, the same whichever OpenAI API carried them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Prompt:
    model: str
    tools: dict[str, Json]
    """The JSON Schema of each tool's arguments."""
    messages: list[tuple[str, str]]
    """Role and text. A tool's result has the role `tool`."""

    def texts(self, *roles: str) -> list[str]:
        return [text for role, text in self.messages if role in roles]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[tuple[str, Json]] = field(default_factory=list)
    """Tool names with their arguments."""


Policy = Callable[[Prompt], Reply]
"""Decides a reply from the prompt alone. A ValueError becomes HTTP 400."""
