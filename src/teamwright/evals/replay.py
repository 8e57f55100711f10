"""Plays a recorded run again under today's config, with no model and no side effects."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from teamwright.agents.base import Run
from teamwright.agents.blueprint import load_blueprint
from teamwright.agents.history import of_run
from teamwright.agents.invocation import answer_request
from teamwright.agents.limits import DEFAULT_MODEL_CALLS
from teamwright.config.reading import VARIABLE
from teamwright.errors import RunError
from teamwright.evals import graphs
from teamwright.evals.differences import Comparer, Difference
from teamwright.evals.recording import Recording
from teamwright.evals.replay_journal import ReplayWriter
from teamwright.evals.stand_ins import Recorded, no_langchain_calls, stand_in_team
from teamwright.events import Approval, CallInDoubt, Status, ToolCall
from teamwright.journal.steps import Halt, Play
from teamwright.project import find_root
from teamwright.secrets import Redactor, is_secret_name
from teamwright.settings import Settings
from teamwright.store.engine import resolve_url
from teamwright.store.store import Store

# What stops a run from outside, and so cannot happen again in a replay.
INTERRUPTIONS = ("cancelled", "crash_loop", "config_changed", "budget_reached")
LIMIT_MET = re.compile(r"'(?P<agent>[\w-]+)' reached its limit of (?P<value>\S+) (?P<limit>\w+)\.")


def assert_replays(fixture: Path | str, *, root: Path | str | None = None, prompts: bool = True) -> None:
    """Fails with the first difference, unless the project still plays the saved run as it was recorded."""
    __tracebackhide__ = True
    recording = Recording.model_validate_json(Path(fixture).read_text(encoding="utf-8-sig"))
    if difference := asyncio.run(Replayer(find_root(root)).first_difference(recording, prompts)):
        raise AssertionError(str(difference))


class _Replay(Play):
    writer: ReplayWriter

    def fail(self, error: RunError, scope: str | None = None) -> Halt:
        """The record says how far the other branches got before they were stopped."""
        self.writer.failures.append(error)
        return Halt()


class Replayer:
    def __init__(self, root: Path) -> None:
        unset = dict.fromkeys(_unset_secrets(Settings.load(root)), Redactor.MARK)
        # A replay spends nothing, and does not know what else the caller had spent.
        self.settings = Settings.load(root, unset | {"BUDGET_USD": ""})
        self._blueprint = load_blueprint(self.settings, check_models=False, read_routes=False)
        self.history_size = self._blueprint.history_size
        self.hide = Redactor(self._blueprint.config.secrets).value

    async def first_difference(self, recording: Recording, prompts: bool = True) -> Difference | None:
        """Without `prompts`, the wording of prompts and tool definitions is not compared."""
        whole, names = recording, self._blueprint.config.opaque
        recording = whole.model_copy(update={"events": [e for e in whole.events if not graphs.is_inside(e, names)]})
        comparer, recorded, record = Comparer(self.hide, prompts), Recorded(recording), recording.record()
        team = stand_in_team(self._blueprint, self.settings, recorded)
        team.agents |= {name: graphs.StandIn(team.agents[name], partial(graphs.recorded, whole)) for name in names}
        history = of_run(recording.given, recording.history)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, no_langchain_calls():
            store = Store(resolve_url("sqlite:///replay.sqlite", Path(folder)))
            async with aclosing(store.database):
                first = Status(key="replay", agent=record.agent, status="running", reason="started")
                await store.runs.create(record, first, recording.given, 0)
                journal = ReplayWriter(store.runs, record, recorded, self._blueprint, comparer)
                play = _Replay(journal, in_turn=recorded.pace.wait_to_judge)
                run = Run(record, recording.given, history, team, play, store, recorded_unsettled=recording.unsettled)
                await _play(replace(run, recorded_doubts=_inherited_doubts(recording)), journal)
        missed = journal.missed_step(recording)
        return missed if missed or self._ending_stands(recording) else journal.missed_failure(recording)

    def _ending_stands(self, recording: Recording) -> bool:
        """Whether the run was stopped from outside, or by a limit that is still the same.

        When a limit is met depends on time, and on calls in flight that left no record.
        """
        if not (error := recording.error) or error["code"] in INTERRUPTIONS:
            return True
        met = LIMIT_MET.match(error["message"])
        if not met or not (node := self._blueprint.config.nodes.get(met["agent"])):
            return False
        today = getattr(node.limits, met["limit"]) or DEFAULT_MODEL_CALLS * (met["limit"] == "model_calls")
        return f"{today:g}" == met["value"]


def _inherited_doubts(recording: Recording) -> dict[str, list[CallInDoubt]]:
    own = {event.call_id for event in recording.events if isinstance(event, ToolCall)}
    asked = [event for event in reversed(recording.events) if isinstance(event, Approval)]
    return {one.call_id: [call for call in one.in_doubt if call.call_id not in own] for one in asked}


async def _play(run: Run, journal: ReplayWriter) -> None:
    """Resumes, as after a pause or a crash, for as long as that gets further."""
    records, known = journal.state.records, -1
    try:
        while len(records) > known:
            known = len(records)
            journal.unrecorded.clear()
            if await answer_request(run):
                break
        await journal.flush()
    finally:
        journal.abandon()


def _unset_secrets(settings: Settings) -> Iterable[str]:
    """The keys that the config asks for and the environment lacks. A replay uses none of them."""
    for path in (settings.root / "config").glob("*.json"):
        with suppress(OSError):
            for found in VARIABLE.finditer(path.read_text(encoding="utf-8", errors="replace")):
                name = found["name"]
                if name and found["default"] is None and name not in settings.env and is_secret_name(name):
                    yield name
