"""`documents`: lists, reads and searches the files in one folder."""

import hashlib
import os
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeInt

from teamwright.config.base import Count, NonBlank, Spec
from teamwright.config.merging import merge
from teamwright.config.models import ModelEntry, ModelSpec, Price
from teamwright.context import ToolContext
from teamwright.errors import ToolError, nearest
from teamwright.search.embedders import METER, Local, Server
from teamwright.search.readers import Document, read
from teamwright.text import clean
from teamwright.toolbox.builtin.base import Builtin, given, require
from teamwright.toolbox.builtin.folder import Folder
from teamwright.toolbox.builtin.web import WebUrl

if TYPE_CHECKING:
    from teamwright.search.index import Index

LISTED_FILES = 300
# Office keeps the first beside each file that is open, and Windows leaves the others in folders.
LITTER = ("~$", "Thumbs.db", "desktop.ini")
# Hidden, so that no tool's folder includes it.
INDEXES = "database/.search"


class Embeddings(Spec):
    provider: Literal["openai", "local"] = "openai"
    model: NonBlank
    base_url: WebUrl | None = None
    api_key: str | None = Field(default=None, repr=False)
    price: Price | None = None


class Options(Spec):
    folder: NonBlank
    max_results: Count = 10
    max_chars: Count = 20_000
    max_bytes: Count = 20_000_000
    encoding: NonBlank | None = None
    embeddings: Embeddings | None = None


def build(options: Options, root: Path) -> Builtin:
    library = Library(options, root)

    def documents(
        action: Literal["list", "read", "search"] | None = None,
        path: str = "",
        query: str | None = None,
        offset: NonNegativeInt = 0,
        # A project's own code, such as an MCP server, calls this with none.
        context: ToolContext | None = None,
    ) -> dict[str, Any]:
        place = library.find(path)
        match action or ("search" if query else "read" if place.is_file() else "list"):
            case "search":
                # Each call has its own copy of the context, which an update that it starts inherits.
                METER.set(context.services.count_embedding if context and context.services else None)
                return library.search(place, given(query, "query", "search"))
            case "read":
                return {"path": path, **library.read(place).page(offset, options.max_chars)}
            case _:
                return library.listing(place, offset)

    description = "Lists documents, reads the one at `path` (from `offset`), or searches them for `query`."
    key = options.embeddings and options.embeddings.api_key
    return Builtin(documents, description, secrets={key} if key else set(), embedding_model=library.server_model)


class Library:
    def __init__(self, options: Options, root: Path) -> None:
        self._folder = Folder(root, options.folder)
        self._options = options
        self._indexes = root / INDEXES
        self._embedder, self._model = _embedder(options.embeddings, self._indexes)

    @property
    def server_model(self) -> ModelSpec | None:
        return self._embedder.spec if isinstance(self._embedder, Server) else None

    @cached_property
    def index(self) -> "Index":
        from teamwright.search.index import Index
        from teamwright.search.shelf import FORMAT

        made_with = [FORMAT, self._options.folder, self._options.max_bytes, self._options.encoding, self._model]
        file = self._indexes / f"{hashlib.sha256(ascii(made_with).encode()).hexdigest()[:16]}.sqlite"
        if self._embedder is None:
            return Index(file, self)
        from teamwright.search.meaning import Meaning

        return Index(file, self, Meaning(self._embedder.passages, self._embedder.query))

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

    def read(self, path: Path) -> Document:
        if not path.is_file():
            raise ToolError("`path` must name a file. List the documents to find one.")
        try:
            if path.stat().st_size > self._options.max_bytes:
                raise ToolError(f"The file is over {self._options.max_bytes:,} bytes.")
            data = path.read_bytes()
        except OSError as error:
            raise ToolError(f"The file cannot be read: {error.strerror}.") from None
        return read(path.name, data, charset=self._options.encoding)

    def search(self, start: Path, query: str) -> dict[str, Any]:
        if not any(map(str.isalnum, query)):
            raise ToolError("`query` has no words to search for.")
        most, below = self._options.max_results, "" if start == self._folder.path else self._folder.name(start)
        best, problems, notes = self.index.search(query, most + 1, below)
        result: dict[str, Any] = {"matches": best[:most]}
        if len(best) > most:
            notes.append("These are the best matches. There are more.")
        if notes:
            result["note"] = " ".join(notes)
        if skipped := [f"{name}: {problem}" for name, problem in problems.items()]:
            result["not_searched"] = skipped if len(skipped) <= 10 else [f"{len(skipped) - 9} others", *skipped[-9:]]
        return result

    def document(self, name: str) -> Document:
        if not (path := self._folder.locate(name)).is_file():
            raise ToolError("Rename it: its name has a backslash, a space at one end, or bytes that are not UTF-8.")
        return self.read(path)

    def stamps(self) -> dict[str, str]:
        found = {"./": self.stamp("./")}
        for name, entry in self._folder.walk(self._folder.path):
            if not entry.name.startswith(LITTER):
                try:
                    found[clean(name)] = _stamp(entry.stat())
                except OSError:
                    continue
        return found

    def stamp(self, name: str) -> str:
        with suppress(OSError):
            return _stamp((self._folder.path / name).stat())
        return ""


def _stamp(status: os.stat_result) -> str:
    # A copy can keep the time of its original, but not its ctime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _embedder(options: Embeddings | None, indexes: Path) -> tuple[Local | Server | None, object]:
    """With what tells its vectors from those of another model."""
    if options is None:
        return None, None
    if options.provider == "local":
        require("fastembed", "fastembed")
        return Local(options.model, indexes / "models"), options.model
    entry = ModelEntry(**options.model_dump(exclude_none=True))
    spec = merge(os.environ, ModelEntry(), entry, None)
    # The offline stand-in calls no model, so words alone are matched.
    return (None, None) if spec.offline else (Server(spec), [spec.model, spec.base_url])
