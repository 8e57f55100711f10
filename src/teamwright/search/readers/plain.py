"""Bytes as text, and the headings or columns of a text."""

import codecs
import csv
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from json import detect_encoding

from teamwright.search.passages import Place
from teamwright.search.readers.document import Document, Section
from teamwright.text import clean, shorten

MOST_HEADINGS = 50_000
HEADER_ROWS = 10
# The likeliest come first. Others are so like these that trying them garbles more files than it saves.
_ENCODINGS = ["gb18030", "cp1251", "cp949", "cp932", "big5", "cp1253", "cp1255", "cp1256", "cp1252"]
# Files that name one of these are mostly in its Windows superset, which is how browsers read them.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
# Western text has its accents among plain letters.
_OTHER_SCRIPT = re.compile(
    rb"[\xc0-\xff]{3}|([\x80-\xff])(?!\1)[\x80-\xff]{3}"
    rb"|(?:([\x81-\xc6])(?!\2)[\x40-\xff]){3}"  # In Japanese and Big5, a character's second byte may be ASCII.
)
# The library cannot tell Central European, Baltic or Turkish text from Western, in which these would be out of place.
_OUT_OF_PLACE = re.compile(
    "[šžŸýþðŠŽÝÞÐ]|[³¹¾][a-z]|[a-z]{2}(?:¹|(?<!m)³)|[a-z][º¿ì][a-z]|õ(?!e)|ã[crt]|[cdlrtz]ã |ø[íá]"
    "|Ã[¡-¿]|â€"  # UTF-8 in a part of the file.
)
_ACCENT_IN_A_WORD = re.compile(rb"[a-z]{2}[\x80-\xff][a-z]{2}")
_FEW_BYTES = 30
_ASCII = bytes(range(128))
_PUNCTUATION = "\u2018\u2019“”„«»…\u2013—•\xa0".encode("cp1252")
_MARKUP = re.compile(
    r"\A---\n(?s:.*?)\n---$"  # Front matter.
    r"|^(?P<fence>```|~~~)(?s:.*?)(?:^(?P=fence)|\Z)"
    r"|^(?P<level>#{1,6})[ \t](?P<title>.+)"
    r"|(?:\A|(?<=\n\n))(?P<underlined>\w.*)\n(?P<line>==+|--+)$",
    re.MULTILINE,
)


def decode(data: bytes, charset: str | None = None, *, html: bool = False) -> tuple[str, str]:
    """The text, and a sentence on any doubt about it.

    A byte order mark decides. Then come `charset`, UTF-8, a page's own declaration, and a guess.
    """
    known: list[str | None] = [detect_encoding(data)] if data.startswith(_MARKS) else [charset, "utf-8"]
    if html and (declared := re.search(rb"(?i)<meta[^<>]*charset=[\"']?([\w-]+)", data[:4096])):
        known.append(declared[1].decode())
    for encoding in filter(None, known):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(encoding).name
            return clean(data.decode(_SUPERSETS.get(name, name))).removeprefix("\ufeff"), ""
    return _guessed(data)


def _guessed(data: bytes) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    text = data.decode("utf-8-sig", "replace")
    # Text in another encoding is seldom valid UTF-8 by chance, so this is a file that was cut or pasted into.
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if data.startswith(codecs.BOM_UTF8) or beyond_ascii > 4 * text.count("\ufffd"):
        return text, "Some of its bytes are not UTF-8, and are shown as \ufffd. Save it as UTF-8."
    readings = list(from_bytes(data, cp_isolation=_ENCODINGS))
    # A few words fit several encodings about as well as the best, which comes first.
    close = [r for r in readings if r.chaos <= readings[0].chaos + 0.05 and r.coherence >= readings[0].coherence - 0.2]
    may_be_western = any("cp1252" in reading.could_be_from_charset for reading in close)
    is_clear = len(close) == 1 and not may_be_western and not _ACCENT_IN_A_WORD.search(data)
    if not is_clear and not _is_other_script(data):
        text = data.decode("cp1252", "replace")
        return text, "" if may_be_western and not _OUT_OF_PLACE.search(text) else _doubt("cp1252")
    if is_clear and len(data) > _FEW_BYTES:
        return str(close[0]), ""
    name = min((reading.encoding for reading in close), key=_ENCODINGS.index, default="cp1252")
    return data.decode(name, "replace"), _doubt(name)


def _is_other_script(data: bytes) -> bool:
    """By a share of the bytes beyond ASCII, since a long Western text has a run of them here and there."""
    sample = data.lstrip(_ASCII)[:65_536].translate(None, _PUNCTUATION)
    in_runs = b"".join(found[0] for found in _OTHER_SCRIPT.finditer(sample))
    return 3 * len(in_runs.translate(None, _ASCII)) > len(sample.translate(None, _ASCII))


def _doubt(name: str) -> str:
    return f"It is not UTF-8, and its encoding is unclear. Read as {name}, its text may be wrong. Save it as UTF-8."


def by_headings(text: str) -> Document:
    """Of Markdown. A section's place is its heading, after those above it."""
    sections: list[Section] = []
    titles: dict[int, str] = {}
    place: Place = {}
    start = body = 0
    for found in islice(_MARKUP.finditer(text), MOST_HEADINGS):
        if not (title := found["title"] or found["underlined"]):
            continue
        # A heading with nothing under it stays with the next one.
        if text[body : found.start()].strip():
            sections.append(Section(start, found.start(), place))
            start = found.start()
        level = len(found["level"]) if found["level"] else 1 + found["line"].startswith("-")
        titles = {above: name for above, name in titles.items() if above < level}
        titles[level] = shorten(title.rstrip(" #").strip(), 100)
        place, body = {"heading": " > ".join(titles.values())}, found.end()
    return Document(text, [*sections, Section(start, len(text), place)])


def csv_columns(table: str) -> Place:
    lines = table[:10_000].splitlines(keepends=True)
    readings = [list(islice(csv.reader(lines, delimiter=mark), HEADER_ROWS)) for mark in "\t;|,"]
    # Other marks also stand within cells, but seldom in the header and never as often in each row.
    return columns(max(readings, key=_evenness))


def _evenness(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest number of cells, and that number."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def columns(rows: list[list[str]]) -> Place:
    """A table's header, without which a passage further down is only numbers. A title may stand above it."""
    rows = [[" ".join(cell.split()) for cell in row] for row in rows[:HEADER_ROWS]]
    filled = [{place for place, cell in enumerate(row) if cell} for row in rows]
    if not any(filled):
        return {}
    first = last = next(place for place, cells in enumerate(filled) if len(cells) > max(map(len, filled)) / 2)
    above, header, below = [set(), *filled, set()][first : first + 3]
    # A name that spans several columns leaves gaps, and the columns have their own names in the next row.
    if len(above) > 1 and (above - header or max(above) - min(above) >= len(above)):
        first -= 1
    elif below - header - {0} and all(any(map(str.isalpha, rows[last + 1][place])) for place in below):
        last += 1
    return {"columns": shorten("\n".join(map(as_line, rows[first : last + 1])), 300)}


def as_line(cells: list[str]) -> str:
    return " | ".join(cells).rstrip(" |")
