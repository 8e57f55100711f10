"""What the graph asks of a model, whatever its provider."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from teamwright.config.models import ModelSpec
from teamwright.events import Call, Usage

Finish = Literal["stop", "length", "filtered"]
SUMMARY_AGENT = "(summary)"
"""The `agent` of a prompt that asks for a summary of older turns. No node can have this id."""


@dataclass(slots=True)
class ChatMessage:
    role: Literal["user", "assistant", "tool"]
    text: str
    images: Sequence[str] = ()
    """`data:` or `https:` URLs, on user and tool messages."""
    calls: Sequence[Call] = ()
    """On assistant messages. Their ids are ours and unique, and their arguments are JSON objects."""
    call_id: str = ""
    """On tool messages."""
    carry: dict[str, Any] | None = None
    """The `carry` of the reply that this message repeats."""


@dataclass(frozen=True, slots=True)
class ToolDef:
    name: str
    description: str
    parameters: dict[str, Any]
    kind: Literal["tool", "agent", "answer", "hand_back", "added"] = "tool"
    hints: str = ""
    """Words about what lies behind an agent. Only the offline stand-in reads them."""


@dataclass(slots=True)
class Prompt:
    agent: str
    """The agent or prompt tool that is asking."""
    system: str
    messages: Sequence[ChatMessage]
    """This task: the user's message, the task if it differs, then replies and tool results."""
    history: Sequence[ChatMessage] = ()
    """Earlier turns, oldest first: each a user's message, the agent's own calls with their results, and the answer."""
    tools: Sequence[ToolDef] = ()
    key: str = ""
    """Where an agent's reply goes in the journal. A replay finds the recorded one by it."""
    guessed: bool = False
    """A sticky or learned route led here, so the task may not be the agent's. Only the offline stand-in reads this."""
    on_retry: Callable[[str, float], Awaitable[None]] | None = field(default=None, repr=False, compare=False)
    """Is told the cause and the wait before each further attempt, in place of the listener's `restart`."""
    tab: "Tab | None" = field(default=None, repr=False, compare=False)


@dataclass(slots=True)
class Reply:
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: Finish = "stop"
    usage: Usage = field(default_factory=lambda: Usage(model_calls=1, input_tokens=None, output_tokens=None))
    model: str = ""
    carry: dict[str, Any] | None = None
    """JSON that the provider needs back with this message, such as encrypted reasoning."""
    sources: list[dict[str, str]] = field(default_factory=list)
    """The `title` and `url` of each page or file that a hosted tool cited."""


class Listener(Protocol):
    """Hears a reply as it arrives."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def restart(self) -> None:
        """What was heard so far is void."""


class Tab(Protocol):
    """Hears of the attempts that cost money and give no reply."""

    async def before_retry(self) -> None:
        """Raises if no further attempt may start."""

    def broken_off(self, spec: ModelSpec, prompt: Prompt, text: str, seconds: float) -> None:
        """The attempt was cancelled, timed out or lost its connection, after `text` had arrived."""

    def discarded(self, spec: ModelSpec, prompt: Prompt, reply: Reply) -> None:
        """The reply was whole, and of no use."""


class Model(Protocol):
    async def reply(self, prompt: Prompt, listener: Listener | None = None) -> Reply:
        """One reply, streamed if someone listens. Raises `ModelError` once retries and fallbacks are spent."""
