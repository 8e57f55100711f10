"""Ranks passages by their embeddings and their words together."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from teamwright.errors import ToolError
from teamwright.search.shelf import Shelf
from teamwright.search.words import LONGEST_QUERY

if TYPE_CHECKING:
    from teamwright.search.index import Track

BATCH = 32
CANDIDATES = 100
WORDS_WEIGHT = 0.7
UNFINISHED = "The embeddings are still being made."
Vectors = NDArray[np.float32]
Embed = Callable[[list[str]], Sequence[Any]]
"""Gives a vector for each text, or raises ToolError."""
_NONE: tuple[NDArray[np.int64], Vectors] = np.empty(0, np.int64), np.empty(0, np.float32)


class Meaning:
    def __init__(self, embed_passages: Embed, embed_query: Embed) -> None:
        self._embed_passages, self._embed_query = embed_passages, embed_query
        self._lock = threading.Lock()
        self._version: object = None
        self._loaded = _NONE
        self._not_ready: str | None = UNFINISHED

    def update(self, shelf: Shelf, track: "Track") -> None:
        missing = shelf.without_vectors()
        if missing:
            self._not_ready = self._not_ready or UNFINISHED
        # A batch is padded to its longest text.
        digests = sorted(missing, key=lambda digest: len(missing[digest]))
        for start in track(range(0, len(digests), BATCH), "Embedding"):
            batch = digests[start : start + BATCH]
            try:
                vectors = _unit(self._embed_passages([missing[digest] for digest in batch]))
            except ToolError as error:
                self._not_ready = str(error)
                raise
            shelf.put_vectors(zip(batch, (vector.tobytes() for vector in vectors), strict=True))
        self._not_ready = None

    def best(self, shelf: Shelf, query: str, count: int, below: str) -> list[int]:
        if self._not_ready:
            raise ToolError(self._not_ready)
        ids, vectors = self._vectors(shelf)
        total = len(ids)
        inside = np.isin(ids, shelf.ids(below)) if below else np.ones(total, bool)
        if not inside.any():
            return list(shelf.word_scores(query, count, below))
        asked = _unit(self._embed_query([query[:LONGEST_QUERY]]))[0]
        if len(vectors) != total * len(asked):
            raise ToolError("The embedding model is not the one that made the index. Delete database/.search.")
        # For `@`, BLAS would start a thread on each core, and they spin for longer than the search takes.
        ids, closeness = ids[inside], np.vecdot(vectors.reshape(total, -1), asked)[inside]
        by_words = shelf.word_scores(query, CANDIDATES + count, below)
        closest = np.argpartition(-closeness, min(CANDIDATES + count, len(ids) - 1))[: CANDIDATES + count]
        chosen = np.union1d(closest, np.flatnonzero(np.isin(ids, list(by_words))))
        near, candidates = closeness[chosen], ids[chosen].tolist()
        # Models differ in their scales, so closeness is standardised. A word score keeps its size, so that many rare
        # words outvote a model that does not know the language. It grows with the logarithm of the number of passages.
        weight = WORDS_WEIGHT / math.log(max(total, 20))
        scores = (near - near.mean()) / (near.std() or 1) + weight * np.array(
            [by_words.get(id, 0) for id in candidates]
        )
        return [candidates[place] for place in np.argsort(-scores, kind="stable")[:count]]

    def _vectors(self, shelf: Shelf) -> tuple[NDArray[np.int64], Vectors]:
        with self._lock:
            if (version := shelf.version()) != self._version:
                # The old ones go first, or memory would hold both.
                self._loaded, self._version = _NONE, None
                ids, joined = shelf.vectors()
                self._loaded, self._version = (np.array(ids, np.int64), np.frombuffer(joined, np.float32)), version
            return self._loaded


def _unit(vectors: Sequence[Any]) -> Vectors:
    matrix = np.array(vectors, np.float32)
    unit: Vectors = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), np.float32(1e-12))
    return unit
