"""How attached files stand in a message, so that a model can tell them from the user's own words."""

import re
from collections.abc import Iterable

from teamwright.store.records import FILES_FOLLOW, Part
from teamwright.text import as_text

READ_FILE = "read_file"
SHORT_CHARS, ROOM_CHARS, START_CHARS = 8000, 16_000, 500
_MARK = re.compile(rf"<(?=\s*/?\s*file\b)|\[(?={re.escape(FILES_FOLLOW.strip()[1:])})", re.IGNORECASE)
ONLY_THE_START = "[That is only the start of "
_START = re.compile(
    rf"(?m)^(<file name=.*>\n)(?:(?!</file>)[\s\S]){{0,1000}}(?=\n</file>\n{re.escape(ONLY_THE_START)})"
)


def marked(name: str, text: str) -> str:
    """Neither the name nor the text can end the mark."""
    name, text = (_MARK.sub(r"\g<0>\\", part) for part in (name, text))
    return f"<file name={as_text([name])[1:-1]}>\n{text}\n</file>"


def show(parts: Iterable[Part]) -> None:
    """Sets what prompts hold of the files of one message: short ones whole, and the start of the others."""
    room = ROOM_CHARS
    for part in parts:
        if len(part.text) <= max(START_CHARS, min(SHORT_CHARS, room)):
            part.shown, room = marked(part.name, part.text), room - len(part.text)
        else:
            rest = f"{ONLY_THE_START}{len(part.text):,} characters. {READ_FILE} reads or searches it all.]"
            part.shown = f"{marked(part.name, part.text[:START_CHARS])}\n{rest}"


def without_starts(message: str) -> str:
    """The start of a long file may end in the middle of what middleware would take out."""
    return _START.sub(r"\1", message) if ONLY_THE_START in message else message


def own_words(message: str) -> str:
    """The message without its files."""
    return message.rsplit(FILES_FOLLOW, 1)[0]
