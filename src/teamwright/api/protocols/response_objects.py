"""A run as the Response object of OpenAI's Responses API, and as its stream of events."""

import itertools
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from teamwright.api.protocols.openai_shared import Told, citations, failure
from teamwright.api.responses import sse, status_of
from teamwright.errors import NotFound
from teamwright.text import Json

# OpenAI's types allow only its own codes here. Ours is in the `error` event, and in the run.
ERROR_CODES = {422: "invalid_prompt", 429: "rate_limit_exceeded"}
UNUSED: Json = {"incomplete_details": None, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


class Place(NamedTuple):
    """A response is a stretch of a run: from its start or an answer of the user's, to the next such answer."""

    run_id: str
    after: int

    def named(self, prefix: str) -> str:
        return f"{prefix}_{self.run_id}_{self.after}"

    @classmethod
    def parse(cls, prefix: str, name: str) -> Self:
        if not (found := re.fullmatch(prefix + "_([0-9a-f]{32})_([0-9]{1,9})", name)):
            raise unknown(name)
        return cls(found[1], int(found[2]))


def unknown(name: str) -> NotFound:
    return NotFound(f"There is no response or item {name[:64]!r}.")


@dataclass
class Responder:
    place: Place
    head: Json
    """`model`, `created_at`, and whatever is repeated from the request."""

    def unfinished(self) -> Json:
        named = {"id": self.place.named("resp"), "object": "response", "status": "in_progress"}
        return {**named, **self.head, **UNUSED, "error": None, "output": [], "usage": None}

    def finished(self, text: str, reply: Json) -> Json:
        body = self.unfinished() | {"usage": _usage(reply), "run": reply["run"]}
        if error := reply.get("error"):
            code = ERROR_CODES.get(status_of(reply), "server_error")
            status = "cancelled" if error["code"] == "cancelled" else "failed"
            return body | {"status": status, "error": {"code": code, "message": error["message"]}}
        cited = [{"type": "url_citation", **one} for one in citations(reply, len(text))]
        paths = dict.fromkeys(source["path"] for source in reply["run"].get("sources", ()) if "path" in source)
        cited += [{"type": "file_citation", "file_id": path, "filename": path, "index": len(text)} for path in paths]
        return body | {"status": "completed", "output": [self._item("completed", _part(text, *cited))]}

    async def events(self, told: Told) -> AsyncIterator[list[bytes]]:
        numbers = itertools.count()
        where = {"item_id": self.place.named("msg"), "output_index": 0, "content_index": 0}

        def event(kind: str, **fields: Any) -> bytes:
            return b"event: %b\n%b" % (kind.encode(), sse({"type": kind, "sequence_number": next(numbers), **fields}))

        def ending(text: str, reply: Json) -> list[bytes]:
            response = self.finished(text, reply)
            if "error" in reply:
                # OpenAI documents the fields beside `type`, and its SDKs raise for those under `error`.
                told = event("error", **reply["error"], param=None, **failure(reply))
                return [told, event("response.failed", response=response)]
            [item] = response["output"]
            [part] = item["content"]
            return [
                *(
                    event("response.output_text.annotation.added", **where, annotation_index=n, annotation=one)
                    for n, one in enumerate(part["annotations"])
                ),
                event("response.output_text.done", **where, text=text, logprobs=[]),
                event("response.content_part.done", **where, part=part),
                event("response.output_item.done", output_index=0, item=item),
                event("response.completed", response=response),
            ]

        yield [
            event("response.created", response=self.unfinished()),
            event("response.in_progress", response=self.unfinished()),
            event("response.output_item.added", output_index=0, item=self._item("in_progress")),
            event("response.content_part.added", **where, part=_part("")),
        ]
        sent: list[str] = []
        async for pieces, reply in told:
            sent += pieces
            lines = [event("response.output_text.delta", **where, delta=piece, logprobs=[]) for piece in pieces]
            yield lines + ending("".join(sent), reply) if reply else lines

    def _item(self, status: str, *parts: Json) -> Json:
        named = {"id": self.place.named("msg"), "type": "message"}
        return {**named, "role": "assistant", "status": status, "content": parts}


def _part(text: str, *annotations: Json) -> Json:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def _usage(reply: Json) -> Json | None:
    usage = reply["run"].get("usage", {})
    read, written = usage.get("input_tokens"), usage.get("output_tokens")
    if read is None or written is None:
        return None
    return {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": usage.get("cached_tokens") or 0, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": read + written,
    }
