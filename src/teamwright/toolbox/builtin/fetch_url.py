"""`fetch_url`: a public page as readable text."""

import asyncio
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt

from teamwright.config.base import Count, Positive, Spec
from teamwright.search.readers import read
from teamwright.toolbox.builtin.base import Builtin


def _host(text: str) -> str:
    host = text.strip().removeprefix("*").strip(".").lower()
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", host):
        raise ValueError("should be a host name alone, such as example.com")
    return host.encode("idna").decode()


Host = Annotated[str, AfterValidator(_host)]


class Options(Spec):
    allowed_domains: list[Host] = Field(default=[])
    allow_private_hosts: list[Host] = Field(default=[])
    max_chars: Count = 20_000
    max_bytes: Count = 5_000_000
    timeout_seconds: Positive = 20


def build(options: Options, root: Path) -> Builtin:
    async def fetch_url(url: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
        from teamwright.toolbox.builtin.public_web import download

        reply = await download(
            url.strip() if re.match(r"\s*[A-Za-z][\w+.-]*:(?!\d)", url) else f"https://{url.strip()}",
            seconds=options.timeout_seconds,
            max_bytes=options.max_bytes,
            domains=options.allowed_domains,
            private_hosts=options.allow_private_hosts,
        )
        name = "page.html" if reply.media_type in ("text/html", "application/xhtml+xml") else "page"
        document = await asyncio.to_thread(read, name, reply.body, charset=reply.charset, base_url=reply.url)
        return {"url": reply.url, **document.page(offset, options.max_chars)}

    return Builtin(
        fetch_url, "Reads a public web page as text. For more of a long one, pass `next_offset` as `offset`."
    )
