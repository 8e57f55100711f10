"""Word matching for the offline stand-in."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from snowballstemmer.english_stemmer import EnglishStemmer

from teamwright.models.base import ToolDef

STOP_WORDS = """a about after all also am an and any are as at be been before but by can could d did do does each for
from get give had has have he hello her hi him his how i if in into is it its just let like ll m many me much my need no
not now of on one only or our out please re s she should show so some t tell than thank thanks that the their them then
there these they this those to up us use ve want was we were what when where which who whom whose why will with would
you your"""
IGNORED = frozenset(STOP_WORDS.split())
# A word counts most in a name and least in the text around a tool.
NAME, DESCRIPTION, DETAIL = 2.0, 1.0, 0.6
SEQUENCE = re.compile(r"[,;.]?\s+(?:and\s+)?(?:then|after that|afterwards),?\s+", re.IGNORECASE)
LISTING = re.compile(r"(,?\s+and\s+(?:also\s+)?|;\s+|(?<=\?)\s+)", re.IGNORECASE)
QUOTED = re.compile(
    r'"([^"\n]{1,2000})"|“([^”\n]{1,2000})”|`([^`\n]{1,2000})`|(?<!\w)[\'‘]([^\'’\n]{1,2000})[\'’](?!\w)'
)  # noqa: RUF001


def stems(text: str) -> list[str]:
    """The stems of the words that carry meaning, with snake_case and camelCase taken apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    return [stem(word) for word in re.findall(r"[^\W_]+", spaced) if word not in IGNORED]


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    return str(EnglishStemmer().stemWord(word[:40]))


def split(text: str, separator: re.Pattern[str]) -> list[str]:
    """The pieces of `text` and, between them, the separators. Quoted text stays whole."""
    masked = QUOTED.sub(lambda found: "_" * len(found[0]), text)
    edges = [0, *(edge for found in separator.finditer(masked) for edge in found.span()), len(text)]
    return [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


class Matcher:
    """Ranks tools by the words that they share with a text. A word that few tools have weighs more."""

    def __init__(self, tools: Sequence[ToolDef]) -> None:
        self._tools = [(tool, _profile(tool.name, tool.description, _details(tool))) for tool in tools]
        holders = Counter(word for _, profile in self._tools for word in profile)
        self._rarity = {word: math.log(1 + len(tools) / count) for word, count in holders.items()}

    def ranked(self, text: str) -> list[ToolDef]:
        """The tools that match at all, best first."""
        words = stems(text)
        terms = {*words, *_pairs(words)}
        scored = [(self._score(terms, tool, profile), tool) for tool, profile in self._tools]
        return [tool for score, tool in sorted(scored, key=lambda pair: -pair[0]) if score]

    def _score(self, terms: set[str], tool: ToolDef, profile: dict[str, float]) -> float:
        score = sum(profile[term] * self._rarity[term] for term in sorted(terms & profile.keys()))
        # Of two tools with the same words, the one whose name has nothing else in it is meant.
        name = stems(tool.name)
        return score * (1 + 0.25 * sum(word in terms for word in name) / max(1, len(name)))


def _details(tool: ToolDef) -> str:
    if tool.kind == "agent":
        return tool.hints
    fields = [(name, field) for name, field in tool.parameters.get("properties", {}).items() if isinstance(field, dict)]
    return " ".join(f"{name} {field.get('description', '')} {field.get('enum', '')}" for name, field in fields)


@lru_cache(maxsize=2000)
def _profile(name: str, description: str, details: str) -> dict[str, float]:
    profile: dict[str, float] = {}
    for text, weight in ((details, DETAIL), (description, DESCRIPTION), (name, NAME)):
        words = stems(text)
        profile |= dict.fromkeys((word for word in words if not word.isdigit()), weight)
        profile |= dict.fromkeys(_pairs(words), weight / 2)
    # Names such as `agent_one` and `agent_two` differ only in words that are otherwise ignored.
    return profile


def _pairs(words: list[str]) -> list[str]:
    return [f"{first} {second}" for first, second in zip(words, words[1:], strict=False)]  # noqa: RUF007
