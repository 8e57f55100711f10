"""Turns a file into text, whoever made it. Each format's library is imported when a file needs it."""

import re
from dataclasses import replace
from pathlib import PurePath

from teamwright.search.readers.document import Document, Section, Unreadable, checked
from teamwright.search.readers.plain import by_headings, csv_columns, decode

__all__ = ["Document", "Unreadable", "read"]

_HTML = (".html", ".htm", ".xhtml")


def read(name: str, data: bytes, *, charset: str | None = None, base_url: str = "") -> Document:
    """Raises `Unreadable`. It may take seconds, so call it off the event loop.

    PDF and Office files are known by their content. The end of `name` tells HTML, Markdown and CSV from plain text.
    """
    try:
        return _read(PurePath(name).suffix.lower(), data, charset, base_url)
    except Unreadable:
        raise
    except Exception as error:  # The libraries raise all kinds on a damaged file.
        raise Unreadable(f"The file is damaged: {str(error)[:200] or type(error).__name__}") from None


def _read(suffix: str, data: bytes, charset: str | None, base_url: str) -> Document:
    if data.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
        from teamwright.search.readers.pdf import read_pdf

        return read_pdf(data)
    if data.startswith(b"PK\x03\x04"):
        from teamwright.search.readers.office import read_office

        return read_office(data)
    if data.startswith((b"\xd0\xcf\x11\xe0", b"{\\rtf")):
        raise Unreadable("It has a password or an older Office format. Save it as DOCX, XLSX or PPTX, with none.")
    text, doubt = decode(data, charset, html=suffix in _HTML)
    text = re.sub(r"\r\n?", "\n", text)
    checked(len(text))
    head, text = text[:4096], text.replace("\0", "")
    # One stray NUL does not make a file binary.
    if "\0" in head and len(re.findall(r"[\0-\x08\x0e-\x1f]", head)) > len(head) / 40:
        raise Unreadable("This is not text, HTML, PDF, DOCX, XLSX or PPTX, so it cannot be read.")
    return replace(_in_sections(text, suffix, base_url), gap=doubt)


def _in_sections(text: str, suffix: str, base_url: str) -> Document:
    if suffix in _HTML:
        from teamwright.search.readers.html import PageText

        return by_headings(PageText(base_url).read(text))
    if suffix in (".md", ".markdown", ".mdx"):
        return by_headings(text)
    return Document(text, [Section(0, len(text), csv_columns(text) if suffix in (".csv", ".tsv") else {})])
