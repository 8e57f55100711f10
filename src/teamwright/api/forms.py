"""Lets a route that takes a request as JSON take it as a form with uploads too."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.types import Message

from teamwright.errors import RequestError
from teamwright.runs.requests import Ask, as_sent
from teamwright.text import Json, shorten

MULTIPART = "multipart/form-data"
MOST_PARTS = 1000
_TEXT = {"type": "string"}
_FIELDS = dict.fromkeys(("agent_name", "message", "identifier", "thread_id", "question_id"), _TEXT)
_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_SCHEMA = {"type": "object", "properties": {**_FIELDS, "files": _FILES}, "required": ["agent_name"]}
DOCUMENTED = {"requestBody": {"content": {MULTIPART: {"schema": _SCHEMA}}}}


class FormRoute(APIRoute):
    """Its endpoint takes the request and an `Ask`, and has no dependencies."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            kind, key = request.headers.get("content-type", "").lower(), request.headers.get("idempotency-key")
            if kind.startswith(MULTIPART):
                return await handle(await _as_json(request))
            # FastAPI works out a route's parameters anew for each request. It is needed only to explain a bad one.
            ask = _valid(await request.body()) if kind == "application/json" and key is None else None
            response: Response = await (self.endpoint(request, ask) if ask else handle(request))
            return response

        return handler


def _valid(body: bytes) -> Ask | None:
    try:
        # By default, the parser would keep thousands of short values, such as ids, for later bodies.
        return Ask.model_validate(from_json(body, cache_strings="keys"))
    except ValueError:
        return None


async def _as_json(request: Request) -> Request:
    """So that a form meets the same checks."""
    body = [await asyncio.to_thread(orjson.dumps, await _fields(request))]

    async def receive() -> Message:
        return {"type": "http.request", "body": body.pop()} if body else await request.receive()

    headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
    return Request({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}, receive)


async def _fields(request: Request) -> Json:
    fields: Json = {"files": [], "images": []}
    largest = request.app.state.runtime.settings.max_body_bytes
    try:
        async with request.form(max_files=MOST_PARTS, max_fields=MOST_PARTS, max_part_size=largest) as form:
            for name, value in form.multi_items():
                if isinstance(value, str):
                    _add_text(fields, name, value)
                elif name not in ("files", "files[]", "images"):
                    raise RequestError(f"{shorten(name, 100)}: send uploads in the field `files`.")
                # A browser sends a nameless, empty one if none was chosen.
                elif value.filename or value.size:
                    file = {"name": value.filename or "file", "data": await value.read()}
                    fields["files"].append(await asyncio.to_thread(as_sent, file))
    except HTTPException as error:
        if error.status_code != 400:
            raise
        raise RequestError(f"The form cannot be read: {error.detail}") from None
    return fields


def _add_text(fields: Json, name: str, value: str) -> None:
    if not value:
        return
    if name == "files":
        raise RequestError("files: in a form, each is an upload. With curl, write -F files=@PATH.")
    if name == "images":
        fields[name].append(value)
    elif name in ("user", "stream"):
        try:
            fields[name] = orjson.loads(value.lower() if name == "stream" else value)
        except ValueError:
            raise RequestError(f"{name}: in a form, write it as JSON.") from None
    else:
        fields[name] = value
