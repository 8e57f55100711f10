"""Who is calling, and whether they may. It runs before any route, the user's own included."""

import hashlib
import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from teamwright.api.bodies import limited
from teamwright.api.own_routes import check_open_to_end_users
from teamwright.api.peers import Peers
from teamwright.api.protected_resource import METADATA, challenge
from teamwright.api.rate_limit import RateLimit
from teamwright.api.responses import refusal
from teamwright.api.tokens import PREFIX, Tokens, bearer_secret
from teamwright.callers import AT_THE_MACHINE, Caller, as_caller
from teamwright.errors import Forbidden, RequestError, Unauthorized
from teamwright.settings import Settings

# These hold no data.
OPEN_PATH = re.compile(r"/?|/api/health|/docs|/openapi\.json|/widget\.js|/console/[^/]+\.(js|css|svg)")
# Its route checks a signature in place of a key.
HOOK_PATH = re.compile(r"/api/hooks/[^/]+")
# The key in the ASGI scope by which `TeamClient` says who calls. Nothing that a client sends can set it.
KNOWN_CALLER = "teamwright.caller"
PROXY_HEADERS = frozenset({"forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip"})


class Access:
    """Leaves a `Caller` in `request.state.caller`."""

    def __init__(self, app: ASGIApp, settings: Settings, rate_limit: RateLimit, tokens: Tokens) -> None:
        self._app, self._settings, self._rate_limit, self._tokens = app, settings, rate_limit, tokens
        # Looking up a digest takes the same time however much of a guess is right.
        self._callers = {_digest(key): as_caller(name, settings.roles) for key, name in settings.api_keys.items()}
        self._peers = Peers()
        self._provider = None
        if settings.oidc_issuer:
            # Its cryptography is slow to import.
            from teamwright.api.identity import Provider

            self._provider = Provider(
                settings.oidc_issuer, settings.oidc_audience, settings.oidc_jwks_url, settings.oidc_roles_claim
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_open(scope):
            return await self._app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}
        try:
            if not (scope.get("method") == "POST" and HOOK_PATH.fullmatch(_own_path(scope))):
                await self._admit(scope, headers)
            if scope["type"] == "http":
                receive = await limited(receive, headers, self._settings)
        except RequestError as error:
            response = refusal(error)
            if error.status == 401 and self._provider and scope["type"] == "http" and _own_path(scope) == "/mcp":
                response.headers["WWW-Authenticate"] = challenge(self._settings, Request(scope))
            return await response(scope, receive, send)
        except ClientDisconnect:
            return
        await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, headers: Mapping[str, str]) -> None:
        caller = scope.get(KNOWN_CALLER) or await self._caller(scope, headers)
        scope.setdefault("state", {})["caller"] = caller
        await self._rate_limit.count(caller)
        if caller.is_end_user:
            check_open_to_end_users(scope)

    async def _caller(self, scope: Scope, headers: Mapping[str, str]) -> Caller:
        secret = bearer_secret(headers.get("authorization", ""))
        keyless = not self._callers and not self._provider
        if keyless:
            self._check_local(scope, headers)
        key_holder = self._callers.get(_digest(secret))
        if key_holder:
            return key_holder
        if secret.startswith(PREFIX):
            return await self._tokens.holder(secret)
        if keyless:
            return AT_THE_MACHINE
        if self._provider and secret.count(".") == 2:
            return await self._provider.caller(secret)
        kinds = ["one of the server's API_KEYS"] if self._callers else []
        if self._provider:
            kinds.append("an OIDC token")
        raise Unauthorized(f"Send {' or '.join(kinds)} in the header `Authorization: Bearer SECRET`.")

    def _check_local(self, scope: Scope, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "")
        proxied = any(name in PROXY_HEADERS or name.startswith("x-forwarded") for name in headers)
        near = scope.get("client") and _is_loopback(scope["client"][0]) and _is_loopback(_hostname(host))
        if not near or proxied or scope.get("http_version") == "1.0":
            raise Forbidden(
                "Without API_KEYS, only direct requests from this machine are served. Set API_KEYS in .env."
            )
        # A proxy need not add any header, but it seldom runs as the same user.
        if not self._peers.is_own_user(scope):
            raise Forbidden(
                "Without API_KEYS, only the user who started the server is served, and no proxy. Set API_KEYS in .env."
            )
        # With no key to lack, any page open in the user's browser could otherwise act as them.
        origin, allowed = headers.get("origin"), self._settings.cors_origins
        elsewhere = (
            origin.partition("://")[2] != host if origin else headers.get("sec-fetch-site", "").endswith("-site")
        )
        if elsewhere and origin not in allowed:
            raise Forbidden("Another site may not call this server. To allow one, name it in CORS_ORIGINS.")


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()


def _own_path(scope: Scope) -> str:
    root, path = scope.get("root_path", ""), scope["path"]
    return str(path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path)


def _is_open(scope: Scope) -> bool:
    path = _own_path(scope)
    return scope.get("method") in ("GET", "HEAD") and bool(
        OPEN_PATH.fullmatch(path) or path in (METADATA, f"{METADATA}/mcp")
    )


@lru_cache(64)
def _hostname(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


@lru_cache(64)
def _is_loopback(name: str) -> bool:
    try:
        return ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name == "localhost"
