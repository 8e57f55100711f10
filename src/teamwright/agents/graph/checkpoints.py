"""A LangGraph checkpointer whose contents travel in the journal's events."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, _TranscriptRef, _TranscriptWrite
from langgraph.pregel._loop import PregelLoop

HANDLED = "__error_source_node__"
Piece = tuple[Any, ...]


class _NothingPending:
    """With `durability="sync"`, a subgraph that keeps no checkpoints waits for one, under a name that is not set."""

    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        return iter(())


PregelLoop._put_checkpoint_fut = _NothingPending()  # type: ignore[assignment]


class Pieces:
    """Numbers values and keeps each once. A list is its last item and the list before it, so growing costs little."""

    def __init__(self, stored: Iterable[Piece]) -> None:
        self.all = list(stored)
        self._numbers = {piece: number for number, piece in enumerate(self.all)}
        self._taken = len(self.all)
        self._packed: dict[int, int] = {}
        self._texts: dict[str, int] = {}
        self._serde, self._lock = JsonPlusSerializer(), threading.Lock()

    def take_new(self) -> list[Piece]:
        new = self.all[self._taken :]
        self._taken += len(new)
        return new

    def add(self, *piece: Any) -> int:
        with self._lock:
            if piece not in self._numbers:
                self._numbers[piece] = len(self.all)
                self.all.append(piece)
            return self._numbers[piece]

    @contextmanager
    def packed_once(self, values: Iterable[Any]) -> Iterator[None]:
        """The values must outlive the block. Afterwards they are packed afresh, since a node may change them."""
        numbers = {id(value): self.pack(value) for value in values}
        self._packed |= numbers
        try:
            yield
        finally:
            for known in numbers:
                self._packed.pop(known, None)

    def pack(self, value: Any) -> int:
        if (number := self._packed.get(id(value))) is not None:
            return number
        if type(value) is dict:
            return self.add("dict", self.pack([part for item in value.items() for part in item]))
        if isinstance(value, _TranscriptWrite):
            return self.add("transcript", self.pack(list(value)))
        # Each checkpoint repeats the names and versions of the channels.
        if type(value) is str:
            if value not in self._texts:
                self._texts[value] = self._pack_value(value)
            return self._texts[value]
        if type(value) is not list:
            return self._pack_value(value)
        number = self.add("list")
        for item in value:
            number = self.add("list", number, self.pack(item))
        return number

    def _pack_value(self, value: Any) -> int:
        kind, data = self._serde.dumps_typed(value)
        return self.add("value", kind, b64encode(data).decode())

    def unpack(self, number: int) -> Any:
        kind, *parts = self.all[number]
        if kind == "value":
            return self._serde.loads_typed((parts[0], b64decode(parts[1])))
        if kind != "list":
            flat = self.unpack(parts[0])
            return dict(zip(flat[::2], flat[1::2], strict=True)) if kind == "dict" else _TranscriptWrite(*flat)
        items = []
        while parts:
            items.append(self.unpack(parts[1]))
            parts = list(self.all[parts[0]][1:])
        return items[::-1]

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return str(self.pack(obj)), b""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self.unpack(int(data[0]))


class Saver(InMemorySaver):
    """Notes each call that changes it among the pieces, and makes those calls again to restore itself."""

    def __init__(self, pieces: Pieces, finished: Callable[[str], None]) -> None:
        super().__init__(serde=pieces)
        self.answers: dict[str, list[Any]] = {}
        """By the place of a node or a tool call, what its `interrupt()` calls return."""
        self.latest: dict[str, str | None] = {}
        """By namespace. Ids sort by the clock, which differs between machines."""
        self._pieces, self._finished = pieces, finished
        for kind, *parts in list(pieces.all):
            if kind == "call":
                self._apply(*pieces.unpack(parts[0]))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        address = _address(config)
        latest = self.latest.setdefault(address["checkpoint_ns"], None)
        found = super().get_tuple({"configurable": address | {"checkpoint_id": address["checkpoint_id"] or latest}})
        if found and found.pending_writes is not None:
            found.pending_writes.extend((task_of(place), RESUME, list(said)) for place, said in self.answers.items())
        return found

    def put(self, config: RunnableConfig, checkpoint: Any, metadata: Any, new_versions: Any) -> RunnableConfig:
        # Of the channels that have not changed, the saver reads only the pointers to transcripts.
        values = {
            name: value
            for name, value in checkpoint["channel_values"].items()
            if name in new_versions or isinstance(value, _TranscriptWrite | _TranscriptRef)
        }
        with self._pieces.packed_once(values.values()):
            self._keep("put", _address(config), checkpoint | {"channel_values": values}, metadata, new_versions)
        return {"configurable": _address(config) | {"checkpoint_id": checkpoint["id"]}}

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        # Questions and answers are in the journal already.
        channels = {channel for channel, _ in writes}
        finished = channels.isdisjoint((INTERRUPT, ERROR))
        if finished or HANDLED in channels:
            kept = [list(write) for write in writes if write[0] != RESUME]
            self._keep("put_writes", _address(config), kept, task_id, task_path)
        if finished:
            self._finished(task_id)

    def _keep(self, *call: Any) -> None:
        number = self._pieces.pack(list(call))
        self._apply(*call)
        self._pieces.add("call", number)

    def _apply(self, method: str, address: dict[str, Any], *arguments: Any) -> None:
        getattr(super(), method)({"configurable": address}, *arguments)
        if method == "put":
            self.latest[address["checkpoint_ns"]] = arguments[0]["id"]


def task_of(place: str) -> str:
    """A place is LangGraph's namespace of a task, such as `outer:ID|inner:ID`."""
    return place.rpartition(":")[2]


def _address(config: RunnableConfig) -> dict[str, Any]:
    given = config["configurable"]
    return {
        "thread_id": "",
        "checkpoint_ns": given.get("checkpoint_ns", ""),
        "checkpoint_id": given.get("checkpoint_id"),
    }
