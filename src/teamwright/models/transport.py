"""One pool of HTTP connections for every OpenAI-style endpoint."""

import asyncio
import ipaddress
import ssl
import urllib.request
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol
from weakref import WeakSet

import aiohttp
import certifi
from yarl import URL

from teamwright.config.merging import OPENAI_URL
from teamwright.config.models import ModelSpec
from teamwright.models.adapter import openai_headers
from teamwright.models.failures import CallFailed, cut_off, refused
from teamwright.models.wire import EventStream, dumps, loads
from teamwright.text import Json

MAX_REPLY_BYTES = 64_000_000
MISSHAPEN = "sent something that is not a model's reply"

_reused = ContextVar("reused", default=False)


class Reader(Protocol):
    """Takes a reply in whichever form the server chose."""

    def whole(self, body: Any) -> None: ...

    def events(self, events: list[Any], done: bool) -> bool:
        """Takes the events of one read, and says whether the reply is complete."""


class _Pool(aiohttp.TCPConnector):
    """Notes whether a request went out on a connection that had been used before."""

    def __init__(self, *, keep_alive: bool) -> None:
        super().__init__(limit=0, force_close=not keep_alive)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        _reused.set(False)
        connection = await super().connect(*args, **kwargs)
        if connection.protocol in self._used:
            _reused.set(True)
        else:
            self._used.add(connection.protocol)
        return connection


class Transport:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def session(self, *, keep_alive: bool) -> aiohttp.ClientSession:
        if keep_alive not in self._sessions:
            self._sessions[keep_alive] = aiohttp.ClientSession(
                connector=_Pool(keep_alive=keep_alive),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None),
            )
        return self._sessions[keep_alive]

    def proxy_for(self, url: URL) -> URL | None:
        def variable(name: str) -> str:
            return self._env.get(name) or self._env.get(name.upper(), "")

        proxy = variable(f"{url.scheme}_proxy") or variable("all_proxy")
        if not proxy or _is_loopback(url.host or ""):
            return None
        # The standard library knows `.host`, but not `*.host`.
        exempt = {"no": variable("no_proxy").replace("*.", ".")}
        if urllib.request.proxy_bypass_environment(f"{url.host}:{url.port}", exempt):  # type: ignore[attr-defined]
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()


class Endpoint:
    """One URL, with everything that does not change between requests worked out once."""

    def __init__(self, transport: Transport, base_url: str, path: str, headers: Mapping[str, str]) -> None:
        base = URL(base_url)
        self.url = base.with_path(f"{base.path.rstrip('/')}/{path}", keep_query=True)
        self._transport = transport
        named = {"content-type": "application/json", "user-agent": "teamwright"}
        named |= {name.lower(): value for name, value in headers.items()}
        if base.user:  # The URL's own credentials take the Authorization header.
            named.pop("authorization", None)
        self._options: Json = {"headers": named, "proxy": transport.proxy_for(base), "allow_redirects": False}

    async def send(self, body: Json | None, reader: Reader, *, acts: bool = False) -> None:
        """POSTs `body`, or GETs without one. A request that `acts` is never sent twice."""
        try:
            async with await self._open(None if body is None else dumps(body), keep_alive=not acts) as reply:
                await _read(reply, reader)
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            detail = str(error.os_error) if isinstance(error, aiohttp.ClientConnectorError) else error.message
            advice = "Check the base URL and any proxy, and that the server is running."
            reason = f"cannot be reached at {self.url.host_port_subcomponent}"
            raise CallFailed(reason, "retry", detail=detail, advice=advice, in_doubt=False) from error
        except (aiohttp.ClientError, ConnectionError) as error:
            raise cut_off() from error
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise misshapen(f"{type(error).__name__}: {error}") from error

    async def _open(self, data: bytes | None, *, keep_alive: bool) -> aiohttp.ClientResponse:
        method, tls = "POST" if data else "GET", tls_context() if self.url.scheme == "https" else True
        session = self._transport.session(keep_alive=keep_alive)
        try:
            return await session.request(method, self.url, data=data, ssl=tls, **self._options)
        except aiohttp.ClientConnectionError:
            if not _reused.get():
                raise
        # Servers close idle connections unannounced, llama.cpp after each stream. That is no failure of the model.
        return await self._open(data, keep_alive=False)


def openai_endpoint(transport: Transport, spec: ModelSpec, path: str) -> Endpoint:
    return Endpoint(transport, spec.base_url or OPENAI_URL, path, openai_headers(spec))


class Document:
    """Reads a reply that is one JSON value."""

    value: Any = None

    def whole(self, body: Any) -> None:
        self.value = body

    def events(self, events: list[Any], done: bool) -> bool:
        raise misshapen("an event stream")


def misshapen(detail: str) -> CallFailed:
    advice = 'Check that the base URL is the root of an OpenAI-compatible API, and that "api" is one that it has.'
    return CallFailed(MISSHAPEN, "retry", detail=detail, advice=advice)


async def _read(response: aiohttp.ClientResponse, reader: Reader) -> None:
    content = response.content
    first = b""
    # Servers mislabel their replies, and some pad a slow one with blank lines, so the first bytes decide.
    while not first and (data := await _next(content)):
        first = data.lstrip()
    if response.status < 300 and first.removeprefix(b"\xef\xbb\xbf")[:1] not in b"{[<":
        # In a task of its own, so that each token does not resume every coroutine of the agents above.
        return await asyncio.create_task(_read_events(content, first, reader))
    pieces = [first]
    while data := await _next(content):
        pieces.append(data)
    raw = b"".join(pieces)
    try:
        body = loads(raw)
    except ValueError:
        body = raw.decode(errors="replace")
    if response.status >= 300:
        raise refused(response.status, body, response.headers)
    if isinstance(body, str):
        raise misshapen("an HTML page" if raw.startswith(b"<") else "text that is not JSON")
    reader.whole(body)


async def _read_events(content: aiohttp.StreamReader, data: bytes, reader: Reader) -> None:
    stream = EventStream()
    while not reader.events(stream.feed(data), stream.done) and data:
        data = await _next(content)
    if not content.at_eof():
        # Only a connection that was read to its end is used again, but some servers never end theirs.
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(0.25):
                while await content.readany():
                    pass


def _next(content: aiohttp.StreamReader) -> Awaitable[bytes]:
    if content.total_bytes > MAX_REPLY_BYTES:
        raise CallFailed(f"sent more than {MAX_REPLY_BYTES:,} bytes", advice="Set max_tokens for it.")
    return content.readany()


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


@cache
def tls_context() -> ssl.SSLContext:
    """The system's certificates, and certifi's for the Python builds on macOS that see none."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context
