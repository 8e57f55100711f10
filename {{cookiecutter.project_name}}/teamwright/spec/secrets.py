"""Finds the credentials in a config file, so that no problem, log or reply shows them."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from teamwright.settings import SECRET_NAME, URL_PASSWORD

# Hiding these would only mangle results: they say how to talk, not who is talking.
PLAIN_HEADERS = {"accept", "accept-encoding", "accept-language", "content-type", "user-agent"}
ASSIGNMENT = re.compile(r"(?:^--?|[?&])([\w-]+)=([^&#\s]+)")


def secrets_in(content: dict[str, Any] | None) -> set[str]:
    """It reads the JSON as written, so it also finds those in entries that are otherwise broken."""
    return {secret for entry in _entries(content or {}) for secret in _search(entry) if secret}


def _entries(content: dict[str, Any]) -> Iterator[Any]:
    """Entries without their names, since an agent called `token_counter` holds no token."""
    for key, value in content.items():
        yield from value.values() if key == "mcp_servers" and isinstance(value, dict) else [value]


def _search(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key in ("headers", "env") and isinstance(item, dict):
                for name, text in item.items():
                    yield from _credential(text) if name.lower() not in PLAIN_HEADERS else ()
            elif isinstance(item, str) and SECRET_NAME.search(key):
                yield from _credential(item)
            elif key not in ("input_schema", "output_schema", "approval"):
                yield from _search(item)
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            is_flag = isinstance(before, str) and before.startswith("-") and SECRET_NAME.search(before)
            yield from _credential(item) if is_flag else _search(item)
    elif isinstance(value, str):
        named = [text for name, text in ASSIGNMENT.findall(value) if SECRET_NAME.search(name)]
        for text in (*URL_PASSWORD.findall(value), *named):
            yield from (text, unquote(text))


def _credential(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        scheme, _, token = value.partition(" ")
        if scheme.lower() in ("bearer", "basic", "token"):
            yield token.strip()
