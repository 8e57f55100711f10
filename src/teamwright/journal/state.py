"""What a run's events add up to: which agents and tools are at work, what waits for a person, what was spent."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from teamwright.events import (
    Approval,
    ArtifactInfo,
    Checkpoint,
    Decision,
    Event,
    GraphStep,
    InputRequired,
    Message,
    Question,
    Review,
    Route,
    Stored,
    Timer,
    ToolCall,
    ToolResult,
    Usage,
    UserAnswer,
    Wake,
)
from teamwright.journal import keys
from teamwright.store.records import RunRecord

E = TypeVar("E", bound=Event)
INTERRUPTED = "The run ended while this tool was at work. It may still be running, or may have had its effect."


@dataclass
class Scope:
    """What the journal says of one agent's work on one task."""

    agent: str
    id: str
    task: str
    started: float
    parent: "Scope | None" = None
    withheld: bool = False
    usage: list[Usage] = field(default_factory=list)
    """Of this agent and all below it."""
    own_usage: list[Usage] = field(default_factory=list)
    replies: list[Message] = field(default_factory=list)
    acted: bool = False
    """It, or an agent below it, has started a tool that is not `read_only`."""

    def lineage(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def checkpoint(self, status: Literal["completed", "failed", "cancelled"]) -> Checkpoint:
        usage = Usage.total(self.usage)
        return Checkpoint(
            key=keys.checkpoint(self.id),
            agent=self.agent,
            scope=self.id,
            status=status,
            task=self.task,
            started=self.started,
            usage=usage,
            own_usage=usage if len(self.own_usage) == len(self.usage) else Usage.total(self.own_usage),
            withheld=self.withheld,
        )


class JournalState:
    def __init__(self, run: RunRecord, events: Iterable[Stored]) -> None:
        self.records: dict[str, Stored] = {}
        self.root = Scope(run.agent, run.id, run.message, run.created_at)
        self.scopes = {run.id: self.root}
        self.open_scopes = dict(self.scopes)
        self.open_calls: dict[str, ToolCall] = {}
        self.open_approvals: dict[str, Approval] = {}
        self.open_questions: dict[str, Question] = {}
        self.open_timers: dict[str, Timer] = {}
        self.artifacts: dict[str, ArtifactInfo] = {}
        self.tools_used: list[str] = []
        self.has_hosted_calls = False
        self.doubts: defaultdict[str, list[tuple[ToolCall, ToolResult]]] = defaultdict(list)
        """By tool, the calls that did not succeed, but may have had their effect."""
        self.spent: defaultdict[tuple[str, str], float] = defaultdict(float)
        """By agent and limit, for the agent and all below it."""
        self.unmetered: set[tuple[str, str]] = set()
        """Where `spent` is short, because a server reported no usage."""
        self.unaccepted: dict[str, Review] = {}
        """By scope, the review that ended without accepting the answer."""
        self._busy: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        for event in events:
            self.add(event)

    def get(self, key: str, kind: type[E]) -> E | None:
        found = self.records.get(key)
        return found if isinstance(found, kind) else None

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.records.values() if isinstance(event, kind)]

    def add(self, event: Stored) -> None:
        self.records[event.key] = event
        match event:
            case Message():
                self.scopes[event.scope].replies.append(event)
                if event.via in ("model", "middleware", "graph"):
                    self._spend(event.scope, event.usage)
                    self._add_time(event.scope, event.at, event.seconds)
            case Route():
                parent = self.scopes[event.scope]
                scope = Scope(event.to, event.call_id, event.task, event.at, parent, event.withheld)
                self.scopes[scope.id] = self.open_scopes[scope.id] = scope
            case Checkpoint():
                self.open_scopes.pop(event.scope, None)
            case ToolCall():
                self.open_calls[event.call_id] = event
                self.has_hosted_calls |= event.tool == keys.HOSTED
                for scope in self.scopes[event.scope].lineage():
                    self.spent[scope.agent, "tool_calls"] += event.attempt == 0
                    scope.acted = scope.acted or not event.read_only
            case ToolResult():
                self._add_result(event)
            case GraphStep(kind="node", status="started"):
                # If the run ends here, the thread must hear that the node may have acted.
                known = event.model_dump(include={"agent", "scope", "call_id", "at"})
                self.open_calls[event.call_id] = ToolCall(**known, tool=event.name, arguments={})
            case InputRequired() | GraphStep(status="waiting") | GraphStep(kind="node", status="finished" | "failed"):
                self.open_calls.pop(event.call_id, None)
            case Review(last=True, accepted=False):
                self.unaccepted[event.scope] = event
            case Approval():
                self.open_approvals[event.id] = event
                self.has_hosted_calls |= event.tool == keys.HOSTED
            case Decision():
                self.open_approvals.pop(event.approval_id, None)
            case Question():
                self.open_questions[event.id] = event
            case UserAnswer():
                self.open_questions.pop(event.question_id, None)
            case Timer():
                self.open_timers[event.id] = event
            case Wake():
                self.open_timers.pop(event.timer_id, None)

    def work_to_replay(self) -> set[str]:
        """The keys that a replay must reach. It skips the scopes that have ended."""
        replayed = {self.root.id, *self.open_scopes}
        return {key for key, event in self.records.items() if event.scope in replayed and _is_work(event)}

    def close(self, status: Literal["failed", "cancelled"], at_fault: Collection[str] = ()) -> list[Stored]:
        """Adds and returns the events that end whatever was still at work.

        An agent that is neither above nor below a scope that is `at_fault` has not failed, but is cancelled.
        """
        closing: list[Stored] = [
            ToolResult(
                key=keys.result(call.call_id),
                **call.model_dump(include={"agent", "scope", "call_id", "tool", "arguments", "withheld"}),
                status="unknown",
                result=INTERRUPTED,
                seconds=max(0, time.time() - call.at),
            )
            for call in self.open_calls.values()
        ]
        above = {level.id for scope in at_fault for level in self.scopes[scope].lineage()}
        for scope in reversed(self.open_scopes.values()):
            involved = not at_fault or scope.id in above or any(level.id in at_fault for level in scope.lineage())
            closing.append(scope.checkpoint(status if involved else "cancelled"))
        for event in closing:
            self.add(event)
        self.open_approvals.clear()
        self.open_questions.clear()
        self.open_timers.clear()
        return closing

    def _add_result(self, result: ToolResult) -> None:
        start = self.open_calls.pop(result.call_id, None)
        if result.status == "ok":
            self.tools_used.append(result.tool)
            if start and start.known_as:
                # The retry has succeeded, so the same arguments from now on are a new request.
                doubts = self.doubts[result.tool]
                doubts[:] = [doubt for doubt in doubts if start.known_as not in (doubt[0].call_id, doubt[0].known_as)]
        elif start and (result.status == "unknown" or result.may_have_acted or start.idempotent):
            self.doubts[result.tool].append((start, result))
        self.artifacts.update((info.name, info) for info in result.artifacts)
        self._add_time(result.scope, result.at, result.seconds or 0)
        if result.usage:
            self._spend(result.scope, result.usage)

    def _add_time(self, scope: str, end: float, seconds: float) -> None:
        """Counts the time in which a model or a tool was at work, and calls that overlap only once."""
        for level in self.scopes[scope].lineage():
            spans, start = self._busy[level.agent], end - seconds
            while spans and spans[-1][1] > start:
                first, last = spans.pop()
                self.spent[level.agent, "seconds"] -= last - first
                start = min(start, first)
            spans.append((start, end))
            self.spent[level.agent, "seconds"] += end - start

    def _spend(self, scope: str, usage: Usage) -> None:
        known = usage.input_tokens is not None and usage.output_tokens is not None
        tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0) if known else None
        self.scopes[scope].own_usage.append(usage)
        for level in self.scopes[scope].lineage():
            level.usage.append(usage)
            for limit, amount in (("model_calls", usage.model_calls), ("tokens", tokens), ("cost_usd", usage.cost_usd)):
                if amount is None:
                    self.unmetered.add((level.agent, limit))
                else:
                    self.spent[level.agent, limit] += amount


def _is_work(event: Stored) -> bool:
    if isinstance(event, ToolCall | ToolResult | Approval):
        # A replay takes the model's reply from the record, and so never comes to its hosted tools.
        return event.tool != keys.HOSTED
    if isinstance(event, Message):
        return event.via not in ("middleware", "graph")
    return isinstance(event, Route | Question | Timer | GraphStep)
