"""Gives a model a part of a text that is too long to show whole."""

import asyncio

from teamwright.errors import ToolError
from teamwright.text import Json, word_start

PAGE_CHARS = 16_000
MOST_PASSAGES = 8
PROPERTIES = {
    "offset": {"type": "integer", "minimum": 0, "description": "Read on from this character"},
    "query": {"type": "string", "description": "Or get the passages that best fit these words"},
}


async def read(text: str, arguments: Json, size: int = PAGE_CHARS, whole_words: bool = False) -> str:
    """Up to about `size` characters, as arguments that fit `PROPERTIES` ask."""
    query = arguments.get("query", "").strip()
    if query:
        return await asyncio.to_thread(_search, text, query, size)
    return _page(text, int(arguments.get("offset", 0)), size, whole_words)


def _page(text: str, offset: int, size: int, whole_words: bool) -> str:
    if offset and offset >= len(text):
        raise ToolError(f"The text has only {len(text):,} characters.")
    end = offset + size
    after = f"{len(text) - end:,} more characters follow, from offset {end}." if end < len(text) else "This is the end."
    if whole_words:
        offset, end = word_start(text, offset), word_start(text, end)
    return f"{text[offset:end]}\n[{after}]"


def _search(text: str, query: str, size: int) -> str:
    from teamwright.search.passages import PASSAGE_CHARS, cut
    from teamwright.search.words import best_of

    passages = list(cut(text))
    count = max(1, min(MOST_PASSAGES, size // PASSAGE_CHARS))
    best = best_of([passage.text for passage in passages], query, count + 1)
    shown = [f"[At offset {passages[place].offset}]\n{passages[place].text}" for place in best[:count]]
    if len(best) > count:
        shown.append("[More passages match. These are only the best.]")
    return "\n\n".join(shown) or "No passage has these words. Try others, or read from an offset."
