"""What a reader makes of a file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from teamwright.errors import ToolError
from teamwright.search.passages import Passage, Place, cut, page
from teamwright.text import Json, clean

MAX_CHARS = 20_000_000
MAX_UNPACKED_BYTES = 64_000_000


class Unreadable(ToolError):
    """The message says why, in a sentence that does not name the file."""


@dataclass(frozen=True)
class Section:
    """A page, a sheet, a slide, or what stands under a heading."""

    start: int
    end: int
    place: Place


@dataclass(frozen=True)
class Document:
    text: str
    sections: list[Section]
    gap: str = ""
    """A sentence on what was left out, or may have been read wrongly."""

    @property
    def text_with_gap(self) -> str:
        return f"[{self.gap}]\n{self.text}" if self.gap else self.text

    def page(self, offset: int, size: int) -> Json:
        return page(self.text, offset, size) | ({"note": self.gap} if self.gap else {})

    def passages(self) -> Iterator[Passage]:
        for section in self.sections:
            for passage in cut(self.text[section.start : section.end]):
                yield Passage(section.start + passage.offset, passage.text, section.place)


def joined(parts: Iterable[tuple[str, Place, str]]) -> Document:
    """From each section's label, place and text. The labels let a model that reads the whole text cite it."""
    texts, sections, size = [], [], 0
    for label, place, text in parts:
        if body := clean(text).replace("\0", "").strip():
            texts.append(f"[{label}]\n{body}\n\n")
            size = checked(size + len(texts[-1]))
            sections.append(Section(size - len(body) - 2, size, place))
    return Document("".join(texts).rstrip(), sections)


def checked(chars: int) -> int:
    if chars > MAX_CHARS:
        raise Unreadable(f"The file holds over {MAX_CHARS:,} characters of text.")
    return chars
