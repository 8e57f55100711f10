"""The types of the dicts that the runtime takes and gives. The OpenAPI document is made from the same ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, WithJsonSchema, with_config

# Pydantic cannot read the standard library's before Python 3.12.
from typing_extensions import TypedDict

from teamwright.events import ApprovalKind, DecisionKind, RunStatus, Stage, StatusReason, ToolStatus, Via


class FileToSend(TypedDict):
    name: str
    data: bytes | str
    """Its bytes, or their base64."""


class AskOptions(TypedDict, total=False):
    """The keyword arguments of `ask`, `stream` and `start`."""

    identifier: str | None
    thread_id: str | None
    user: dict[str, Any] | None
    question_id: str | None
    images: Sequence[str] | None
    files: Sequence[FileToSend | Path] | None
    history: Sequence[tuple[str, str]]
    earlier_files: Sequence[tuple[int, FileToSend | Path]]
    idempotency_key: str | None


class DecideOptions(TypedDict, total=False):
    """The keyword arguments of `decide`."""

    arguments: dict[str, Any] | None
    reason: str | None


class RunFilter(TypedDict, total=False):
    """The keyword arguments of `runs`."""

    status: RunStatus | None
    thread_id: str | None


class Usage(TypedDict):
    """Unknown is None, and stays so in any sum."""

    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    cached_tokens: int


UsageGroup = Literal["caller", "agent", "model", "day"]


class UsageRow(Usage):
    """It has the one of `caller`, `agent`, `model` and `day` by which the report is made."""

    caller: NotRequired[str]
    agent: NotRequired[str]
    model: NotRequired[str]
    day: NotRequired[str]
    runs: int
    counted_usd: float
    """What a budget counts: the known costs, and estimates for the rest."""
    estimated_calls: int
    """The calls that were cancelled or timed out. They are in every figure, by estimate."""
    failed: NotRequired[int]
    """Runs. A report by `model` lacks this and the ratings."""
    rated_up: NotRequired[int]
    rated_down: NotRequired[int]


UsageFigure = Literal["cost_usd", "failed", "rated_down"]
Rating = Literal["up", "down"]


class Feedback(TypedDict):
    run_id: str
    caller: str
    rating: Rating
    comment: str | None
    at: str


class Erased(TypedDict):
    """How many of each were removed."""

    threads: int
    runs: int
    notes: int
    """Memories and cached results."""
    log_lines: int


class CallInDoubt(TypedDict):
    """A call that may or may not have had its effect."""

    call_id: str
    arguments: dict[str, Any]


class _Approval(TypedDict):
    id: str
    kind: ApprovalKind
    agent: str
    tool: str
    call_id: str
    arguments: Annotated[dict[str, Any], Field(description="Of the call that runs if this is approved.")]
    in_doubt: Annotated[list[CallInDoubt], Field(description="The calls that may or may not have had their effect.")]
    by: Annotated[list[str], Field(description="The `by` of its tool or agent. It is empty if that has none.")]
    expires_at: Annotated[str | None, Field(description="When it is rejected, if nobody has decided by then.")]


Decisions = Annotated[list[DecisionKind], Field(description="The decisions that it allows.")]


class OpenApproval(_Approval):
    decisions: Decisions
    for_staff: NotRequired[Annotated[bool, Field(description="Only an end user gets it: `arguments` are not shown.")]]


class _Asked(TypedDict):
    run_id: str
    thread_id: str | None
    requester: Annotated[str, Field(description="The caller who asked.")]
    identifier: str | None
    asked_at: str


class InboxCard(_Approval, _Asked):
    decisions: Decisions
    message: Annotated[str, Field(description="What the requester wrote.")]
    description: Annotated[str, Field(description="Of the tool, or of the agent that would get the task.")]


class InboxPage(TypedDict):
    approvals: list[InboxCard]
    next: str | None


class AuditEntry(_Asked):
    """Once it is `erased`, it has no thread, identifier, arguments or reason."""

    id: str
    kind: ApprovalKind
    agent: str
    tool: str
    arguments: dict[str, Any] | None
    decision: DecisionKind
    edited_arguments: dict[str, Any] | None
    reason: str | None
    decided_by: str
    decided_at: str
    erased: bool


class AuditPage(TypedDict):
    audit: list[AuditEntry]
    next: str | None


class AuditFilter(TypedDict, total=False):
    """The keyword arguments of `audit`."""

    requester: str | None
    decided_by: str | None
    run_id: str | None
    since: str | None


class OpenQuestion(TypedDict):
    id: str
    text: str
    choices: list[str]


class AnsweredQuestion(TypedDict):
    question: str
    answer: str


class ArtifactInfo(TypedDict):
    name: str
    media_type: str
    size: int


class ArtifactLink(ArtifactInfo):
    url: str


class FileLink(ArtifactLink):
    """A file or an image that the user attached."""

    answer: Annotated[int, Field(description="Which of the run's questions it answered, from 1. 0 for the request.")]


class PipelineProgress(TypedDict):
    agent: str
    step: int
    steps: int


class Source(TypedDict):
    """A passage of a file, with its `path`, or of a web page, with its `url` and `title`."""

    text: Annotated[str, Field(description="It is empty for a hosted search, which gives no passage.")]
    path: NotRequired[str]
    url: NotRequired[str]
    title: NotRequired[str]
    page: NotRequired[int]
    slide: NotRequired[int]
    sheet: NotRequired[str]
    heading: NotRequired[str]


class RunInfo(TypedDict):
    id: str
    thread_id: str
    status: RunStatus
    agent: Annotated[str, Field(description="Who wrote the answer; until there is one, who was asked.")]
    agent_name: Annotated[str, Field(description="Who was asked.")]
    approvals: list[OpenApproval]
    question: OpenQuestion | None
    wakes_at: Annotated[str | None, Field(description="The end of its next `wait`, whatever else it waits for.")]
    usage: Usage
    usage_by_agent: dict[str, Usage]
    models: list[str]
    current_agents: list[str]
    progress: PipelineProgress | None
    files: list[FileLink]
    artifacts: list[ArtifactLink]
    sources: list[Source]
    warnings: list[str]
    created_at: str
    updated_at: str
    caller: NotRequired[Annotated[str, Field(description="Only in a list of runs, and not for an end user.")]]
    restricted: NotRequired[
        Annotated[bool, Field(description="In another caller's thread: whether the run's own routes are closed.")]
    ]
    approval_count: NotRequired[Annotated[int, Field(description="Open or not. Only in the runs of one thread.")]]
    rating: NotRequired[Annotated[Literal["up", "down"] | None, Field(description="Only in the caller's own thread.")]]
    partial_output: NotRequired[
        Annotated[str, Field(description="The answer as far as it had streamed when cancelled.")]
    ]
    message: NotRequired[Annotated[str, Field(description="Only in a list of runs.")]]
    image_count: NotRequired[Annotated[int, Field(description="Only in a list of runs.")]]
    answered: NotRequired[Annotated[list[AnsweredQuestion], Field(description="Only in the runs of one thread.")]]


class ErrorInfo(TypedDict):
    code: str
    message: str


# Its schema is large, and each route that names it would build a copy that only the OpenAPI document needs.
@with_config(extra="allow", defer_build=True)
class RunReply(TypedDict):
    """The answer's fields, with `run` beside them. Without an output schema, `output` is the answer's text."""

    run: RunInfo
    # An output schema may give this name to a value of any type.
    output: NotRequired[Annotated[str, WithJsonSchema({})]]
    error: NotRequired[ErrorInfo]


class _Event(TypedDict):
    """A delta has no `seq`. The other keys that are not required are missing from an event that is `withheld`."""

    agent: str
    scope: str
    seq: NotRequired[int]
    at: float
    withheld: bool


class StatusEvent(_Event):
    type: Literal["status"]
    status: RunStatus
    reason: StatusReason
    cause: NotRequired[str | None]
    wait_seconds: float | None


class TextEvent(_Event):
    type: Literal["text"]
    delta: str
    final: bool


class ReasoningEvent(_Event):
    type: Literal["reasoning"]
    delta: str


class Call(TypedDict):
    id: str
    name: str
    arguments: str


class MessageEvent(_Event):
    type: Literal["message"]
    step: int
    text: NotRequired[str]
    reasoning: NotRequired[str]
    calls: NotRequired[list[Call]]
    finish: str
    model: str | None
    usage: Usage
    seconds: float
    via: Literal["model", "rule", "sticky", "learned", "middleware", "graph"]


class RouteEvent(_Event):
    type: Literal["route"]
    to: str
    task: NotRequired[str]
    call_id: str
    via: Via


class _ToolEvent(_Event):
    call_id: str
    tool: str
    arguments: NotRequired[dict[str, Any]]


class ToolCallEvent(_ToolEvent):
    type: Literal["tool_call"]
    attempt: int
    idempotent: bool
    read_only: bool


class ToolResultEvent(_ToolEvent):
    type: Literal["tool_result"]
    status: ToolStatus
    may_have_acted: bool
    result: NotRequired[Any]
    seconds: float | None
    cached: bool
    usage: Usage | None
    model: str | None
    artifacts: list[ArtifactInfo]


class ApprovalEvent(_Event, _Approval):
    type: Literal["approval"]
    decisions: list[str]


class DecisionEvent(_Event):
    type: Literal["decision"]
    approval_id: str
    decision: DecisionKind
    arguments: dict[str, Any] | None
    reason: str | None
    by: str


class QuestionEvent(_Event, OpenQuestion):
    type: Literal["question"]


class UserAnswerEvent(_Event):
    type: Literal["user_answer"]
    question_id: str
    text: str


class TimerEvent(_Event):
    type: Literal["timer"]
    id: str
    seconds: float
    wakes_at: str


class WakeEvent(_Event):
    type: Literal["wake"]
    timer_id: str
    now: str


class InputRequiredEvent(_Event):
    type: Literal["input_required"]
    call_id: str
    tool: str


class RemoteTaskEvent(_Event):
    type: Literal["remote_task"]
    task_id: str
    context_id: str


class ReviewEvent(_Event):
    type: Literal["review"]
    by: str
    round: int
    accepted: bool
    feedback: NotRequired[str]
    last: bool


class GuardrailEvent(_Event):
    type: Literal["guardrail"]
    stage: Stage
    passed: bool
    reason: str | None
    turns_left_out: list[int]


class ProgressEvent(_Event, PipelineProgress):
    type: Literal["progress"]
    agents: list[str]


class GraphStepEvent(_Event):
    type: Literal["graph_step"]
    kind: Literal["graph", "node", "tool"]
    name: str
    status: Literal["started", "finished", "waiting", "failed", "unknown"]
    call_id: str
    attempt: int


class Answer(TypedDict):
    value: Any
    chain: list[str]
    handed_back: bool


class CheckpointEvent(_Event):
    type: Literal["checkpoint"]
    status: Literal["completed", "failed", "cancelled"]
    task: NotRequired[str]
    answer: NotRequired[Answer | None]
    started: float
    usage: Usage


class DoneEvent(_Event):
    type: Literal["done"]
    result: RunReply


RunEvent = (
    StatusEvent
    | TextEvent
    | ReasoningEvent
    | MessageEvent
    | RouteEvent
    | ToolCallEvent
    | ToolResultEvent
    | ApprovalEvent
    | DecisionEvent
    | QuestionEvent
    | UserAnswerEvent
    | TimerEvent
    | WakeEvent
    | InputRequiredEvent
    | RemoteTaskEvent
    | ReviewEvent
    | GuardrailEvent
    | ProgressEvent
    | GraphStepEvent
    | CheckpointEvent
    | DoneEvent
)
"""A type checker narrows it by `event["type"]`."""
