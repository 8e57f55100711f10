"""The journal of a replay. It takes an event only if the record has the same one."""

from collections.abc import Sequence

from teamwright.agents.blueprint import Blueprint
from teamwright.agents.guardrails import PATTERN_REASON, PatternGuardrail
from teamwright.agents.past_calls import CUT_NOTICE
from teamwright.context import Artifact
from teamwright.errors import RunError
from teamwright.evals.differences import Comparer, Difference, digests, is_behaviour
from teamwright.evals.graphs import is_inside
from teamwright.evals.recording import Recording
from teamwright.evals.stand_ins import Recorded
from teamwright.events import (
    Approval,
    Decision,
    Message,
    Question,
    Route,
    Stored,
    Timer,
    ToolCall,
    ToolResult,
    Verdict,
)
from teamwright.journal import keys
from teamwright.journal.state import JournalState
from teamwright.journal.steps import Halt
from teamwright.journal.writer import Writer
from teamwright.runs.hub import Hub
from teamwright.store.records import RunRecord
from teamwright.store.runs import RunStore
from teamwright.toolbox.showing import rewritten

FAILS = "fails with {}: {}"


class ReplayWriter(Writer):
    """A branch that leaves the record is halted. The others play on, so that the earliest difference is found."""

    def __init__(
        self, store: RunStore, run: RunRecord, recorded: Recorded, blueprint: Blueprint, comparer: Comparer
    ) -> None:
        super().__init__(store, run, JournalState(run, []), Hub(store))
        self.failures: list[RunError] = []
        self._differences: dict[str, Difference] = {}
        self.unrecorded: dict[str, Stored] = {}
        """By scope, the first thing that the latest play tried of which the record knows nothing."""
        self._lacks_reply = False
        """A model was called whose reply is not in the record, as when that call failed."""
        self._recorded, self._blueprint, self._comparer = recorded, blueprint, comparer

    def add(self, event: Stored, artifacts: Sequence[Artifact] = ()) -> None:
        if event.key in self.state.records:
            return
        if isinstance(event, ToolResult):
            self._take_refusal(event)
        if is_behaviour(event) and not is_inside(event, self._blueprint.config.opaque):
            self._match(event)
        records = self._recorded.events
        if isinstance(event, Message) and event.key in records:
            # A wait `until` a time is measured from here.
            event.at = records[event.key].at
        super().add(event)
        self._recorded.pace.ended(event.key)
        if isinstance(event, Question | Timer) and (response := records.get(keys.response(event.id))):
            super().add(response.model_copy())
        if isinstance(event, Approval) and (decision := records.get(keys.response(event.id))):
            super().add(self._decision_on(event, decision.model_copy()))
        if isinstance(event, ToolCall):
            if request := records.get(keys.input_required(event.call_id, event.attempt)):
                super().add(request.model_copy())
                raise Halt  # The next play puts its questions.
            again = [key(event.call_id, event.attempt + 1) for key in (keys.start, keys.approval)]
            if any(key in records for key in again):
                raise Halt  # The process died here, and left a start with no result.

    def missed_step(self, recording: Recording) -> Difference | None:
        """About the first recorded step that was not played."""
        steps = filter(is_behaviour, recording.events)
        missed = next((event for event in steps if event.key not in self.state.records), None)
        if not missed:
            return None
        instead = self.unrecorded.get(missed.scope)
        today = self._comparer.describe(instead) if instead else self._how_it_stopped()
        other_way = Difference(missed.seq or 0, f"what '{missed.agent}' does", self._comparer.describe(missed), today)
        return self._differences.get(missed.key, other_way)

    def missed_failure(self, recording: Recording) -> Difference | None:
        """Every recorded step of a run that failed has been played, so it must now fail again."""
        error = recording.error or {}
        by_model = error["code"] in ("model_error", "outcome_unknown") and self._lacks_reply
        if by_model or any(failure.code == error["code"] for failure in self.failures):
            return None
        then = FAILS.format(error["code"], error["message"])
        return Difference(recording.events[-1].seq or 0, "how the run ends", then, self._how_it_stopped())

    def _how_it_stopped(self) -> str:
        if self.failures:
            return FAILS.format(self.failures[-1].code, self.failures[-1].message)
        tried = next(iter(self.unrecorded.values()), None)
        return f"'{tried.agent}' {self._comparer.describe(tried)}" if tried else "does not get this far"

    def _decision_on(self, today: Approval, decision: Stored) -> Stored:
        """Factories and validators may give other values in a replay than those that the person saw."""
        recorded = self._recorded.events[today.key]
        if not (isinstance(recorded, Approval) and isinstance(decision, Decision)):
            return decision
        attempt = sum(start.call_id == today.call_id for start in self.state.all(ToolCall))
        if recorded.written is None or keys.approval(today.id, attempt) in self._recorded.events:
            today.arguments, today.written = recorded.arguments, recorded.written
        elif decision.arguments is not None:
            decision.arguments = rewritten(decision.arguments, recorded.arguments, today.arguments)
        return decision

    def _take_refusal(self, today: ToolResult) -> None:
        """It is the same behaviour whether a validator refuses a call before its approval or after its start."""
        recorded = self._recorded.events.get(today.key)
        if not (isinstance(recorded, ToolResult) and today.status == "invalid"):
            return
        if recorded.status == "error" and today.result == f"The call did not run. {recorded.result}":
            today.status, today.result = recorded.status, recorded.result
            for key in (keys.approval(today.call_id, 0), keys.start(today.call_id, 0)):
                if key in self._recorded.events:
                    self.add(self._recorded.events[key].model_copy())

    def _match(self, event: Stored) -> None:
        recorded = self._recorded.events.get(event.key)
        if recorded is None or not is_behaviour(recorded) or self._skips_approval(event):
            self.unrecorded.setdefault(event.scope, event)
            self._lacks_reply |= isinstance(event, Message) and event.via == "model"
            raise Halt
        if isinstance(event, ToolResult) and isinstance(recorded, ToolResult):
            _take_result(event, recorded)
        elif isinstance(event, Verdict) and isinstance(recorded, Verdict) and self._was_asked(event, recorded):
            event.passed, event.reason = recorded.passed, recorded.reason
        if difference := self._comparer.difference(recorded, event, self._remote_tools(event)):
            self._differences[event.key] = difference
            self._recorded.pace.release()
            raise Halt

    def _skips_approval(self, event: Stored) -> bool:
        if not isinstance(event, ToolCall | Route):
            return False
        key = keys.approval(event.call_id, event.attempt if isinstance(event, ToolCall) else 0)
        return key in self._recorded.events and key not in self.state.records

    def _was_asked(self, today: Verdict, recorded: Verdict) -> bool:
        """Whether the recorded verdict came from a guardrail that a replay does not ask."""
        rails = self._blueprint.guardrails
        above = [rails[scope.agent] for scope in self.state.scopes[today.scope].lineage() if scope.agent in rails]
        if today.stage in ("approval", "question"):
            guards = [guard for level in above for guard in level.output]
        elif today.key in map(keys.response_verdict, (question.key for question in self.state.all(Question))):
            guards = [guard for level in above for guard in level.input]
        else:
            guards = getattr(rails[today.agent], today.stage)
        patterns = [guard for guard in guards if isinstance(guard, PatternGuardrail)]
        by_pattern = recorded.reason in (PATTERN_REASON, *(guard.message for guard in patterns))
        return not recorded.passed and len(patterns) < len(guards) and not by_pattern

    def _remote_tools(self, event: Stored) -> set[str]:
        names = digests(event).keys() if isinstance(event, Message) else set()
        config = self._blueprint.config
        return {name for name in names if "__" in name and name not in config.tools and name not in config.nodes}


def _take_result(today: ToolResult, recorded: ToolResult) -> None:
    """A stand-in only returns a value. How the real tool ended, and what it spent, comes from the record."""
    if today.status == recorded.status == "rejected":
        today.result = recorded.result  # The runtime's wording is not the project's behaviour.
    if today.seconds is None:
        return
    today.may_have_acted = recorded.may_have_acted
    today.usage, today.model = recorded.usage, recorded.model
    if recorded.status != "ok" or (isinstance(recorded.result, str) and CUT_NOTICE in recorded.result):
        today.status, today.result = recorded.status, recorded.result
