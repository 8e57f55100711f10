"""Checks and reads the files of a request, before there is a run. They come from strangers."""

import asyncio
import base64
import hashlib
import mimetypes
import re
import time
from collections import defaultdict
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath
from weakref import WeakValueDictionary

from teamwright.agents import file_marks
from teamwright.errors import RequestError, TooLarge
from teamwright.runs.requests import Ask, AskWithHistory, SentFile
from teamwright.search.readers import Unreadable, read
from teamwright.search.readers.apart import read_apart
from teamwright.settings import Settings
from teamwright.store.files import FileStore
from teamwright.store.records import LINK, Attachments, Part, with_files
from teamwright.text import clean
from teamwright.toolbox.pictures import kind_of

MOST_CHARS = 2_000_000
LONGEST_NAME = 120
READERS, READERS_FOR_A_CALLER = 4, 2
_THREADS = ThreadPoolExecutor(READERS, thread_name_prefix="teamwright-files")
_TURNS: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = WeakValueDictionary()
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# Plain text takes time in proportion to its size. These may take any.
_INTRICATE_STARTS, _INTRICATE_ENDS = (b"%PDF-", b"PK\x03\x04"), (".pdf", ".html", ".htm", ".xhtml")
# Python's own table lacks these, and that of the system differs from one to the next.
_OFFICE = "application/vnd.openxmlformats-officedocument."
_TYPES = {
    ".docx": f"{_OFFICE}wordprocessingml.document",
    ".xlsx": f"{_OFFICE}spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}presentationml.presentation",
    ".md": "text/markdown",
    ".csv": "text/csv",
}


class Upload:
    """The files and images of one request."""

    def __init__(self, ask: Ask, caller: str, store: FileStore, settings: Settings) -> None:
        self._ask, self._caller, self._store, self._settings = ask, caller, store, settings
        self._bytes, self._chars, self._seconds = settings.max_body_bytes, MOST_CHARS, settings.read_files_seconds
        """What is left of each limit."""

    async def attachments(self) -> Attachments:
        ask, settings = self._ask, self._settings
        if len(ask.files) > settings.max_files:
            raise RequestError(f"A request may have {settings.max_files} files (MAX_FILES).")
        self._check_images(len(ask.images))
        history, resent = (list(ask.history), ask.earlier_files) if isinstance(ask, AskWithHistory) else ([], [])
        own = await asyncio.to_thread(lambda: [*map(_image, ask.images)])
        own += [await self._part(file) for file in ask.files]
        self._check_images(sum(part.is_image for part in own))
        by_turn: dict[int, list[Part]] = defaultdict(list)
        for turn, file in reversed(resent[max(0, len(resent) - settings.max_files) :]):
            # An old file that cannot be read would otherwise block the conversation for good.
            with suppress(RequestError):
                part = await self._part(file)
                if turn < len(history) and not part.is_image:
                    part.resent = True
                    by_turn[turn].insert(0, part)
        for parts in (own, *by_turn.values()):
            _name_apart(parts)
            file_marks.show(part for part in parts if not part.is_image)
        for turn, parts in by_turn.items():
            history[turn] = (with_files(history[turn][0], parts), history[turn][1])
        images = await asyncio.to_thread(lambda: [part.as_image for part in own if part.is_image])
        return Attachments(images, history, [*(part for turn in sorted(by_turn) for part in by_turn[turn]), *own])

    def _check_images(self, count: int) -> None:
        if count > self._settings.max_images:
            raise RequestError(f"A request may have {self._settings.max_images} images (MAX_IMAGES).")

    async def _part(self, file: SentFile) -> Part:
        name = _plain_name(file.name)
        try:
            part = await asyncio.to_thread(_decoded, name, file.data)
            self._bytes -= part.size
            if self._bytes < 0:
                most = self._settings.max_body_bytes
                raise TooLarge(f"files: with '{name}' they have more than {most:,} bytes (MAX_BODY_BYTES).")
            if not part.is_image:
                part.text = await self._store.text_of(self._caller, part.digest) or await self._read_in_turn(part)
        except Unreadable as error:
            raise RequestError(f"files: '{name}' cannot be read. {error}", "unreadable_file") from None
        self._chars -= len(part.text)
        if self._chars < 0:
            raise TooLarge(f"files: with '{name}' they hold more than {MOST_CHARS:,} characters of text.")
        return part

    async def _read_in_turn(self, part: Part) -> str:
        """One caller's slow files leave readers for the others."""
        key = asyncio.get_running_loop(), self._caller
        async with _TURNS.setdefault(key, asyncio.Semaphore(READERS_FOR_A_CALLER)):
            return await asyncio.wrap_future(_THREADS.submit(self._read, part))

    def _read(self, part: Part) -> str:
        began, suffix = time.monotonic(), _suffix(part.name)
        try:
            intricate = part.data.startswith(_INTRICATE_STARTS) or suffix in _INTRICATE_ENDS
            text = read_apart(suffix, part.data, self._seconds) if intricate else read("", part.data).text_with_gap
        except TimeoutError:
            seconds = self._settings.read_files_seconds
            raise Unreadable(f"A request's files may take {seconds:g} s to read (READ_FILES_SECONDS).") from None
        finally:
            self._seconds -= time.monotonic() - began
        if not text.strip():
            raise Unreadable("It holds no text.")
        return text.strip("\n")


def _decoded(name: str, encoded: str) -> Part:
    bare = re.sub(r"\Adata:[^,]{0,200};base64,", "", encoded).encode().translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        data = base64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)
    except ValueError:
        raise Unreadable("Its `data` is not base64.") from None
    if not data:
        raise Unreadable("It is empty.")
    return Part(name, _media_type(name, data), len(data), _digest(_suffix(name), data), data=data)


def _media_type(name: str, data: bytes) -> str:
    """Only its content makes a file an image."""
    if kind := kind_of(data):
        return f"image/{kind}"
    if data.startswith(b"%PDF-"):
        return "application/pdf"
    named = _TYPES.get(_suffix(name)) or mimetypes.guess_type(f"file{_suffix(name)}")[0] or "text/plain"
    return "text/plain" if named.startswith("image/") else named


def _image(url: str) -> Part:
    """Of `images`, which reach the model exactly as they were sent."""
    head, _, encoded = url.partition(";base64,")
    with suppress(ValueError):
        data, kind = base64.b64decode(encoded), head.removeprefix("data:")
        part = Part(_plain_name(kind.replace("/", ".")), kind, len(data), _digest("", data), data=data)
        if part.as_image == url and kind.isascii():
            return part
    return Part("image", LINK, 0, _digest(LINK, url.encode()), text=url)


def _digest(suffix: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() + suffix


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _plain_name(name: str) -> str:
    """Without its folders, and without characters that cannot be seen or that turn the text round."""
    last = re.split(r"[/\\]", clean(name))[-1]
    plain = "".join(filter(str.isprintable, " ".join(last.split()))).strip()
    if len(plain) > LONGEST_NAME:
        plain = f"{plain[: LONGEST_NAME - 21]}…{plain[-20:]}"
    return plain if plain.strip(".") else "file"


def _name_apart(parts: list[Part]) -> None:
    taken: set[str] = set()
    for part in parts:
        part.name = _free_name(part.name, taken)
        taken.add(part.name)


def _free_name(name: str, taken: Container[str]) -> str:
    path, free, number = PurePosixPath(name), name, 1
    while free in taken:
        number += 1
        free = f"{path.stem}-{number}{path.suffix}"
    return free
