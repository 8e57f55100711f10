"""A run's events as AG-UI events, with every span closed in the reverse order of its opening."""

from collections import Counter
from collections.abc import Iterator, Sequence

from teamwright.api.protocols import wording
from teamwright.api.protocols.wording import Narration
from teamwright.events import (
    WITHHELD,
    Approval,
    Checkpoint,
    Done,
    Event,
    Message,
    ReasoningDelta,
    Route,
    Status,
    ToolCall,
    ToolResult,
    Usage,
)
from teamwright.store.records import new_id
from teamwright.text import Json, as_text

Events = Iterator[Json]


def run_error(reply: Json) -> Json:
    return {"type": "RUN_ERROR", **reply["error"]}


class Spans:
    """At most one open message, inside a stack of steps."""

    def __init__(self) -> None:
        self._message: tuple[str, str] | None = None
        self._steps: dict[str, str] = {}
        """Names by scope, innermost last."""
        self._over: set[str] = set()
        self._uses: Counter[str] = Counter()

    @property
    def saying(self) -> bool:
        return self._is_open("TEXT")

    def say(self, delta: str) -> Events:
        if self.saying or delta.strip():
            yield from self._write("TEXT", "assistant", delta)

    def think(self, delta: str) -> Events:
        yield from self._write("REASONING", "reasoning", delta)

    def end_message(self) -> Events:
        if self._message:
            (kind, name), self._message = self._message, None
            yield {"type": f"{kind}_MESSAGE_END", "messageId": name}
            if kind == "REASONING":
                yield {"type": "REASONING_END", "messageId": name}

    def start_step(self, scope: str, agent: str) -> Events:
        """A name identifies a step, so an agent that works twice at once is numbered."""
        yield from self.end_message()
        self._uses[agent] = self._uses[agent] + 1 if agent in self._steps.values() else 1
        self._steps[scope] = agent if self._uses[agent] == 1 else f"{agent} ({self._uses[agent]})"
        yield {"type": "STEP_STARTED", "stepName": self._steps[scope]}

    def end_step(self, scope: str) -> Events:
        """Of agents that work side by side, one that finishes early waits for those that started after it."""
        self._over.add(scope)
        while self._steps and next(reversed(self._steps)) in self._over:
            yield from self.end_message()
            yield {"type": "STEP_FINISHED", "stepName": self._steps.popitem()[1]}

    def end_all(self) -> Events:
        yield from self.end_message()
        for scope in list(self._steps):
            yield from self.end_step(scope)

    def _is_open(self, kind: str) -> bool:
        return self._message is not None and self._message[0] == kind

    def _write(self, kind: str, role: str, delta: str) -> Events:
        if not self._message or not self._is_open(kind):
            yield from self.end_message()
            self._message = kind, new_id()
            if kind == "REASONING":
                yield {"type": "REASONING_START", "messageId": self._message[1]}
            yield {"type": f"{kind}_MESSAGE_START", "messageId": self._message[1], "role": role}
        yield {"type": f"{kind}_MESSAGE_CONTENT", "messageId": self._message[1], "delta": delta}


class Translation:
    """One AG-UI run: from a start or a resume to the next pause or the end. `seen` came before it."""

    def __init__(self, ids: Json, messages: list[Json], narration: Narration, seen: Sequence[Event]) -> None:
        self._ids, self._messages, self._narration = ids, messages, narration
        self._spans = Spans()
        self._calls = {event.call_id for event in seen if isinstance(event, ToolCall | Approval)}
        self._approvals = {event.id: event for event in seen if isinstance(event, Approval)}
        over = {event.scope for event in seen if isinstance(event, Checkpoint)}
        self._to_reopen = [begun for event in seen if (begun := _scope_begun(event)) and begun[0] not in over]
        self._usage: dict[str, list[Usage]] = {}
        self._thinker: str | None = None
        """The scope whose reasoning is being streamed. That of others is sent whole, so that they do not mix."""
        self._waiting_thinkers: set[str] = set()

    def of(self, batch: Sequence[Event]) -> Events:
        while self._to_reopen:
            yield from self._spans.start_step(*self._to_reopen.pop(0))
        for event in batch:
            if isinstance(event, Message | ReasoningDelta):
                yield from self._reasoning(event)
            for piece in self._narration.feed(event):
                yield from self._spans.say(piece)
            if event.seq or isinstance(event, Done):
                yield from self._stored(event)

    def _stored(self, event: Event) -> Events:
        if isinstance(event, Message | ToolResult) and event.model is not None:
            self._usage.setdefault(event.model, []).append(event.usage or Usage())
        if isinstance(event, Approval):
            self._approvals[event.id] = event
        if begun := _scope_begun(event):
            yield from self._spans.start_step(*begun)
        elif isinstance(event, Checkpoint):
            yield from self._spans.end_step(event.scope)
        elif isinstance(event, ToolCall | ToolResult) or (isinstance(event, Approval) and event.kind != "delegation"):
            yield from self._tool(event)
        elif isinstance(event, Done):
            yield from self._ending(event.result)

    def _reasoning(self, event: Message | ReasoningDelta) -> Events:
        if isinstance(event, Message):
            self._waiting_thinkers.discard(event.scope)
            if event.scope == self._thinker:
                self._thinker = None
            elif event.reasoning and not event.withheld and not self._spans.saying:
                yield from self._spans.end_message()
                yield from self._spans.think(event.reasoning)
                yield from self._spans.end_message()
        elif self._thinker not in (None, event.scope) or event.scope in self._waiting_thinkers:
            self._waiting_thinkers.add(event.scope)
        elif not self._spans.saying:
            if not self._thinker:
                yield from self._spans.end_message()
            self._thinker = event.scope
            yield from self._spans.think(event.delta)

    def _tool(self, event: ToolCall | ToolResult | Approval) -> Events:
        yield from self._spans.end_message()
        call, shown = {"toolCallId": event.call_id}, event.public()
        if event.call_id not in self._calls:
            self._calls.add(event.call_id)
            yield {"type": "TOOL_CALL_START", **call, "toolCallName": shown["tool"]}
            yield {"type": "TOOL_CALL_ARGS", **call, "delta": as_text(shown.get("arguments", {}))}
            yield {"type": "TOOL_CALL_END", **call}
        if isinstance(event, ToolResult):
            content = as_text(shown.get("result", WITHHELD))
            yield {"type": "TOOL_CALL_RESULT", **call, "messageId": f"{event.call_id}-result", "content": content}

    def _ending(self, reply: Json) -> Events:
        for piece in [] if "error" in reply else self._narration.finish(reply):
            yield from self._spans.say(piece)
        yield from self._spans.end_all()
        usage = {"usage": [_token_usage(model, Usage.total(parts)) for model, parts in self._usage.items()]}
        if reply["run"].get("status") == "cancelled":
            yield {"type": "RUN_FINISHED", **self._ids, **usage, "outcome": {"type": "cancelled"}}
        elif "error" in reply:
            yield {**run_error(reply), **usage}
        else:
            if self._narration.garbled:
                answer = {"id": new_id(), "role": "assistant", "content": self._narration.closing_text(reply)}
                yield {"type": "MESSAGES_SNAPSHOT", "messages": [*self._messages, answer]}
            yield {"type": "RUN_FINISHED", **self._ids, **usage, **self._outcome(reply)}

    def _outcome(self, reply: Json) -> Json:
        # A client must answer each interrupt before it may go on, so one that it cannot answer is not sent.
        if reply["run"]["status"] == "completed" or wording.goes_on_later(reply):
            return {"result": reply}
        approvals = [one for one in reply["run"]["approvals"] if not one.get("for_staff")]
        interrupts = [_interrupt(one, self._approvals[one["id"]]) for one in approvals]
        if asked := reply["run"].get("question"):
            about = {"reason": "input_required", "responseSchema": {"type": "string"}, "metadata": asked}
            interrupts.append({"id": asked["id"], "message": asked["text"], **about})
        return {"outcome": {"type": "interrupt", "interrupts": interrupts}}


def _scope_begun(event: Event) -> tuple[str, str] | None:
    """The scope and the agent."""
    if isinstance(event, Route):
        return event.call_id, event.to
    return (event.scope, event.agent) if isinstance(event, Status) and event.reason == "started" else None


def _token_usage(model: str, usage: Usage) -> Json:
    counts = {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens}
    return {"model": model, **{name: count for name, count in counts.items() if count is not None}}


def _interrupt(shown: Json, approval: Approval) -> Json:
    edited = {"type": "object", "description": "All the arguments to run the call with, in place of the model's."}
    properties = {"approved": {"type": "boolean"}, "editedArgs": edited, "reason": {"type": "string"}}
    about = {"reason": "tool_call", "toolCallId": approval.call_id}
    return {
        "id": approval.id,
        **({"reason": "confirmation"} if approval.kind == "delegation" else about),
        "message": wording.question(shown),
        "responseSchema": {"type": "object", "properties": properties, "required": ["approved"]},
        "metadata": shown,
        **({"expiresAt": approval.expires_at} if approval.expires_at else {}),
    }
