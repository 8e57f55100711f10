"""`documents`: lists, reads and searches the files in one folder."""

import heapq
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt

from teamwright.errors import ToolError, nearest
from teamwright.spec.base import Count, Spec, Text
from teamwright.toolbox.builtin.base import Builtin, given
from teamwright.toolbox.builtin.folder import Folder
from teamwright.toolbox.builtin.readable import page, to_text

LISTED_FILES = 300
SEARCHED_FILES = 5000
SEARCHED_CHARS = 50_000_000
# Up to 600 characters that start a line or follow the last passage, and end at a line's or a word's end if they can.
_PASSAGE = re.compile(r"\S(?:(?:[^\n]|\n(?!\n)){0,600}(?=\n|\Z)|[^\n]{0,600}(?=\s)|[^\n]{0,600})")


class Options(Spec):
    folder: Text
    max_results: Count = 10
    max_chars: Count = 20_000
    max_bytes: Count = 20_000_000
    encoding: Text | None = None


def build(options: Options, root: Path) -> Builtin:
    library = Library(Folder(root, options.folder), options)

    def documents(
        action: Literal["list", "read", "search"] | None = None,
        path: str = "",
        query: str | None = None,
        offset: NonNegativeInt = 0,
    ) -> dict[str, Any]:
        place = library.find(path)
        match action or ("search" if query else "read" if place.is_file() else "list"):
            case "search":
                return library.search(place, given(query, "query", "search"))
            case "read":
                return {"path": path, **page(library.text(place), offset, options.max_chars)}
            case _:
                return library.listing(place, offset)

    description = "Lists documents, reads the one at `path` (from `offset`), or searches them for the words in `query`."
    return Builtin(documents, description)


class Library:
    def __init__(self, folder: Folder, options: Options) -> None:
        self._folder = folder
        self._options = options

    def find(self, name: str) -> Path:
        if not self._folder.path.is_dir():
            raise ToolError(f"The folder '{self._options.folder}' does not exist.")
        path = self._folder.locate("" if name == "/" else name)
        try:
            path.stat()
        except OSError:
            names = map(self._folder.name, islice(self._folder.files(self._folder.path), LISTED_FILES))
            raise ToolError(f"There is no '{name}'. {nearest(name, names)}") from None
        return path

    def listing(self, start: Path, offset: int) -> dict[str, Any]:
        paths = list(islice(self._folder.files(start), offset, offset + LISTED_FILES + 1))
        more = {"next_offset": offset + LISTED_FILES} if len(paths) > LISTED_FILES else {}
        return {"files": [self._folder.name(path) for path in paths[:LISTED_FILES]], **more}

    def text(self, path: Path) -> str:
        if not path.is_file():
            raise ToolError("`path` must name a file. List the documents to find one.")
        try:
            if path.stat().st_size > self._options.max_bytes:
                raise ToolError(f"The file is over {self._options.max_bytes:,} bytes.")
            data = path.read_bytes()
        except OSError as error:
            raise ToolError(f"The file cannot be read: {error.strerror}.") from None
        return to_text(data, html=path.suffix.lower() in (".html", ".htm"), charset=self._options.encoding)

    def search(self, start: Path, query: str) -> dict[str, Any]:
        words = list(dict.fromkeys(re.findall(r"\w+", _fold(query[:1000]))))
        if not words:
            raise ToolError("`query` has no words to search for.")
        skipped: list[str] = []
        found = (match for name, text in self._texts(start, skipped) for match in _matches(name, text, words))
        best = heapq.nlargest(self._options.max_results + 1, found, key=lambda match: match[0])
        result: dict[str, Any] = {"matches": [match for _, match in best[: self._options.max_results]]}
        if len(best) > self._options.max_results:
            result["note"] = "These are the best matches. There are more."
        if skipped:
            result["not_searched"] = skipped if len(skipped) <= 10 else [f"{len(skipped) - 9} others", *skipped[-9:]]
        return result

    def _texts(self, start: Path, skipped: list[str]) -> Iterator[tuple[str, str]]:
        size = 0
        for count, path in enumerate(self._folder.files(start)):
            name = self._folder.name(path)
            if count == SEARCHED_FILES or size > SEARCHED_CHARS:
                skipped.append(f"{name} and all after it: too much for one search. Give a subfolder as `path`.")
                return
            try:
                text = self.text(path)
            except ToolError as error:
                skipped.append(f"{name}: {error}")
                continue
            size += len(text)
            yield name, text


def _matches(name: str, text: str, words: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Passages, scored by the length of the words that they hold, since long words say the most."""
    line, counted, title = 1, 0, _fold(name)
    for passage in _PASSAGE.finditer(text):
        folded = _fold(passage[0])
        score = sum(2 * len(word) for word in words if word in folded)
        # The file's name breaks ties, and by itself brings up the first passage.
        bonus = sum(len(word) for word in words if word in title) if score or not passage.start() else 0
        if score or bonus:
            line += text.count("\n", counted, passage.start())
            counted = passage.start()
            yield score + bonus, {"path": name, "line": line, "offset": counted, "text": passage[0]}


def _fold(text: str) -> str:
    """Without case or accents."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))
