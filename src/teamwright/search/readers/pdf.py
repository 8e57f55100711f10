"""PDF, by page."""

import io
import logging
from dataclasses import replace
from typing import Any

from pypdf import Configuration, PdfReader, apply_configuration
from pypdf.errors import FileNotDecryptedError, LimitReachedError

from teamwright.search.readers.document import MAX_UNPACKED_BYTES, Document, Unreadable, joined
from teamwright.text import shorten

MAX_PAGES = 2000
MAX_STREAM_BYTES = 10_000_000
MAX_OPERATIONS = 3_000_000
_LIMITS = Configuration(
    zlib_maximum_output_length=MAX_STREAM_BYTES,
    lzw_maximum_output_length=MAX_STREAM_BYTES,
    brotli_maximum_output_length=MAX_STREAM_BYTES,
    run_length_maximum_output_length=MAX_STREAM_BYTES,
    array_based_stream_maximum_output_length=MAX_STREAM_BYTES,
)
# It warns of every flaw that it reads past.
logging.getLogger("pypdf").setLevel(logging.ERROR)


class _Work:
    """Pages can share their content, so a small file can ask for any amount of work."""

    def __init__(self) -> None:
        self._operations = self._bytes = 0

    def text(self, page: Any) -> str:
        content = page.get_contents()
        self._bytes += 0 if content is None else len(content.get_data())
        self._count()
        return str(page.extract_text(visitor_operand_before=self._count, visitor_text=self._seen))

    def _seen(self, text: str, *_: object) -> None:
        self._bytes += len(text)

    def _count(self, *_: object) -> None:
        self._operations += 1
        if self._operations > MAX_OPERATIONS or self._bytes > MAX_UNPACKED_BYTES:
            raise LimitReachedError


def read_pdf(data: bytes) -> Document:
    work = _Work()
    try:
        with apply_configuration(_LIMITS):
            pages = PdfReader(io.BytesIO(data)).pages
            texts = {number: work.text(page) for number, page in enumerate(pages[:MAX_PAGES], 1)}
    except FileNotDecryptedError:
        raise Unreadable("The PDF needs a password.") from None
    except LimitReachedError:
        raise Unreadable("The PDF would grow past the limits when unpacked.") from None
    except Exception as error:  # pypdf raises all kinds on a damaged file.
        raise Unreadable(f"The PDF cannot be read: {shorten(str(error), 200)}") from None
    document = joined((f"Page {number}", {"page": number}, text) for number, text in texts.items())
    if not document.text:
        raise Unreadable("The PDF holds no text. It may be a scan.")
    if len(pages) > MAX_PAGES:
        return replace(document, gap=f"Cut after page {MAX_PAGES}.")
    empty = shorten(", ".join(str(number) for number, text in texts.items() if not text.strip()), 80)
    return replace(document, gap=empty and f"These pages hold no text, and may be scans: {empty}.")
