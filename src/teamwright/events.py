"""The typed events of a run. All but `text` and `reasoning` are stored in its journal."""

import time
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, Field, TypeAdapter

from teamwright.text import as_text, parse_object

RunStatus = Literal[
    "queued", "running", "awaiting_approval", "awaiting_input", "sleeping", "completed", "failed", "cancelled"
]
FINISHED = frozenset({"completed", "failed", "cancelled"})
PAUSED = frozenset({"awaiting_approval", "awaiting_input", "sleeping"})
SETTLED = FINISHED | PAUSED
StatusReason = Literal["started", "resumed", "recovered", "paused", "handed_over", "retry"]
DecisionKind = Literal["approve", "edit", "reject"]
Via = Literal["model", "rule", "sticky", "learned", "pipeline", "review"]
ToolStatus = Literal["ok", "error", "invalid", "rejected", "unknown"]
ApprovalKind = Literal["tool", "delegation", "unknown_outcome"]
Stage = Literal["input", "output", "approval", "question"]
WITHHELD = "[withheld]"
EXPIRY = "system:expiry"
"""Who rejects an approval that has expired."""


class Usage(BaseModel):
    """Unknown is None, and stays so in any sum."""

    model_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0
    cached_tokens: int = 0
    """The part of the input that the provider reported as read from its prompt cache."""

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        calls = cached = 0
        read: int | None = 0
        written: int | None = 0
        cost: float | None = 0
        for part in parts:
            calls += part.model_calls
            cached += part.cached_tokens
            read = None if read is None or part.input_tokens is None else read + part.input_tokens
            written = None if written is None or part.output_tokens is None else written + part.output_tokens
            cost = None if cost is None or part.cost_usd is None else round(cost + part.cost_usd, 10)
        return cls(model_calls=calls, input_tokens=read, output_tokens=written, cost_usd=cost, cached_tokens=cached)


class Call(BaseModel):
    """A tool call as the model wrote it. `arguments` is raw text, valid JSON or not."""

    id: str = ""
    name: str
    arguments: str
    carry: dict[str, Any] | None = None
    """Provider fields that must be sent back with this call, such as a thought signature."""


class Answer(BaseModel):
    value: Any
    """Text, or an object that satisfies the agent's output schema."""
    chain: list[str]
    """The agents that passed it on unchanged, outermost first. The last one wrote it."""
    handed_back: bool = False


class ArtifactInfo(BaseModel):
    name: str
    media_type: str
    size: int


# Most teams never see most kinds of event, and a kind's validator takes memory.
class Event(BaseModel, defer_build=True):
    PRIVATE: ClassVar[dict[str, Any]] = {}
    """Fields that clients never see."""
    PLAIN: ClassVar[frozenset[str] | None] = None
    """All that clients see of an event that is `withheld`, beside the fields below. None if it never is."""

    type: str
    agent: str = ""
    scope: str = ""
    """One agent's work on one task: the run's id at the top, and below it the `call_id` of its `route`."""
    key: str = ""
    """The event's place in the run, which does not depend on timing."""
    seq: int | None = None
    at: float = Field(default_factory=time.time)
    withheld: bool = False
    """An output guardrail above this agent has not passed the event's text."""

    # Pydantic's own is written in Python, to note which fields were set. Nothing asks that of an event.
    __setattr__ = object.__setattr__

    def public(self) -> Any:
        """The event as clients see it. `typed.RunEvent` has the keys of each kind."""
        hidden = {"key": True, **self.PRIVATE}
        if self.withheld:
            hidden |= dict.fromkeys(self._content_fields(), True)
        return self.model_dump(exclude=hidden if self.seq else {**hidden, "seq": True})

    def has_content(self) -> bool:
        return self.PLAIN is not None

    def content(self) -> list[Any]:
        """The values that clients see only if the event is not `withheld`."""
        return list(self.model_dump(include=self._content_fields(), exclude=self.PRIVATE).values())

    def _content_fields(self) -> set[str]:
        if self.PLAIN is None:
            return set()
        return type(self).model_fields.keys() - Event.model_fields.keys() - self.PLAIN


class Status(Event):
    PLAIN = frozenset({"status", "reason", "wait_seconds"})

    type: Literal["status"] = "status"
    status: RunStatus
    reason: StatusReason
    """After `retry`, discard the `text` and `reasoning` of this scope since its last `message`."""
    cause: str | None = None
    """Why a model call is tried again. It may quote the provider, and so the model."""
    wait_seconds: float | None = None
    """How long the next attempt waits."""

    def has_content(self) -> bool:
        return self.cause is not None


class TextDelta(Event):
    type: Literal["text"] = "text"
    delta: str
    final: bool
    """The writer's answer goes to the client unchanged."""


class ReasoningDelta(Event):
    type: Literal["reasoning"] = "reasoning"
    delta: str


class Message(Event):
    """A whole model reply, or the delegation that a shortcut made in its place."""

    PRIVATE = {
        "carry": True,
        "sources": True,
        "system": True,
        "offered": True,
        "tools_digest": True,
        "rewritten_results": True,
        "calls": {"__all__": {"carry"}},
    }
    PLAIN = frozenset({"step", "finish", "model", "usage", "seconds", "via"})

    type: Literal["message"] = "message"
    step: int
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = Field(default_factory=list)
    finish: str = "stop"
    model: str | None = None
    usage: Usage = Field(default_factory=Usage)
    estimate_usd: float = Field(default=0, exclude=True)
    """What a budget counts if the cost is unknown. It is not stored."""
    seconds: float = 0
    via: Literal["model", "rule", "sticky", "learned", "middleware", "graph"] = "model"
    """Of a call that middleware made itself, only the usage is kept."""
    carry: dict[str, Any] | None = None
    system: str | None = None
    """The system prompt, on the first model call in a scope. `replay` compares it with today's."""
    tools_digest: str | None = None
    """On the same call, `name:digest` of each tool, with spaces between."""
    offered: list[str] | None = None
    """The tools that a `tool_filter` left."""
    sources: list[dict[str, Any]] = Field(default_factory=list)
    """What hosted searches cited, as far as the output guardrails have cleared it."""
    rewritten_results: dict[str, str] = Field(default_factory=dict)
    """What middleware told the model in place of the results before this reply, by call id."""

    def content(self) -> list[Any]:
        """Patterns must meet arguments as they read, not as JSON escapes them. Raises ValueError for broken ones."""
        return [*super().content(), *(parse_object(call.arguments) for call in self.calls)]


class Route(Event):
    """`agent` hands `task` to `to`, whose events have `call_id` as their scope."""

    PLAIN = frozenset({"to", "call_id", "via"})

    type: Literal["route"] = "route"
    to: str
    task: str
    call_id: str
    via: Via


class ToolCall(Event):
    """On disk before the tool runs."""

    PRIVATE = {"shown": True, "known_as": True}
    PLAIN = frozenset({"call_id", "tool", "attempt", "idempotent", "read_only"})

    type: Literal["tool_call"] = "tool_call"
    call_id: str
    tool: str
    arguments: dict[str, Any]
    """As the model wrote them, or a person edited them."""
    shown: dict[str, Any] | None = None
    """The function's values, if a person approved them or a factory made some."""
    known_as: str | None = None
    """The `call_id` that the tool sees, if it is that of an earlier call that failed."""
    attempt: int = 0
    idempotent: bool = False
    read_only: bool = False

    def content(self) -> list[Any]:
        """A later approval may show the values, if this call is then in doubt."""
        return [*super().content(), self.shown or {}]


class ToolResult(Event):
    PRIVATE = {"note": True, "images": True, "sources": True}
    PLAIN = frozenset(
        {"call_id", "tool", "status", "may_have_acted", "seconds", "cached", "usage", "model", "artifacts"}
    )

    type: Literal["tool_result"] = "tool_result"
    call_id: str
    tool: str
    arguments: dict[str, Any]
    status: ToolStatus
    """`invalid` and `rejected` calls did not run. An `unknown` one may have had its effect, or may still be running."""
    may_have_acted: bool = False
    """It ended in an `error`, but perhaps only after it had its effect."""
    result: Any
    note: str = ""
    """What the model is told before the result, such as a person's edit."""
    seconds: float | None = None
    """None if the tool did not run."""
    cached: bool = False
    usage: Usage | None = None
    estimate_usd: float = Field(default=0, exclude=True)
    """What a budget counts if the cost is unknown. It is not stored."""
    model: str | None = None
    artifacts: list[ArtifactInfo] = Field(default_factory=list)
    """Those that the output guardrails have cleared. No other is kept."""
    images: list[str] = Field(default_factory=list)
    """The names of the artifacts that the model is shown with the result."""
    sources: list[dict[str, Any]] = Field(default_factory=list)
    """What a search found, as far as the output guardrails have cleared it."""

    def public(self) -> Any:
        # Only a call that did not run can name a tool that the model made up.
        invented = self.withheld and self.status == "invalid"
        return super().public() | ({"tool": WITHHELD} if invented else {})

    def content(self) -> list[Any]:
        return [*super().content(), self.tool]

    def for_model(self) -> str:
        failed = "Error: " if self.status in ("error", "invalid") else ""
        return f"{self.note}{failed}{as_text(self.result)}"


class CallInDoubt(BaseModel):
    """A call that may or may not have had its effect."""

    call_id: str
    arguments: dict[str, Any]


class Approval(Event):
    """The output guardrails have cleared its arguments, since a person must see what they approve."""

    PRIVATE = {"input_schema": True, "written": True, "description": True}

    type: Literal["approval"] = "approval"
    id: str = ""
    kind: ApprovalKind
    call_id: str
    tool: str
    arguments: dict[str, Any]
    """The values that the call will run with."""
    written: dict[str, Any] | None = None
    """What those values were made from. It is None if `arguments` are themselves as written."""
    in_doubt: list[CallInDoubt] = Field(default_factory=list)
    """For an `unknown_outcome`: this call itself after a crash, or else earlier ones."""
    input_schema: dict[str, Any]
    """What edited arguments must satisfy."""
    decisions: list[str] = Field(default_factory=list)
    """The only ones that a person may make, if not all are allowed."""
    by: list[str] = Field(default_factory=list)
    """Who decides, as the config said when this was asked. `deciders.py` reads it."""
    description: str = ""
    """Of the tool or the agent, for the inbox."""
    expires_at: str | None = None


class Decision(Event):
    type: Literal["decision"] = "decision"
    approval_id: str
    decision: DecisionKind
    arguments: dict[str, Any] | None = None
    reason: str | None = None
    by: str


class Question(Event):
    """The output guardrails have cleared it, since the user must see it."""

    type: Literal["question"] = "question"
    id: str = ""
    text: str
    choices: list[str] = Field(default_factory=list)


class UserAnswer(Event):
    type: Literal["user_answer"] = "user_answer"
    question_id: str
    text: str


class Timer(Event):
    """A branch sleeps."""

    type: Literal["timer"] = "timer"
    id: str = ""
    seconds: float
    wakes_at: str


class Wake(Event):
    type: Literal["wake"] = "wake"
    timer_id: str
    now: str
    """The time that the model is told. In an eval, it is the time that the timer was set for."""


class Form(BaseModel):
    message: str
    fields: dict[str, dict[str, Any]]
    """The schema of each."""
    required: list[str]


class InputRequired(Event):
    """An MCP server has ended an attempt at a call by asking for input. Questions follow, and then the next attempt."""

    PRIVATE = {"forms": True, "state": True}

    type: Literal["input_required"] = "input_required"
    call_id: str = ""
    tool: str = ""
    forms: dict[str, Form]
    state: str | None
    """The server gets it back as it is."""


class RemoteTask(Event):
    """What a remote agent calls the work, so that it can be found again. At first there is at most a context."""

    type: Literal["remote_task"] = "remote_task"
    task_id: str = ""
    context_id: str = ""


class Review(Event):
    PLAIN = frozenset({"by", "round", "accepted", "last"})

    type: Literal["review"] = "review"
    by: str
    round: int
    accepted: bool
    feedback: str
    last: bool
    """No round follows, even if the answer was not accepted."""


class Verdict(Event):
    type: Literal["guardrail"] = "guardrail"
    stage: Stage
    passed: bool
    reason: str | None = None
    turns_left_out: list[int] = Field(default_factory=list)
    """Earlier turns that did not pass or are past the budget, by their place in the history."""


class Progress(Event):
    """A pipeline begins step `step` of `steps`, which runs `agents`."""

    type: Literal["progress"] = "progress"
    step: int
    steps: int
    agents: list[str]


class GraphStep(Event):
    """A user's graph, one of its nodes or one of its tool calls has started or ended."""

    PRIVATE = dict.fromkeys(("round", "place", "saved", "value", "asked", "shape", "answer"), True)

    type: Literal["graph_step"] = "graph_step"
    kind: Literal["graph", "node", "tool"]
    name: str
    status: Literal["started", "finished", "waiting", "failed", "unknown"]
    call_id: str = ""
    attempt: int = 0
    round: int = 0
    """How often a reviewer has sent the graph's answer back."""
    place: str = ""
    saved: list[tuple[Any, ...]] = Field(default_factory=list)
    """The pieces that the graph's checkpointer has gained since the last step. `value` is the number of one."""
    value: int | None = None
    asked: list[Any] | None = None
    """The value and the response schema of its `interrupt()`."""
    shape: str | None = None
    answer: Answer | None = None

    def is_inside(self, other: "GraphStep") -> bool:
        return self.place.startswith(f"{other.place}|")


class Checkpoint(Event):
    """An agent has ended its work on a task. A resumed run takes the answer from here."""

    PLAIN = frozenset({"status", "started", "usage"})

    type: Literal["checkpoint"] = "checkpoint"
    status: Literal["completed", "failed", "cancelled"]
    task: str
    answer: Answer | None = None
    started: float
    usage: Usage
    """Of this agent and all below it."""
    own_usage: Usage | None = Field(default=None, exclude=True)
    """Of this agent and its tools alone. It is for the log, and is not stored."""


class Done(Event):
    """The run has ended or paused. `result` is its reply."""

    type: Literal["done"] = "done"
    result: dict[str, Any]


Stored = (
    Status
    | Message
    | Route
    | ToolCall
    | ToolResult
    | Approval
    | Decision
    | Question
    | UserAnswer
    | Timer
    | Wake
    | InputRequired
    | RemoteTask
    | Review
    | Verdict
    | Progress
    | GraphStep
    | Checkpoint
    | Done
)
STORED: TypeAdapter[Stored] = TypeAdapter(Annotated[Stored, Field(discriminator="type")], config={"defer_build": True})
