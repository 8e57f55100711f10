"""The one shape in which every interface shows a run."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, cast

from pydantic import BaseModel

from teamwright.config.models import OFFLINE
from teamwright.deciders import DECISIONS, narrowed
from teamwright.errors import TeamwrightError
from teamwright.events import Answer, Approval, Done, Message, Progress, RunStatus, Stored, ToolResult, Usage
from teamwright.journal.state import JournalState
from teamwright.store.records import RunRecord
from teamwright.text import Json, as_text, timestamp
from teamwright.typed import ArtifactLink, OpenApproval, OpenQuestion, PipelineProgress, RunInfo, RunReply

MOST_SOURCES = 200
OFFLINE_WARNING = (
    "This reply came from the offline stand-in, which is not a language model. Set OPENAI_MODEL to use one."
)


def error_of(error: TeamwrightError) -> Json:
    return {"error": {"code": error.code, "message": error.message}}


def answer_fields(reply: Mapping[str, Any]) -> Json:
    return {name: value for name, value in reply.items() if name not in ("run", "error")}


def answer_text(reply: Mapping[str, Any]) -> str:
    """A completed run's `output` if that is text, or else the answer's fields as JSON."""
    output = reply.get("output")
    return output if isinstance(output, str) else as_text(answer_fields(reply))


def current_reply(run: RunRecord, events: list[Stored]) -> RunReply:
    if events and isinstance(events[-1], Done):
        reply = events[-1].result
        # A reply that an earlier release stored lacks these.
        approvals = [{"expires_at": None, **approval} for approval in reply["run"].get("approvals", ())]
        return cast(
            RunReply,
            reply | {"run": {"sources": [], "files": [], "wakes_at": None, **reply["run"], "approvals": approvals}},
        )
    # The events may be newer than the row, and a run that has settled always ends with `done`.
    status: RunStatus = "running" if run.status == "running" else "queued"
    return cast(RunReply, reply_of(run, JournalState(run, events), status, run.updated_at))


def reply_of(
    run: RunRecord, state: JournalState, status: RunStatus, at: float | None = None, answer: Answer | None = None
) -> Json:
    spenders = [e for e in state.records.values() if isinstance(e, Message | ToolResult) and e.model is not None]
    by_agent: dict[str, list[Usage]] = {}
    for event in spenders:
        by_agent.setdefault(event.agent, []).append(event.usage or Usage())
    models = list(dict.fromkeys(event.model or "" for event in spenders))
    waiting_on_others = {scope.parent.id for scope in state.open_scopes.values() if scope.parent}
    at_work = [scope.agent for scope in state.open_scopes.values() if scope.id not in waiting_on_others]
    steps = [event for event in state.all(Progress) if event.scope in state.open_scopes]
    # Questions are put one at a time.
    question = next(iter(state.open_questions.values())) if status == "awaiting_input" else None
    info = RunInfo(
        id=run.id,
        thread_id=run.thread_id,
        status=status,
        agent=answer.chain[-1] if answer else run.agent,
        agent_name=run.agent,
        approvals=[_open_approval(one) for one in state.open_approvals.values()],
        question=_shown(question, OpenQuestion) if question else None,
        wakes_at=min((timer.wakes_at for timer in state.open_timers.values()), default=None),
        usage=_total(state.root.usage),
        usage_by_agent={agent: _total(parts) for agent, parts in by_agent.items()},
        models=models,
        current_agents=list(dict.fromkeys(at_work)),
        progress=_shown(steps[-1], PipelineProgress) if steps else None,
        files=run.listed_files,
        artifacts=[
            _shown(info, ArtifactLink) | {"url": f"/api/runs/{run.id}/artifacts/{name}"}
            for name, info in state.artifacts.items()
        ],
        sources=_sources(state),
        warnings=[OFFLINE_WARNING] * (OFFLINE in models) + _warnings(state),
        created_at=timestamp(run.created_at),
        updated_at=timestamp(at or time.time()),
    )
    value: Any = answer.value if answer else question.text if question else {}
    return {**(value if isinstance(value, dict) else {"output": value}), "run": info}


def _shown(record: BaseModel, shape: type) -> Any:
    """The record's fields that `shape` has keys for."""
    return record.model_dump(include=set(shape.__annotations__))


def _open_approval(approval: Approval) -> Any:
    return _shown(approval, OpenApproval) | {"decisions": narrowed(DECISIONS, approval.decisions)}


def _total(parts: Iterable[Usage]) -> Any:
    return Usage.total(parts).model_dump()


def _sources(state: JournalState) -> list[Any]:
    searches = (event for event in state.records.values() if isinstance(event, Message | ToolResult))
    found = {as_text(source): source for event in searches for source in event.sources}
    return list(found.values())[:MOST_SOURCES]


def _warnings(state: JournalState) -> list[str]:
    unknown = dict.fromkeys(result.tool for result in state.all(ToolResult) if result.status == "unknown")
    unaccepted = {review.agent: review.by for review in state.unaccepted.values()}
    return [
        *(
            f"The outcome of '{tool}' is unknown: it may still be running, or may have had its effect."
            for tool in unknown
        ),
        *(
            f"'{by}' did not accept the answer of '{agent}' within max_rounds. Its last revision was not reviewed."
            for agent, by in unaccepted.items()
        ),
    ]


def source_names(reply: Mapping[str, Any]) -> list[str]:
    """Each page and each place in a file once, on a line of its own."""
    return list(dict.fromkeys(" ".join(_source_name(source).split()) for source in reply["run"].get("sources", ())))


def _source_name(source: Json) -> str:
    places = [f"{kind} {source[kind]}" for kind in ("page", "slide", "sheet", "heading") if kind in source]
    return ", ".join([source.get("url") or source["path"], *places])
