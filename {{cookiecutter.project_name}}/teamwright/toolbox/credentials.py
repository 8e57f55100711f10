"""Finds the secrets in a configured URL and headers, so that a server which echoes them does not reveal them."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, quote_plus, unquote

_PLAIN_HEADER = re.compile(r"accept.*|content-.*|user-agent|cache-control|origin|referer|prefer|.*version", re.I)
_SECRET_NAME = re.compile(r"(key|token|secret|pass|password|pwd|auth|sig|signature|app_?id|credentials?|^code)$", re.I)
_USER_INFO = re.compile(r"://([^:/@]*):([^/]*)@")
# A long segment of digits and both cases, as webhooks carry their key in.
_KEY_IN_PATH = re.compile(r"(?<=/)(?=[\w:-]*\d)(?=[\w:-]*[a-z])(?=[\w:-]*[A-Z])[\w:-]{20,}")


def secrets_in(url: str, headers: Mapping[str, str] | None = None, query: Mapping[str, str] | None = None) -> set[str]:
    """Each secret, as configured and as it looks on the wire."""
    address, _, query_string = url.partition("?")
    pairs = [*parse_qsl(query_string), *(query or {}).items()]
    found = {value for name, value in pairs if _SECRET_NAME.search(name)}
    found.update(_KEY_IN_PATH.findall(address))
    if user_info := _USER_INFO.search(url):
        found |= {user_info[2], unquote(user_info[2])}
        found.add(base64.b64encode(unquote(f"{user_info[1]}:{user_info[2]}").encode()).decode())
    for name, value in (headers or {}).items():
        if not _PLAIN_HEADER.fullmatch(name):
            # The token alone, without "Bearer" or a cookie's name.
            found |= {part.strip() for part in (value, value.split(" ", 1)[-1], *re.findall(r"=([^;]+)", value))}
    forms = {form for text in found for form in (text, quote(text), quote(text, safe=""), quote_plus(text))}
    return (forms | {quote_plus(text, safe="/?:@!$'()*,") for text in found}) - {""}
