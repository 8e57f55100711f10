"""What user code learns about the run that calls it."""

import asyncio
import mimetypes
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from teamwright.errors import NotStarted, ToolFailed
from teamwright.text import clean, shorten

if TYPE_CHECKING:
    from teamwright.config.models import ModelSpec

MAX_ARTIFACT_BYTES = 25_000_000
MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)


@dataclass(frozen=True)
class Artifact:
    """A file that a tool made."""

    name: str
    media_type: str
    data: bytes


@dataclass(frozen=True)
class File:
    """A file or an image that the user attached."""

    name: str
    media_type: str
    data: bytes = field(repr=False)
    text: str = field(default="", repr=False)
    """What could be read of it. An image has none."""


@runtime_checkable  # Pydantic, which reads the signatures of LangChain tools, needs isinstance to work.
class Services(Protocol):
    """What the runtime lends to one tool call."""

    loop: asyncio.AbstractEventLoop
    key: str
    """Where the result goes in the journal. A replay finds the recorded one by it."""

    async def prompt(self, variables: dict[str, Any]) -> Any: ...

    async def artifact(self, name: str) -> Artifact | None: ...

    async def memories(self) -> dict[str, str]: ...

    async def remember(self, key: str, text: str, most: int) -> bool: ...

    async def forget(self, key: str) -> None: ...

    def free_name(self, name: str) -> str: ...

    def count_embedding(self, spec: "ModelSpec", tokens: int | None, texts: list[str], for_index: bool) -> None: ...


@dataclass
class ToolContext:
    """Type a tool's parameter with this class and the runtime fills it in. The model never sees it."""

    caller: str
    identifier: str | None
    thread_id: str
    run_id: str
    call_id: str
    """The same on every attempt at this call, so it serves as an idempotency key for other services."""
    images: Sequence[str] = ()
    """The request's images, as `data:` or `https:` URLs."""
    services: Services | None = field(default=None, repr=False)
    artifacts: list[Artifact] = field(default_factory=list, repr=False)
    pictures: list[str] = field(default_factory=list, repr=False)
    """The names of the artifacts that are images in the result, which the model is shown."""
    user: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of the caller's token, or those that a trusted caller sent. It is this call's own copy."""
    files: Sequence[File] = ()
    """The files and images of this run or, failing that, of the latest turn that had any."""

    def save_artifact(self, name: str, data: bytes | str, media_type: str | None = None) -> str:
        """Stores a file with the call's result and returns its URL path. A name in use gets a number."""
        content = _content_of(name, data)
        name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[-120:] or "file"
        kind = _media_type_of(name, media_type)
        name = self.services.free_name(name) if self.services else name
        self.artifacts.append(Artifact(name, kind, content))
        return self.artifact_url(name)

    def artifact_url(self, name: str) -> str:
        return f"/api/runs/{self.run_id}/artifacts/{name}"

    async def aprompt(self, **variables: Any) -> Any:
        """Runs the entry named after this tool in openai_config.json, and returns the model's answer."""
        try:
            return await self.runtime.prompt(variables)
        except NotStarted as error:
            # The model did nothing, but the function that asked it may have.
            raise ToolFailed(str(error)) from None

    def prompt(self, **variables: Any) -> Any:
        """`aprompt` for tools that are not async."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return asyncio.run_coroutine_threadsafe(self.aprompt(**variables), self.runtime.loop).result()
        raise RuntimeError("In an async tool, use `await context.aprompt(...)`.")

    @property
    def runtime(self) -> Services:
        if self.services is None:
            raise RuntimeError("This ToolContext was made outside a run.")
        return self.services


def _content_of(name: object, data: object) -> bytes:
    if not isinstance(name, str):
        raise ToolFailed(f"save_artifact takes text as the name, not {type(name).__name__}.")
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise ToolFailed(f"save_artifact takes bytes or text as the data, not {type(data).__name__}.")
    content = clean(data).encode() if isinstance(data, str) else bytes(data)
    if len(content) > MAX_ARTIFACT_BYTES:
        raise ToolFailed(f"'{name}' has {len(content):,} bytes; an artifact may have {MAX_ARTIFACT_BYTES:,}.")
    return content


def _media_type_of(name: str, given: object) -> str:
    if given is None or given == "":
        return mimetypes.guess_type(name)[0] or "application/octet-stream"
    # The type becomes a header, so its parameters are left off.
    plain = MEDIA_TYPE.match(given) if isinstance(given, str) else None
    if plain is None:
        raise ToolFailed(f"save_artifact takes a media type such as 'text/csv', not {shorten(repr(given), 80)}.")
    return plain[0]


@dataclass(frozen=True)
class RunState:
    """What a `tool_filter` decides on."""

    agent: str
    message: str
    task: str
    caller: str
    identifier: str | None
    images: Sequence[str]
    tools_used: Sequence[str]
    """The tools that have succeeded so far in this run, for any agent."""
    user: Mapping[str, Any] = field(default_factory=dict)


ToolFilter = Callable[[list[str], RunState], Sequence[str] | Awaitable[Sequence[str]]]
