"""Completes a request as a person writes it: with no agent named, and with paths for its images and files."""

import base64
import mimetypes
from pathlib import Path

from teamwright.config.config import Config
from teamwright.errors import NotFound, RequestError, TooLarge, nearest
from teamwright.runs.requests import SentFile, top_agents


def choose_agent(config: Config, name: str | None) -> str:
    """The agent that is named or, failing that, the public one that no other calls."""
    if name is None:
        leaders = top_agents(config)
        if len(leaders) != 1:
            raise RequestError(f"No one agent is at the top, so name one. {nearest('', leaders or config.public)}")
        return leaders[0]
    if name not in config.public:
        why = f"'{name}' is not public" if name in config.nodes else f"There is no agent '{name}'"
        raise NotFound(f"{why}. {nearest(name, config.public)}")
    return name


def file_to_send(source: str, folder: Path, most_bytes: int) -> SentFile:
    return SentFile(name=Path(source).name, data=_in_base64("file", source, folder, most_bytes))


def image_url(source: str, folder: Path, most_bytes: int) -> str:
    """A URL as it is, and a file as a `data:` URL."""
    if source.startswith(("data:", "http://", "https://")):
        return source
    # Python knows WebP only from 3.13.
    kind = "image/webp" if source.lower().endswith(".webp") else mimetypes.guess_type(source)[0] or ""
    if not kind.startswith("image/"):
        raise RequestError(f"'{source}' is not named like an image, such as photo.png or photo.jpg.")
    return f"data:{kind};base64,{_in_base64('image', source, folder, most_bytes)}"


def _in_base64(what: str, source: str, folder: Path, most_bytes: int) -> str:
    try:
        with (folder / source).open("rb") as file:
            data = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise RequestError(f"The {what} '{source}' cannot be read ({error}).") from None
    if not data:
        raise RequestError(f"The {what} '{source}' is empty.")
    if len(data) > most_bytes:
        raise TooLarge(f"The {what} '{source}' has more than {most_bytes:,} bytes (MAX_BODY_BYTES).")
    return base64.b64encode(data).decode()
