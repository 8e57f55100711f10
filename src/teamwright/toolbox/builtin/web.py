"""One HTTP exchange with capped size and time, for the tools that use the network."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from teamwright import __version__
from teamwright.config.base import is_web_url
from teamwright.errors import NotStarted, ToolError
from teamwright.search.readers.plain import decode
from teamwright.toolbox.progress import current_progress

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse
    from aiohttp.abc import AbstractResolver


def _web_url(url: str) -> str:
    if not is_web_url(url.strip().replace(" ", "%20")):
        raise ValueError("should be an http:// or https:// URL, with no placeholder in its host or port")
    return url.strip()


WebUrl = Annotated[str, AfterValidator(_web_url)]


class NoReply(ToolError):
    """The request may have arrived, but no whole reply came back."""


@dataclass(frozen=True)
class Reply:
    status: int
    url: str
    media_type: str
    charset: str | None
    body: bytes
    cut: bool
    """The body goes on past the cap."""

    @property
    def is_file(self) -> bool:
        """Servers call text `application/octet-stream` too, so the content of an unknown type decides."""
        kind = self.media_type
        if kind.startswith("text/") or kind.endswith(("json", "/xml", "+xml")):
            return False
        return kind.startswith(("image/", "audio/", "video/")) or self.body.startswith(b"%PDF-") or b"\0" in self.body

    def value(self) -> Any:
        """The body as JSON if it is that, else as text."""
        try:
            return json.loads(self.body, parse_constant=str)
        except (ValueError, RecursionError):
            text, doubt = decode(self.body, self.charset)
            return f"[{doubt}]\n{text}" if doubt else text


async def exchange(
    method: str,
    url: Any,
    *,
    seconds: float,
    max_bytes: int,
    check: "ClientMiddlewareType | None" = None,
    resolver: "AbstractResolver | None" = None,
    **request: Any,
) -> Reply:
    """Follows redirects only if there is a `check`, which sees each hop. Errors never quote the URL."""
    import aiohttp

    progress = current_progress()
    progress.held_up = "It could not connect."

    async def connected(*_: object) -> None:
        progress.held_up = None

    tracing = aiohttp.TraceConfig()
    tracing.on_connection_create_end.append(connected)
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver),
                timeout=aiohttp.ClientTimeout(total=seconds, connect=seconds / 2),
                headers={"User-Agent": f"Teamwright/{__version__}"},
                middlewares=(check, _send_once) if check else (_send_once,),
                trace_configs=[tracing],
            ) as session,
            session.request(method, url, allow_redirects=check is not None, **request) as response,
        ):
            body = await _read(response, max_bytes)
            cut = len(body) > max_bytes
            return Reply(response.status, str(response.url), response.content_type, response.charset, body, cut)
    except aiohttp.ClientConnectorError as error:
        reason = error.os_error.strerror or "no reason given"
        raise NotStarted(f"Could not connect to {error.host}: {reason}.") from None
    except aiohttp.ConnectionTimeoutError:
        raise NotStarted("Could not connect in time.") from None
    except aiohttp.TooManyRedirects:
        raise ToolError("There were too many redirects.") from None
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError, UnicodeError):
        raise ToolError("The address, or one that it redirects to, is not a valid http or https URL.") from None
    except TimeoutError:
        raise NoReply(f"No whole reply came within {seconds:g} seconds.") from None
    except aiohttp.ClientError as error:
        raise NoReply(f"The reply was broken off or malformed ({type(error).__name__}).") from None


async def _send_once(request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
    """If it saw these errors, aiohttp would send a PUT or DELETE a second time."""
    import aiohttp

    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise NoReply("The connection was lost before a reply came.") from None


async def _read(response: "ClientResponse", max_bytes: int) -> bytes:
    """Counts bytes after decompression, which aiohttp does piece by piece."""
    body = bytearray()
    while len(body) <= max_bytes and (chunk := await response.content.read(65_536)):
        body += chunk
    return bytes(body)
