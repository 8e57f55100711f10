"""What user code learns about the run that calls it."""

import asyncio
import mimetypes
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from teamwright.errors import ToolError

MAX_ARTIFACT_BYTES = 25_000_000


@dataclass(frozen=True)
class Artifact:
    """A file that a tool made."""

    name: str
    media_type: str
    data: bytes


@runtime_checkable  # Pydantic, which reads the signatures of LangChain tools, needs isinstance to work.
class Services(Protocol):
    """What the runtime lends to one tool call."""

    loop: asyncio.AbstractEventLoop

    async def prompt(self, variables: dict[str, Any]) -> Any: ...

    async def artifact(self, name: str) -> Artifact | None: ...

    async def memories(self) -> dict[str, str]: ...

    async def remember(self, key: str, text: str | None) -> None: ...

    def free_name(self, name: str) -> str: ...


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

    def save_artifact(self, name: str, data: bytes | str, media_type: str | None = None) -> str:
        """Stores a file with the call's result and returns its URL path. A name in use gets a number."""
        content = data.encode() if isinstance(data, str) else data
        if len(content) > MAX_ARTIFACT_BYTES:
            raise ToolError(f"'{name}' has {len(content):,} bytes; an artifact may have {MAX_ARTIFACT_BYTES:,}.")
        name = re.sub(r"[^\w.-]+", "-", name).strip(".-")[-120:] or "file"
        name = self.services.free_name(name) if self.services else name
        kind = media_type or mimetypes.guess_type(name)[0] or ""
        # The type becomes a header, and an MCP server may have chosen it.
        plain = re.match(r"[\w.+-]+/[\w.+-]+", kind, re.ASCII)
        self.artifacts.append(Artifact(name, plain[0] if plain else "application/octet-stream", content))
        return f"/api/runs/{self.run_id}/artifacts/{name}"

    async def aprompt(self, **variables: Any) -> Any:
        """Runs the entry named after this tool in openai_config.json, and returns the model's answer."""
        return await self.runtime.prompt(variables)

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


ToolFilter = Callable[[list[str], RunState], Sequence[str] | Awaitable[Sequence[str]]]
