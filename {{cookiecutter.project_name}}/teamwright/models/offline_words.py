"""Word matching for the offline stand-in."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

from teamwright.models.base import ToolDef

STOP_WORDS = """a about after all also am an and any are as at be been before but by can could d did do does each for
from get give had has have he hello her hi him his how i if in into is it its just let like ll m many me much my need no
not now of on only or our out please re s she should show so some t tell than thank thanks that the their them then
there these they this those to up us use ve want was we were what when where which who whom whose why will with would
you your"""
IGNORED = frozenset(STOP_WORDS.split())
# A word counts most in a name, and least in the text around a tool.
NAME, DESCRIPTION, DETAIL = 2.0, 1.0, 0.6
SEQUENCE = re.compile(r"[,;.]?\s(?:and\s)?(?:then|after that|afterwards),?\s", re.IGNORECASE)
LISTING = re.compile(r",?\sand\s(?:also\s)?|;\s|(?<=\?)\s|,\s", re.IGNORECASE)
QUOTED = re.compile(r"\"([^\"]+)\"|\u201c([^\u201d]+)\u201d|`([^`]+)`|(?<!\w)['\u2018]([^'\u2019\n]+)['\u2019](?!\w)")


def stems(text: str) -> list[str]:
    """The stems of the words that carry meaning, with snake_case and camelCase taken apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.findall(r"[^\W_]+", spaced.replace("e-mail", "email"))
    return [_stem(word[:40]) for word in words if word not in IGNORED]


def spans(text: str, separator: re.Pattern[str]) -> list[tuple[int, int]]:
    """Where the pieces between the separators lie. Quoted text and JSON stay whole."""
    masked = re.sub(r"[{\[].*[}\]]", _blank, QUOTED.sub(_blank, text), flags=re.DOTALL)
    edges = [0, *(edge for found in separator.finditer(masked) for edge in found.span()), len(text)]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if text[start:end].strip()]


def parts(text: str) -> list[str]:
    """The things that a request lists."""
    clauses = [text[start:end] for start, end in spans(text, SEQUENCE)]
    return [clause[start:end].strip() for clause in clauses for start, end in spans(clause, LISTING)]


class Matcher:
    """Ranks tools by the words that they share with a text. A word that few tools have weighs more."""

    def __init__(self, tools: Sequence[ToolDef]) -> None:
        self._tools = [(tool, _profile(tool.name, tool.description, _details(tool))) for tool in tools]
        holders = Counter(term for _, profile in self._tools for term in profile)
        self._rarity = {term: math.log(1 + len(tools) / count) for term, count in holders.items()}

    def ranked(self, text: str) -> list[ToolDef]:
        """The best match, and then those that score at least half as much."""
        terms = _terms(text)
        scored = sorted(((self._score(terms, *entry), entry[0]) for entry in self._tools), key=lambda pair: -pair[0])
        return [tool for score, tool in scored if score and score >= scored[0][0] / 2]

    def _score(self, terms: set[str], tool: ToolDef, profile: dict[str, float]) -> float:
        score = sum(profile[term] * self._rarity[term] for term in sorted(terms & profile.keys()))
        # Of two tools with the same words, the one whose name has nothing else in it is meant.
        name = stems(tool.name)
        return score * (1 + 0.25 * sum(word in terms for word in name) / max(1, len(name)))


def _terms(text: str) -> set[str]:
    """Words, pairs of neighbours, and identifiers as they are written."""
    words = [word for word in stems(text) if not word.isdigit()]
    identifiers = [word for word in re.findall(r"\w+", text.casefold()) if "_" in word]
    return {*words, *map(" ".join, pairwise(words)), *identifiers}


def _details(tool: ToolDef) -> str:
    if tool.kind == "agent":
        return tool.hints
    fields = [(name, field) for name, field in tool.parameters.get("properties", {}).items() if isinstance(field, dict)]
    return " ".join(f"{name} {field.get('description', '')} {field.get('enum', '')}" for name, field in fields)


@lru_cache(maxsize=2000)
def _profile(name: str, description: str, details: str) -> dict[str, float]:
    texts = ((details, DETAIL), (description, DESCRIPTION), (name, NAME))
    return {term: weight for text, weight in texts for term in _terms(text)}


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return str(EnglishStemmer().stemWord(word))


def _blank(found: re.Match[str]) -> str:
    return "_" * len(found[0])
