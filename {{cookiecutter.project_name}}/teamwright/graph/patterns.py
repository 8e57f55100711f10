"""Searches a caller's text with a developer's pattern, which may take minutes on the wrong text."""

import re
from functools import cache
from typing import Any

# The search holds up every other request.
SECONDS = 0.25


def found(pattern: re.Pattern[str], text: str) -> bool | None:
    """None if the search took too long."""
    try:
        return _interruptible(pattern).search(text, timeout=SECONDS) is not None
    except TimeoutError:
        return None


@cache
def _interruptible(pattern: re.Pattern[str]) -> Any:
    import regex

    return regex.compile(pattern.pattern, regex.IGNORECASE if pattern.flags & re.IGNORECASE else 0)
