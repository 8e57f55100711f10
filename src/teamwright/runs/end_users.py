"""What an end user sees of a run: its answer, its questions, its progress, and that something waits.

Everything is copied by name, so a new event or field stays hidden until it is listed here.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, cast

from teamwright import events
from teamwright.callers import ADMIN, Caller
from teamwright.config.config import Config
from teamwright.config.models import OFFLINE
from teamwright.config.nodes import PatternGuard
from teamwright.deciders import OF_AN_END_USER, REQUESTER, end_user_decides, narrowed
from teamwright.errors import NotFound, RequestError, StorageError
from teamwright.events import Approval, Call, Done, Event, Message, Status, TextDelta, ToolResult, Usage
from teamwright.runs.replies import OFFLINE_WARNING, error_of
from teamwright.text import Json, strings
from teamwright.typed import RunReply

RUN_FIELDS = (
    *("id", "thread_id", "status", "agent", "agent_name", "question", "wakes_at", "current_agents", "progress"),
    *("created_at", "updated_at", "message", "image_count", "files", "partial_output"),
)
APPROVAL_FIELDS = ("id", "kind", "agent", "tool", "call_id")
EVERY_EVENT = ("agent", "scope", "seq", "at")
UNKNOWN_USAGE = Usage(input_tokens=None, output_tokens=None, cost_usd=None)
# By type of event: the fields that are shown, and what stands in for the others that an event must have.
SHOWN: dict[type[Event], tuple[tuple[str, ...], Json]] = {
    events.Status: (("status", "reason"), {}),
    events.TextDelta: (("delta", "final"), {}),
    events.Question: (("id", "text", "choices"), {}),
    events.UserAnswer: (("question_id", "text"), {}),
    events.Timer: (("id", "seconds", "wakes_at"), {}),
    events.Wake: (("timer_id", "now"), {}),
    events.Progress: (("step", "steps", "agents"), {}),
    events.Route: (("to", "call_id", "via"), {"task": "", "withheld": True}),
    events.ToolCall: (("call_id", "tool", "attempt", "idempotent", "read_only"), {"arguments": {}, "withheld": True}),
    events.ToolResult: (
        ("call_id", "tool", "status", "may_have_acted"),
        {"arguments": {}, "result": None, "withheld": True},
    ),
    events.Checkpoint: (("status", "started"), {"task": "", "usage": UNKNOWN_USAGE, "withheld": True}),
    events.Decision: (("approval_id", "decision"), {"by": ""}),
}
PLAIN_ERRORS = {
    "cancelled": "The request was cancelled.",
    "rejected": "The request was declined.",
    "guardrail_blocked": "This request cannot be answered. Try to put it another way.",
    "limit_reached": "The request took too many steps or too long. Try to ask for less at once.",
    "budget_reached": "You have used all of your allowance for now.",
    "outcome_unknown": "Something went wrong, and a part of the request may have been carried out.",
}
OTHER_ERROR = "Something went wrong on our side."


def sees_little(reader: Caller, owner: str | None) -> bool:
    """Whoever reads another's run does so by a role, and sees all of it. An `admin` sees all of its own too."""
    return reader == owner and reader.is_end_user and not reader.has_role(ADMIN)


def plain_reply(reply: Mapping[str, Any], config: Config) -> RunReply:
    run = reply["run"]
    if run["status"] in ("failed", "cancelled"):
        error = reply["error"]
        said = {"error": {"code": error["code"], "message": f"{_plain_cause(error, config)} (Run {run['id']})"}}
    else:
        said = {name: value for name, value in reply.items() if name != "run"}
    shown = {name: run[name] for name in RUN_FIELDS if name in run}
    shown |= {
        "approvals": [_plain_approval(approval) for approval in run.get("approvals", ())],
        "artifacts": _handed_over(run.get("artifacts", ()), said),
        # An answer that was blocked, or is not there yet, cites nothing.
        "sources": run.get("sources", []) if run["status"] == "completed" else [],
        # What a run costs, and on which models, is the operator's business.
        "usage": {**run.get("usage", {}), "cost_usd": None},
        "usage_by_agent": {},
        "models": [model for model in run.get("models", ()) if model == OFFLINE],
        "warnings": [warning for warning in run.get("warnings", ()) if warning == OFFLINE_WARNING],
    }
    return cast(RunReply, {**said, "run": shown})


def refusal_for(error: RequestError, reader: object) -> Json:
    """The database's own words are for trusted callers. Other refusals are about the request."""
    if isinstance(error, StorageError) and (reader is None or (isinstance(reader, Caller) and reader.is_end_user)):
        return error_of(StorageError(f"{OTHER_ERROR} Try again shortly."))
    return error_of(error)


def check_handed_over(name: str, reply: RunReply) -> None:
    if all(file["name"] != name for file in reply["run"]["artifacts"]):
        raise NotFound(f"The run has no artifact {name[:120]!r}.")


class PlainEvents:
    """Gives one reader of one run the events that an end user sees. Their `seq` has gaps."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._said: dict[str, list[str]] = {}
        """By scope: the text that this reader has been sent of the model reply that is under way."""

    def __call__(self, batch: Iterable[Event]) -> list[Event]:
        return [shown for shown in map(self._plain, batch) if shown]

    def _plain(self, event: Event) -> Event | None:
        common = {name: getattr(event, name) for name in EVERY_EVENT}
        match event:
            # A call that was invalid may name a tool that the model made up.
            case TextDelta(final=False) | ToolResult(status="invalid"):
                return None
            case TextDelta():
                self._said.setdefault(event.scope, []).append(event.delta)
            case Status(reason="retry"):
                self._said.pop(event.scope, None)
            case Status():
                self._said.clear()
            case Message() if event.via != "middleware" and event.scope in self._said:
                # It tells a client whether the text so far was the answer, or a remark before a call.
                calls = [Call(id=call.id, name="", arguments="{}") for call in event.calls]
                text = "".join(self._said.pop(event.scope))
                return Message(**common, step=event.step, text=text, calls=calls, usage=UNKNOWN_USAGE)
            case Approval():
                shown = common | _plain_approval(event.public())
                return Approval(**shown, input_schema={}, withheld="for_staff" in shown)
            case events.Decision(by=events.EXPIRY):
                # Without it, the user would take this for a person's refusal.
                return events.Decision(**common, approval_id=event.approval_id, decision=event.decision, by=event.by)
            case Done():
                return Done(**common, result=dict(plain_reply(event.result, self._config)))
        if type(event) not in SHOWN:
            return None
        fields, blanks = SHOWN[type(event)]
        return type(event)(**common, **{name: getattr(event, name) for name in fields}, **blanks)


def _plain_cause(error: Json, config: Config) -> str:
    """The `message` of a pattern on the input was written for the user, and is about their own words."""
    guards = [guard for node in config.nodes.values() if node.guardrails for guard in node.guardrails.input]
    for guard in guards if error["code"] == "guardrail_blocked" else ():
        if isinstance(guard, PatternGuard) and guard.message and error["message"].endswith(f": {guard.message}"):
            return guard.message
    return PLAIN_ERRORS.get(error["code"], OTHER_ERROR)


def _plain_approval(approval: Mapping[str, Any]) -> Json:
    shown: Json = {name: approval[name] for name in APPROVAL_FIELDS} | {"in_doubt": []}
    shown["expires_at"] = approval.get("expires_at")
    if end_user_decides(approval.get("by", ()), approval["kind"]):
        decisions = narrowed(OF_AN_END_USER, approval["decisions"])
        return shown | {"arguments": approval["arguments"], "by": [REQUESTER], "decisions": decisions}
    return shown | {"arguments": {}, "by": [], "decisions": [], "for_staff": True}


def _handed_over(files: Iterable[Json], said: Json) -> list[Json]:
    """A file is a tool's result like any other, until the answer or a question names it or links to it."""
    words = {word.strip(".-") for text in strings(said) for word in re.findall(r"[\w.-]+", text)} if files else set()
    return [file for file in files if file["name"] in words]
