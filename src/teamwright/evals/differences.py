"""Says how an event of a replay differs from the recorded one."""

import difflib
import json
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from teamwright.agents.prompt import HAND_BACK
from teamwright.events import (
    Approval,
    Checkpoint,
    Decision,
    Done,
    InputRequired,
    Message,
    Progress,
    Question,
    Review,
    Route,
    Status,
    Stored,
    Timer,
    ToolCall,
    ToolResult,
    UserAnswer,
    Verdict,
    Wake,
)
from teamwright.journal.keys import HOSTED
from teamwright.journal.state import INTERRUPTED

CHANGED = "(its description, schema or prompt has changed)"


def is_behaviour(event: Stored) -> bool:
    """As opposed to what happens to a run: its status, decisions, and the closing of what a failure left open."""
    if isinstance(event, Message):
        return event.via != "middleware"
    if isinstance(event, ToolResult):
        return event.result != INTERRUPTED and event.tool != HOSTED
    return not isinstance(event, Status | Done | Decision | UserAnswer | Wake | InputRequired) and not (
        isinstance(event, Checkpoint) and not event.answer
    )


@dataclass(frozen=True)
class Difference:
    seq: int
    subject: str
    recorded: str
    today: str

    def __str__(self) -> str:
        sides = self.recorded.split("\n"), self.today.split("\n")
        diff = difflib.unified_diff(*sides, "recorded", "today", lineterm="")
        return "\n".join([f"First difference, at event {self.seq}: {self.subject}", *diff])


@dataclass(frozen=True)
class Comparer:
    hide: Callable[[Any], Any]
    """Both sides lose their secrets, since a saved recording has none."""
    prompts: bool

    def difference(self, recorded: Stored, today: Stored, unknown: Container[str]) -> Difference | None:
        """`unknown` names the tools whose definitions a replay cannot know."""
        sides = [(f"what '{recorded.agent}' does", self.describe(recorded), self.describe(today))]
        if isinstance(recorded, Message) and isinstance(today, Message) and recorded.via == today.via:
            sides = [*self._shown(recorded, today, unknown), *sides]
        found = (Difference(recorded.seq or 0, *side) for side in sides if side[1] != side[2])
        return next(found, None)

    def _shown(self, recorded: Message, today: Message, unknown: Container[str]) -> list[tuple[str, str, str]]:
        agent = f"'{recorded.agent}'"
        kept = ("(no filter)" if m.offered is None else "\n".join(sorted(m.offered)) for m in (recorded, today))
        sides = [(f"the tools that the filter leaves to {agent}", next(kept), next(kept))]
        if not self.prompts:
            return sides
        old, new = (digests(message) for message in (recorded, today))
        changed = {name for name in old.keys() & new.keys() if old[name] != new[name] and name not in unknown}
        marked = [f"{name} {CHANGED}" if name in changed else name for name in sorted(new)]
        return [
            (f"the prompt of {agent}", self.hide(recorded.system or ""), self.hide(today.system or "")),
            (f"the tools and agents of {agent}", "\n".join(sorted(old)), "\n".join(marked)),
            *sides,
        ]

    def describe(self, event: Stored) -> str:
        """All of the event that counts as behaviour."""
        match event:
            case Message(via="model"):
                return "calls its model"
            case Message():
                return f"goes to '{event.calls[0].name}' by a {event.via} route, without its model"
            case Route():
                return f"delegates to '{event.to}' ({event.via}):\n{self._text(event.task)}"
            case ToolCall():
                return f"runs '{event.tool}' with {self._text(event.arguments)}"
            case ToolResult():
                return f"gets from '{event.tool}' ({event.status}):\n{self._text(event.result)}"
            case Approval():
                return f"asks for approval ({event.kind}) of '{event.tool}' with {self._text(as_written(event))}"
            case Question():
                return f"asks the user:\n{self._text(event.text)}\n{self._text(event.choices)}"
            case Timer():
                return f"sleeps for {event.seconds:.0f} seconds"
            case Review():
                last = ", the last" if event.last else ""
                return (
                    f"is {'accepted' if event.accepted else 'sent back'} by '{event.by}' in round {event.round}{last}"
                )
            case Verdict():
                blocked = f"is blocked by its {event.stage} guardrails: {self._text(event.reason)}"
                return f"passes its {event.stage} guardrails" if event.passed else blocked
            case Progress():
                return f"begins step {event.step} of {event.steps}: {', '.join(event.agents)}"
            case Checkpoint(answer=answer) if answer:
                verb = "hands back" if answer.handed_back else f"answers, as written by '{answer.chain[-1]}'"
                return f"{verb}:\n{self._text(answer.value)}"
        return "stops"

    def _text(self, value: Any) -> str:
        hidden = self.hide(value)
        return hidden if isinstance(hidden, str) else json.dumps(hidden, indent=2, ensure_ascii=False, sort_keys=True)


def as_written(call: Approval) -> dict[str, Any]:
    """A default may come from a factory, and differ in each replay."""
    return call.arguments if call.written is None else call.written


def digests(message: Message) -> dict[str, str]:
    """By the name of each tool that the model was offered, but for the runtime's own."""
    pairs = (entry.rpartition(":") for entry in (message.tools_digest or "").split())
    return {name: digest for name, _, digest in pairs if name != HAND_BACK.name}
