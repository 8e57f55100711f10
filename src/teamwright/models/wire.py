"""JSON and server-sent events, as model servers really write them."""

import codecs
import json
from typing import Any

import orjson

from teamwright.models.failures import CallFailed
from teamwright.text import Json, clean


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # Half an emoji, or an integer past 64 bits.
        return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def loads(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:  # Servers that cut tokens anywhere send half an emoji, which orjson refuses.
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)


def valid_utf8(value: Json) -> Json:
    """A copy whose strings are all valid UTF-8."""
    copy: Json = json.loads(dumps(value))
    return copy


def raw_arguments(value: Any) -> str:
    """A call's arguments as text, also from servers that send them parsed."""
    if value is None or isinstance(value, str):
        return value or ""
    return dumps(value).decode()


class EventStream:
    """Turns the bytes of a stream, cut anywhere, into the JSON of its `data:` lines."""

    def __init__(self) -> None:
        self.done = False
        self._tail: list[bytes] = []
        self._partial = b""

    def feed(self, data: bytes) -> list[Any]:
        """The events that `data` completes. Empty `data` marks the end of the stream."""
        if self._tail or not data.endswith(b"\n"):
            data = self._whole_lines(data)
        events: list[Any] = []
        for line in data.removeprefix(codecs.BOM_UTF8).splitlines():
            if line.startswith(b"data:"):
                self._read(line[5:], events)
            elif not line:
                if self._partial:
                    raise CallFailed("sent an event that is not JSON", "retry", advice="Try again.")
            elif line.startswith(b"error:"):
                events.append({"error": line[6:].decode(errors="replace")})
            elif line.startswith(b'{"'):  # An error that a proxy wrote into the stream without framing it.
                self._read(line, events)
        return events

    def _whole_lines(self, data: bytes) -> bytes:
        """Keeps a line that has not ended, and puts it before what follows."""
        head, newline, tail = data.rpartition(b"\n")
        if data and not newline:
            self._tail.append(data)
            return b""
        lines = b"".join([*self._tail, head, newline])
        self._tail = [tail] if tail else []
        return lines

    def _read(self, payload: bytes, events: list[Any]) -> None:
        if self.done:
            return
        if b"[DONE]" in payload[:8] and not self._partial:
            self.done = True
            return
        try:
            events.append(loads(self._partial + payload))
            self._partial = b""
        except ValueError:  # One event may span several lines.
            self._partial += payload.strip()
