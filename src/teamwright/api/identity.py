"""Checks JWTs against the keys that an OIDC provider publishes."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any

import aiohttp
import jwt

from teamwright.callers import EVERY_ROLE, LONGEST_ID, OIDC_PREFIX, Caller
from teamwright.errors import Unauthorized, Unavailable
from teamwright.models.transport import tls_context
from teamwright.runs.requests import check_user
from teamwright.text import Json, clean, shorten

logger = logging.getLogger("teamwright")

RSA = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
# With a symmetric algorithm, anyone who can read the published key could sign.
ASYMMETRIC = frozenset({*RSA, "ES256", "ES384", "ES512", "EdDSA"})
FRESH_SECONDS = 300
REFETCH_SECONDS = 10
FETCH_SECONDS = 5
CLOCK_SKEW_SECONDS = 30
# These describe the token and not its user, and most change with each token.
TOKEN_CLAIMS = frozenset({"iss", "aud", "exp", "nbf", "iat", "jti", "nonce", "at_hash", "c_hash", "sid", "auth_time"})


class Provider:
    def __init__(self, issuer: str, audience: str, jwks_url: str | None, roles_claim: str | None) -> None:
        self._issuer, self._audience, self._jwks_url = issuer, audience, jwks_url
        self._roles_claim = roles_claim
        self._keys: list[jwt.PyJWK] = []
        self._failing = False
        self._fetched = self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def caller(self, token: str) -> Caller:
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims = jwt.decode(
                token,
                key,
                # An RSA key that names no algorithm reads as RS256.
                algorithms=RSA if key.algorithm_name == "RS256" else [key.algorithm_name],
                issuer=self._issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "sub"], "verify_aud": False},
            )
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
            raise Unauthorized(f"The token was refused: {clean(shorten(str(error), 200))}") from None
        # Cognito's access tokens name their app in `client_id`. Where there is an `aud`, that alone says whom a token
        # is for, and `client_id` only says who asked for it.
        claim = "client_id" if "aud" not in claims and claims.get("token_use") == "access" else "aud"
        named = claims.get(claim)
        if self._audience not in (named if isinstance(named, list) else [named]):
            raise Unauthorized(f"The token was refused: its `{claim}` does not match OIDC_AUDIENCE.")
        subject: str = claims["sub"]
        if not (0 < len(subject) <= LONGEST_ID and subject.isprintable()):
            raise Unauthorized(f"The token was refused: `sub` must be 1 to {LONGEST_ID} printable characters.")
        roles = _roles(_claim(claims, self._roles_claim)) if self._roles_claim else []
        return Caller(OIDC_PREFIX + subject, roles, _attributes(claims) | {"id": subject})

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        known, now = self._find(key_id), time.monotonic()
        if not known or now > self._fetched + FRESH_SECONDS:
            if not self._fetching or (self._fetching.done() and now > self._tried + REFETCH_SECONDS):
                self._tried, self._fetching = now, asyncio.create_task(self._fetch())
            # While the provider is down, the keys last seen serve without a wait.
            if not (known and self._failing):
                await asyncio.shield(self._fetching)
        if key := self._find(key_id):
            return key
        if self._failing:
            raise Unavailable("The keys of OIDC_ISSUER cannot be fetched. The server's log says why.")
        raise jwt.InvalidTokenError("OIDC_ISSUER publishes no such signing key")

    def _find(self, key_id: str | None) -> jwt.PyJWK | None:
        if key_id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == key_id), None)

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS), aiohttp.ClientSession(trust_env=True) as session:
                published = await _get(session, self._jwks_url or await self._discover(session))
            keys = jwt.PyJWKSet.from_dict(published).keys
        except (aiohttp.ClientError, TimeoutError, ValueError, jwt.PyJWTError) as error:
            logger.warning("Cannot fetch the keys of OIDC_ISSUER: %s", str(error) or "it did not answer")
            self._failing = True
        else:
            self._keys = [key for key in keys if key.algorithm_name in ASYMMETRIC and key.public_key_use != "enc"]
            self._failing, self._fetched = False, time.monotonic()

    async def _discover(self, session: aiohttp.ClientSession) -> str:
        about = await _get(session, f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
        if about.get("issuer") != self._issuer:
            raise ValueError(f"it calls itself {about.get('issuer')!r}, and OIDC_ISSUER must match that exactly")
        url = str(about.get("jwks_uri"))
        if not url.startswith(("https://", f"{self._issuer.partition(':')[0]}://")):
            raise ValueError(f"its jwks_uri, {url!r}, is not an https URL")
        return url


def _claim(claims: Any, path: str) -> Any:
    """Dots lead into nested claims, but a name may hold them too, as `https://example.com/roles` does."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    inner = (_claim(claims[name], path.removeprefix(f"{name}.")) for name in claims if path.startswith(f"{name}."))
    return next((value for value in inner if value is not None), None)


def _roles(claim: Any) -> list[str]:
    names = claim.split() if isinstance(claim, str) else claim
    if not isinstance(names, list):
        return []
    return [name for name in names if isinstance(name, str) and name.isprintable() and name != EVERY_ROLE]


def _attributes(claims: Json) -> Json:
    """A claim that cannot be stored is left out, since the user could do nothing about it."""
    attributes: Json = {}
    for name, value in claims.items():
        if name not in TOKEN_CLAIMS:
            with suppress(ValueError):
                attributes |= check_user({name: value})
    return attributes


async def _get(session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    async with session.get(url, ssl=await asyncio.to_thread(tls_context), allow_redirects=False) as response:
        body = await response.json(content_type=None) if response.status == 200 else None
    if not isinstance(body, dict):
        raise ValueError(f"{url} answered {response.status}, without a JSON object")
    return body
