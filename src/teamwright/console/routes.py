"""Serves the console's files and the widget, and renders Markdown for them."""

import gzip
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from teamwright.console.bundle import widget_script
from teamwright.errors import NotFound, TooLarge
from teamwright.text import clean

STATIC = Path(__file__).parent / "static"
MAX_TEXTS = 200
MAX_CHARS = 100_000

# Not `mimetypes`, which on Windows reads the registry and may call a module text/plain.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types markdown"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-cache",
}
WIDGET_HEADERS = {
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Accept-Encoding",
}


@cache
def _widget() -> tuple[bytes, bytes]:
    """The script, and the same compressed."""
    script = widget_script(STATIC).encode()
    return script, gzip.compress(script, mtime=0)


def _file(request: Request, name: str, body: bytes, headers: dict[str, str]) -> Response:
    headers = {**headers, "ETag": f'"{sha256(body).hexdigest()[:16]}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, media_type=MEDIA_TYPES[Path(name).suffix], headers=headers)


def pages(project: str) -> APIRouter:
    """The page and its files. They hold no data, so they need no key."""
    router = APIRouter(include_in_schema=False)
    files = {path.name: path.read_bytes() for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}
    files["index.html"] = files["index.html"].replace(b"%PROJECT%", escape(project).encode())

    @router.api_route("/", methods=["GET", "HEAD"])
    async def page(request: Request) -> Response:
        return _file(request, "index.html", files["index.html"], HEADERS)

    @router.get("/console/{name}")
    async def asset(name: str, request: Request) -> Response:
        if name not in files or name == "index.html":
            raise NotFound("The console has no such file.")
        return _file(request, name, files[name], HEADERS)

    @router.api_route("/widget.js", methods=["GET", "HEAD"])
    def widget(request: Request) -> Response:
        script, compressed = _widget()
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            return _file(request, "widget.js", compressed, {**WIDGET_HEADERS, "Content-Encoding": "gzip"})
        return _file(request, "widget.js", script, WIDGET_HEADERS)

    return router


class MarkdownRequest(BaseModel):
    texts: list[str] = Field(max_length=MAX_TEXTS)


class MarkdownReply(BaseModel):
    html: list[str | None] = Field(description="One for each text. Null: show that text as it is.")


markdown_router = APIRouter()


@markdown_router.post("/api/markdown", tags=["console"])
def render_markdown(body: MarkdownRequest) -> MarkdownReply:
    """Turns Markdown into HTML that can run no script and load nothing."""
    # Not async: FastAPI runs it in a thread, which keeps parsing and this import off the event loop.
    from teamwright.console.markdown import to_html

    if (size := sum(map(len, body.texts))) > MAX_CHARS:
        raise TooLarge(f"The texts hold {size:,} characters. Send at most {MAX_CHARS:,} in one request.")
    return MarkdownReply(html=[to_html(clean(text)) for text in body.texts])
