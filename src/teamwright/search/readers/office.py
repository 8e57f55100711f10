"""DOCX, XLSX and PPTX, which are ZIP archives of XML."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, time
from typing import Any

from lxml import etree

from teamwright.search.passages import Place
from teamwright.search.readers.document import MAX_UNPACKED_BYTES, Document, Unreadable, checked, joined
from teamwright.search.readers.plain import HEADER_ROWS, as_line, by_headings, columns

Parts = Iterator[tuple[str, Place, str]]
MAX_MEMBERS = 10_000
# A formula whose result is an empty text has the type "str".
_NO_RESULT = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
NOT_CALCULATED = "Some formulas have no saved result. Open the file in a spreadsheet program, and save it."
# It warns of the styles and extensions that it leaves out, none of which is text.
warnings.filterwarnings("ignore", module="openpyxl")


def read_office(data: bytes) -> Document:
    package = _Package(data)
    main = next(iter(package.linked("", "officeDocument").values()), "")
    match main.partition("/")[0]:
        case "word":
            document = _word(package, main)
        case "xl":
            document = joined(_sheets(package))
            if any(map(_NO_RESULT.search, package.parts.values())):
                document = replace(document, gap=NOT_CALCULATED)
        case "ppt":
            document = joined(_slides(package, main))
        case _:
            raise Unreadable("This archive is not DOCX, XLSX or PPTX, so it cannot be read.")
    if not document.text:
        raise Unreadable("The file holds no text. It may hold only pictures, or only what is hidden.")
    return document


class _Package:
    def __init__(self, data: bytes) -> None:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = [member for member in archive.infolist() if member.filename.endswith((".xml", ".rels"))]
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES or len(members) > MAX_MEMBERS:
            raise Unreadable(f"The file would grow past {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} parts.")
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise Unreadable("The file is compressed in a way that Office does not use.")
        # A stated size may be false, so no more than that is unpacked.
        self.parts = {member.filename: archive.open(member).read(member.file_size) for member in members}
        if any(b"<!DOCTYPE" in part.replace(b"\0", b"") for part in self.parts.values()):
            raise Unreadable("The file declares XML entities, which Office never does.")
        self._parsed = 0

    def parse(self, name: str, headings: Mapping[str, int] | None = None) -> "_Part":
        # A part can be linked to many times.
        self._parsed += len(data := self.parts.get(name, b"<none/>"))
        if self._parsed > MAX_UNPACKED_BYTES:
            raise Unreadable(f"The file would grow past {MAX_UNPACKED_BYTES:,} bytes.")
        target: Any = _Part(headings or {})
        part: Any = etree.fromstring(data, etree.XMLParser(target=target, resolve_entities=False))
        return part  # type: ignore[no-any-return]

    def linked(self, name: str, kinds: str) -> dict[str, str]:
        """By the link's id, the parts of some kinds that a part links to."""
        folder, file = posixpath.split(name)
        links = self.parse(posixpath.join(folder, "_rels", f"{file}.rels")).links
        return {
            link["Id"]: posixpath.normpath(posixpath.join(folder, link["Target"])).lstrip("/")
            for link in links
            if re.search(f"/({kinds})$", link["Type"])
        }


class _Part:
    """Word and PowerPoint name their paragraphs, texts and tables alike. As a target for lxml it builds no tree."""

    _SKIPPED = frozenset({"Fallback", "moveFrom", "del", "tabs", "tabLst", "pPrChange", "rPrChange", "fld"})
    _MARKS: Mapping[str, str] = {"br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}

    def __init__(self, headings: Mapping[str, int]) -> None:
        self.text = ""
        self.hidden = False
        self.links: list[dict[str, str]] = []
        self.slides: list[str] = []
        self.headings = dict(headings)
        """The level of each style that is a heading."""
        self._text = io.StringIO()
        self._style = self._opening = ""
        self._in_text = self._run_is_hidden = False
        self._skipping = self._cells = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = _local(tag)
        self._in_text = tag == "t"
        self._skipping += tag in self._SKIPPED
        self._cells += tag == "tc"
        if self._skipping:
            return
        # A slide has two ids, and that of its link comes last.
        values = {_local(name): attributes[name] for name in sorted(attributes)}
        match tag:
            case "Relationship":
                self.links.append(values)
            case "sld":
                self.hidden = values.get("show") in ("0", "false")
            case "r":
                self._run_is_hidden = False
            case "vanish":
                self._run_is_hidden = values.get("val") not in ("0", "false", "off")
            case "sldId":
                self.slides.append(values["id"])
            case "style":
                self._style = values.get("styleId", "")
            case "name" if level := re.fullmatch(r"(?i)heading ([1-6])|title", values.get("val", "")):
                self.headings[self._style] = int(level[1] or 1)
            case "pStyle" if values.get("val") in self.headings and not self._cells:
                self._opening = "#" * self.headings[values["val"]] + " "
            case "numPr":
                self._opening = self._opening or "- "
            case _ if tag in self._MARKS:
                self._text.write(" " if self._cells else self._MARKS[tag])

    def data(self, data: str) -> None:
        if self._in_text and not (self._skipping or self._run_is_hidden):
            self._text.write(self._opening + data)
            self._opening = ""

    def end(self, tag: str) -> None:
        tag = _local(tag)
        self._in_text = False
        self._skipping -= tag in self._SKIPPED
        self._cells -= tag == "tc"
        if tag == "p":
            self._opening = ""
            self._text.write(" " if self._cells else "\n\n")
        elif mark := {"tc": "| ", "tr": "\n", "tbl": "\n"}.get(tag):
            self._text.write(mark)

    def close(self) -> "_Part":
        self.text = re.sub(r"\n{3,}", "\n\n", self._text.getvalue().replace(" | \n", "\n")).strip()
        return self


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _word(package: _Package, main: str) -> Document:
    headings = package.parse(next(iter(package.linked(main, "styles").values()), "")).headings
    names = [main, *package.linked(main, "footnotes|endnotes|header|footer").values()]
    texts = dict.fromkeys(package.parse(name, headings).text for name in names)
    checked(sum(map(len, texts)))
    return by_headings("\n\n".join(filter(None, texts)))


def _slides(package: _Package, main: str) -> Parts:
    slides = package.linked(main, "slide")
    for number, link in enumerate(package.parse(main).slides[:MAX_MEMBERS], 1):
        names = [slides[link], *package.linked(slides[link], "diagramData|notesSlide").values()]
        parts = [package.parse(name) for name in names]
        if not parts[0].hidden:
            yield f"Slide {number}", {"slide": number}, "\n\n".join(part.text for part in parts)


def _sheets(package: _Package) -> Parts:
    from openpyxl import load_workbook

    with zipfile.ZipFile(unpacked := io.BytesIO(), "w") as archive:
        for name, part in package.parts.items():
            archive.writestr(name, part)
    size = 0
    for sheet in load_workbook(unpacked, read_only=True, data_only=True, keep_links=False).worksheets:
        # Whoever shares the file may not know what is hidden in it, and customers see what a search finds.
        if sheet.sheet_state != "visible":
            continue
        # The size that a sheet states is often wrong.
        sheet.reset_dimensions()
        lines: list[str] = []
        top = []
        for row in sheet.iter_rows():
            # Cells share their texts, and empty ones take time too.
            size = checked(size + 2 + len(row) + sum(len(str(cell.value)) for cell in row if cell.value))
            if line := as_line(cells := list(map(_shown, row))):
                lines.append(line)
                if len(lines) <= HEADER_ROWS:
                    top.append(cells)
        yield f"Sheet {sheet.title}", {"sheet": sheet.title, **columns(top)}, "\n".join(lines)


def _shown(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case datetime() as moment if moment.time() == time():
            return moment.date().isoformat()
        case int() | float() as number if "%" in cell.number_format:
            return f"{number * 100:.15g}%"
        case float() as number:
            return f"{number:.15g}"
        case value:
            return " ".join(str(value).split())
