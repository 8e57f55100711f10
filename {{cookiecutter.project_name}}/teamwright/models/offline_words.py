"""Word matching for the offline stand-in."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from teamwright.models.base import ToolDef
from teamwright.words import STOP_WORDS, stem

# A word counts most in a name, and least in the text around a tool.
NAME, DESCRIPTION, DETAIL = 2.0, 1.0, 0.6
SEQUENCE = re.compile(r"[,;.]?\s(?:and\s)?(?:then|after that|afterwards),?\s", re.IGNORECASE)
LISTING = re.compile(r",?\sand\s(?:also\s)?|;\s|(?<=\?)\s|,\s", re.IGNORECASE)
QUESTION = re.compile(r"\s*(wh(at|ich|o|om|ose|en|ere|y)|how|is|are|was|were|does|did|has|do (i|we|you))\b", re.I)
STATES = re.compile(r"\b(is|are|was|were|has|had)\b", re.IGNORECASE)
DENIED = re.compile(r"(?:\bnot|n['\u2019]t|\bdont|\bnever)\s+(?:(?:ever|want|to|you)\s+){0,3}(\w+)", re.IGNORECASE)
QUOTED = re.compile(r"\"([^\"]+)\"|\u201c([^\u201d]+)\u201d|`([^`]+)`|(?<!\w)['\u2018]([^'\u2019\n]+)['\u2019](?!\w)")


def stems(text: str) -> list[str]:
    """The stems of the words that carry meaning, with snake_case and camelCase taken apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.findall(r"[^\W_]+", spaced.replace("e-mail", "email"))
    return [stem(word) for word in words if word not in STOP_WORDS]


def stem_set(text: str) -> frozenset[str]:
    return frozenset(stems(text))


# These say which or how many, and nothing of what a request is about.
VAGUE = stem_set("best worst top most least first last next new good time number one two overall")
ACTIONS = stem_set(
    """add book buy cancel change charge create delete drop edit erase forget import insert move pay publish refund
    remove rename renew reserve save send set switch transfer turn update upload write"""
)


def acts(tool: ToolDef) -> bool:
    """Whether the tool changes something, going by the verb that its description or name starts with."""
    return tool.kind == "tool" and not ACTIONS.isdisjoint((stems(tool.description) or stems(tool.name))[:1])


def vocabulary(tool: ToolDef) -> set[str]:
    return set(_profile(tool.name, tool.description, _details(tool)))


def may_run(tool: ToolDef, text: str) -> bool:
    """Only an order runs a tool that changes something, and an order to change something runs no other tool."""
    if tool.kind != "tool":
        return True
    words, own = stems(text), vocabulary(tool)
    if not acts(tool):
        opening = stem_set(" ".join(text.casefold().replace("please", "").split()[:1]))
        return opening & ACTIONS <= own
    bare = QUOTED.sub(" ", text)
    refused = any(stem(word.casefold()) in own for word in DENIED.findall(bare))
    # A first word is taken for a verb, as in "Email the team", unless the sentence has another.
    verbs = {*([] if STATES.search(bare) else words[:1]), *stems(tool.name)[:1]} | ACTIONS
    ordered = tool.name in text or not own.isdisjoint(verbs.intersection(words))
    return ordered and not refused and not QUESTION.match(text)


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
        fitting = [(tool, words) for tool, words in self._tools if (terms & words.keys()) - VAGUE]
        scored = [(self._score(terms, tool, words), tool) for tool, words in fitting if may_run(tool, text)]
        scored.sort(key=lambda pair: -pair[0])
        return [tool for score, tool in scored if score >= scored[0][0] / 2]

    def leaves(self, tool: ToolDef, text: str) -> bool:
        """Whether the text has a word that other tools know and this one does not."""
        return bool((stem_set(text) & self._rarity.keys()) - vocabulary(tool) - VAGUE)

    def _score(self, terms: set[str], tool: ToolDef, profile: dict[str, float]) -> float:
        score = sum(profile[term] * self._rarity[term] for term in sorted(terms & profile.keys()))
        # Of two tools with the same words, the one whose name has nothing else in it is meant.
        name = stems(tool.name)
        return score * (1 + 0.25 * sum(word in terms for word in name) / max(1, len(name)))


def _terms(text: str) -> set[str]:
    """Words, pairs of neighbours, and identifiers as they are written."""
    words = [word for word in stems(text) if not word.isdigit()]
    identifiers = [word for word in re.findall(r"\w+", text.casefold()) if "_" in word]
    # "Member 12" asks for a tool that takes a `member_id`.
    identifiers += [f"{word}_id" for word in re.findall(r"\b(\w+) #?\d", text.casefold())]
    counted = ["number"] if "how many" in text.casefold() else []
    return {*words, *map(" ".join, pairwise(words)), *identifiers, *counted}


def _details(tool: ToolDef) -> str:
    if tool.kind == "agent":
        return tool.hints
    fields = [(name, field) for name, field in tool.parameters.get("properties", {}).items() if isinstance(field, dict)]
    return " ".join(f"{name} {field.get('description', '')} {field.get('enum', '')}" for name, field in fields)


@lru_cache(maxsize=2000)
def _profile(name: str, description: str, details: str) -> dict[str, float]:
    texts = ((details, DETAIL), (description, DESCRIPTION), (name, NAME))
    ids = dict.fromkeys(re.findall(r"\w+_id\b", details), NAME)
    return {term: weight for text, weight in texts for term in _terms(text)} | ids


def _blank(found: re.Match[str]) -> str:
    return "_" * len(found[0])
