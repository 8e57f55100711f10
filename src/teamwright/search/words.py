"""Ranks texts by the words that they share with a query: BM25, from SQLite's FTS5."""

import heapq
import math
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from teamwright.search.terms import BEGINNING, fold, terms
from teamwright.words import STOP_WORDS

LONGEST_QUERY = 2000
MOST_TERMS = 200
MOST_PAIRS = 20
MOST_SCORED = 10_000
SHORTLIST, SHORTLIST_TERMS = 50, 50
ADD = "INSERT INTO words (rowid, terms) VALUES (?, ?)"
_TOKENIZER = f"porter ascii tokenchars '{BEGINNING}'"
TABLE = f'CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(terms, tokenize = "{_TOKENIZER}")'
_EMPTY_TERMS = frozenset(terms(" ".join(STOP_WORDS)))


class WordIndex:
    """Texts in memory. Building it takes time in proportion to their size, and any thread may search it."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute(TABLE)
        with self._database:
            self._database.executemany(ADD, enumerate(map(spelt, texts)))

    def best(self, query: str, count: int) -> list[int]:
        """The positions of up to `count` texts, best first. Texts that share no word with the query are left out."""
        return list(self.scores(query, count))

    def scores(self, query: str, count: int) -> dict[int, float]:
        with self._lock:
            return scores(self._database, query, count)


def best_of(texts: Sequence[str], query: str, count: int) -> list[int]:
    """As `WordIndex.best`, for one search. Only the likeliest texts are indexed, since that takes most of the time."""
    places = _shortlist(texts, query) if len(texts) > SHORTLIST else range(len(texts))
    return [places[found] for found in WordIndex(texts[place] for place in places).best(query, count)]


def _shortlist(texts: Sequence[str], query: str) -> list[int]:
    """The texts that hold most of the query's rarer terms. A term counts again where it is a whole word."""
    folded = [fold(text) for text in texts]
    asked = [fold(term).removesuffix(BEGINNING) for term in terms(query[:LONGEST_QUERY])]
    # A beginning has four letters, and so misses the stem of "cats" or "running".
    wanted = dict.fromkeys(asked + [term[:3] for term in asked])
    weights = [0.0] * len(texts)
    for term in list(wanted)[:SHORTLIST_TERMS]:
        # A pattern that starts with its text is found many times faster than one that starts by looking behind.
        whole = re.compile("{0}(?<![a-z0-9]{0})(?![a-z0-9])".format(re.escape(term)))
        holders = [place for place, text in enumerate(folded) if term in text]
        for found in (holders, [place for place in holders if whole.search(folded[place])]):
            for place in found:
                weights[place] += math.log(1 + len(texts) / len(found))
    return sorted(heapq.nlargest(SHORTLIST, range(len(texts)), key=weights.__getitem__))


def spelt(text: str) -> str:
    """What `ADD` takes for a text."""
    return " ".join(terms(text))


def scores(database: sqlite3.Connection, query: str, count: int, among: str = "", **values: str) -> dict[int, float]:
    """The best rows of `words`, in order. `among` is a SELECT of the rows that count, and takes the `values`."""
    asked = terms(query[:LONGEST_QUERY])
    wanted = list(dict.fromkeys(asked))[:MOST_TERMS]
    telling = [term for term in wanted if term not in _EMPTY_TERMS] or wanted
    if not telling:
        return {}
    total = database.execute("SELECT count(*) FROM words_docsize").fetchone()[0]
    if total <= MOST_SCORED:
        # Even small words tell something where few texts hold them, alone or as a pair such as "your name".
        pairs = [f"{one} {other}" for one, other in pairwise(asked[:MOST_PAIRS]) if BEGINNING not in other]
        others = [term for term in dict.fromkeys(wanted + pairs) if term not in telling]
        rare = total // 20
        telling = telling + [term for term in others if 0 < _holders(database, term, rare + 1) <= rare]
    elif not among:
        telling, wanted = _affordable(database, telling, wanted)
    # A text must hold a telling term. Those count twice, and the others only help to rank it.
    match = f"({_any_of(telling)}) AND ({_any_of(wanted)})"
    only = among and f"AND +rowid IN ({among})"
    found = f"SELECT rowid, -bm25(words) FROM words WHERE words MATCH :match {only} ORDER BY 2 DESC, 1 LIMIT :count"
    return dict(database.execute(found, {**values, "match": match, "count": count}))


def _affordable(database: sqlite3.Connection, telling: list[str], wanted: list[str]) -> tuple[list[str], list[str]]:
    """Among very many texts, the common terms take most of the time and add least to a score."""
    holders = {term: _holders(database, term, 2 * MOST_SCORED) for term in wanted}
    rarest = sorted(filter(holders.get, telling), key=holders.__getitem__) or telling
    totals = accumulate(holders[term] for term in rarest)
    kept = [term for term, total in zip(rarest, totals, strict=True) if total <= MOST_SCORED] or rarest[:1]
    return kept, [term for term in wanted if term in kept or holders[term] < 2 * MOST_SCORED]


def _holders(database: sqlite3.Connection, term: str, most: int) -> int:
    counted = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    return int(database.execute(counted, (_any_of([term]), most)).fetchone()[0])


def _any_of(wanted: list[str]) -> str:
    # Quoted, so that a query's AND or NEAR is a word. A term holds no quotes.
    return " OR ".join(f'"{term}"' for term in wanted)
