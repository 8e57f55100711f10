"""Who is calling, and whether they may. It runs before any route, the user's own included."""

import hashlib
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from teamwright.api.responses import refusal
from teamwright.errors import Forbidden, RequestError, TooLarge, Unauthorized
from teamwright.runs.requests import LOCAL_CALLER
from teamwright.settings import Settings

# These hold no data.
OPEN_PATHS = frozenset({"/", "/api/health", "/docs", "/openapi.json"})
OPEN_PREFIX = "/console/"
PROXY_HEADERS = frozenset({"forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip"})


class Access:
    """Leaves the caller's name in `request.state.caller`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        # Looking up a digest takes the same time however much of a guess is right.
        self._callers = {hashlib.sha256(key.encode()).digest(): name for key, name in settings.api_keys.items()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        if scope.get("method") in ("GET", "HEAD") and (path in OPEN_PATHS or path.startswith(OPEN_PREFIX)):
            return await self._app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            caller = self._key_holder(headers) if self._callers else self._local_user(scope, headers)
            if int(headers.get("content-length", 0)) > self._settings.max_body_bytes:
                raise TooLarge(self._too_large)
        except RequestError as error:
            return await refusal(error)(scope, receive, send)
        scope.setdefault("state", {})["caller"] = caller
        await self._app(scope, receive if "content-length" in headers else self._counted(receive), send)

    def _key_holder(self, headers: Mapping[str, str]) -> str:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        caller = self._callers.get(hashlib.sha256(key.strip().encode("latin-1")).digest())
        if scheme.lower() != "bearer" or caller is None:
            raise Unauthorized("Send one of the server's API_KEYS in the header `Authorization: Bearer SECRET`.")
        return caller

    def _local_user(self, scope: Scope, headers: Mapping[str, str]) -> str:
        host = headers.get("host", "")
        proxied = any(name in PROXY_HEADERS or name.startswith("x-forwarded") for name in headers)
        near = scope.get("client") and _is_loopback(scope["client"][0]) and _is_loopback(_hostname(host))
        if not near or proxied or scope.get("http_version") == "1.0":
            raise Forbidden(
                "Without API_KEYS, only direct requests from this machine are served. Set API_KEYS in .env."
            )
        # With no key to lack, any page open in the user's browser could otherwise act as them.
        origin, allowed = headers.get("origin"), self._settings.cors_origins
        elsewhere = (
            origin.partition("://")[2] != host if origin else headers.get("sec-fetch-site", "").endswith("-site")
        )
        if elsewhere and origin not in allowed:
            raise Forbidden("Another site may not call this server. To allow one, name it in CORS_ORIGINS.")
        return LOCAL_CALLER

    def _counted(self, receive: Receive) -> Receive:
        room = self._settings.max_body_bytes

        async def counted() -> Message:
            nonlocal room
            message = await receive()
            if (room := room - len(message.get("body", b""))) < 0:
                raise HTTPException(413, self._too_large)
            return message

        return counted

    @property
    def _too_large(self) -> str:
        return f"The body is larger than {self._settings.max_body_bytes:,} bytes (MAX_BODY_BYTES)."


def _hostname(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name == "localhost"
