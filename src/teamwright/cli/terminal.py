"""Reads from and writes to the terminal. Whatever a model or a tool wrote stays text."""

import io
import json
import logging
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TextIO

from teamwright.text import as_text, shorten

# Control characters but tab and newline, overrides of the writing direction, and halves of surrogate pairs.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def prepare() -> None:
    """What the locale cannot spell is escaped, and never an error."""
    for stream, errors in (
        (sys.stdin, "surrogateescape"),
        (sys.stdout, "backslashreplace"),
        (sys.stderr, "backslashreplace"),
    ):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=errors)
    # A tool's traceback may quote its arguments.
    if logging.lastResort:
        logging.lastResort.setFormatter(_SafeFormatter())


def safe(text: str) -> str:
    return UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def brief(value: Any, limit: int = 120) -> str:
    """A value on one short line."""
    return shorten(safe(" ".join(as_text(value).split(maxsplit=limit)[:limit])), limit)


def out(text: str = "", end: str = "\n", stream: TextIO | None = None) -> None:
    print(safe(text), end=end, file=stream or sys.stdout, flush=True)


def note(text: str = "", end: str = "\n") -> None:
    out(text, end, sys.stderr)


def out_json(value: Any, stream: TextIO | None = None) -> None:
    """As ASCII, which every locale passes on unchanged."""
    out(json.dumps(value, indent=2), stream=stream)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def out_table(heads: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    if rows:
        out(table([heads, *rows]))
    else:
        note(if_empty)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


def typed(text: str) -> str:
    """Text from the command line or stdin. Bytes that the locale could not read are taken as UTF-8."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8-sig", "replace")


def read_line(prompt: str) -> str | None:
    """None at the end of input. The prompt goes to stderr, since stdout is for answers."""
    note(prompt, end="")
    line = sys.stdin.readline() if sys.stdin else ""
    if not (line and sys.stdin.isatty()):
        note(typed(line).strip())
    return typed(line).strip() if line else None
