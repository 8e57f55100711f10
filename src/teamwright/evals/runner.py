"""Runs cases, several at a time."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from teamwright.callers import Caller, as_caller
from teamwright.errors import Conflict, RequestError
from teamwright.evals import checks
from teamwright.evals.cases import Case, Choice, Expect, Turn
from teamwright.evals.judge import judge
from teamwright.evals.model_uses import without_hosted_mcp
from teamwright.evals.outcomes import Outcome, Results
from teamwright.evals.sandbox import Sandbox, Supplies
from teamwright.events import Usage
from teamwright.journal.state import JournalState
from teamwright.models.base import Model
from teamwright.runs.replies import answer_fields
from teamwright.runs.runtime import EVERY_CALLER
from teamwright.store.records import new_id
from teamwright.text import seconds_of
from teamwright.typed import AskOptions, OpenApproval

APPROVE = Choice(decision="approve")


class Runner:
    def __init__(self, sandbox: Sandbox, seconds: float, judge_model: str | None = None) -> None:
        self._sandbox, self._runtime, self._seconds = sandbox, sandbox.runtime, seconds
        self._judge = self._make_judge(judge_model) if judge_model else None
        self._models: dict[str, None] = {}
        self._spent: dict[str, dict[str, list[Usage]]] = {}
        """By thread and run."""

    async def run(
        self, cases: Mapping[str, Case], concurrency: int, on_done: Callable[[Outcome], None], repeat: int = 1
    ) -> Results:
        slots = asyncio.Semaphore(concurrency)

        async def one(number: int, case_id: str) -> Outcome:
            async with slots:
                outcome = await self._case(Outcome(id=case_id), cases[case_id], f"eval-{number}")
            on_done(outcome)
            return outcome

        async with self._runtime, asyncio.TaskGroup() as group:
            tasks = [group.create_task(one(*numbered)) for numbered in enumerate([*cases] * repeat, 1)]
        return Results(models=list(self._models), outcomes=[task.result() for task in tasks], repeat=repeat)

    def _make_judge(self, name: str) -> Model:
        team = self._runtime.team
        default = team.blueprint.config.default_model
        spec = without_hosted_mcp(default).model_copy(update={"model": name, "tools": [], "tool_choice": None})
        if spec.offline:
            raise RequestError("The offline stand-in is not a language model, so it cannot judge.")
        price = default.price if name == default.model else None
        return team.models.model(spec.model_copy(update={"price": price, "fallbacks": []}))

    async def _case(self, outcome: Outcome, case: Case, own_caller: str) -> Outcome:
        todo = next(filter(None, (turn.expect.todo for turn in case.turns)), None)
        if todo:
            outcome.status = "failed"
            said = self._runtime.team.redact(todo)
            outcome.failures.append(f"This case is not finished. In `expect`, replace `todo` with checks. {said}")
            return outcome
        thread, known = new_id(), as_caller(case.caller or own_caller, self._runtime.settings.roles)
        roles = known.roles if case.roles is None else case.roles
        caller = Caller(known.name, roles, {**known.user, **(case.user or {})})
        supplies = self._sandbox.supplies[thread] = Supplies()
        for number, turn in enumerate(case.turns, 1):
            supplies.add(turn)
            try:
                found = await self._turn(outcome, case, number, caller, thread)
            except RequestError as error:
                found = [error.message]
            outcome.failures += [f"Turn {number}: {text}" if case.then else text for text in found]
            if found:
                break
        redact = self._runtime.team.redact
        outcome.failures, outcome.answer = [*map(redact, outcome.failures)], redact.certain(outcome.answer)
        if outcome.failures:
            outcome.status = "failed"
        elif outcome.unjudged and all(turn.expect == Expect(judge=turn.expect.judge) for turn in case.turns):
            outcome.status = "skipped"
        return outcome

    async def _turn(self, outcome: Outcome, case: Case, number: int, caller: str, thread: str) -> list[str]:
        turn, supplies, runtime = case.turns[number - 1], self._sandbox.supplies[thread], self._runtime
        spent = self._spent.setdefault(thread, {})
        request = AskOptions(identifier=case.identifier, thread_id=thread, images=turn.images)
        request["files"] = turn.model_dump(include={"files"})["files"]
        began = time.perf_counter()
        run_id = (await runtime.start(case.agent or "", turn.message, caller=caller, **request))["run"]["id"]
        stopped = await self._play(run_id, supplies, self._seconds - outcome.seconds)
        outcome.seconds += time.perf_counter() - began
        reply = await runtime.get(run_id, caller=EVERY_CALLER)
        state = JournalState(*await runtime.store.runs.read(run_id, caller))
        self._models |= dict.fromkeys(reply["run"]["models"])
        # A turn that answers a question goes on with the same run.
        spent[run_id] = state.root.usage
        outcome.usage = Usage.total(part for parts in spent.values() for part in parts)
        outcome.answer = checks.text_of(answer_fields(reply))
        if turn.expect.route is not None:
            outcome.routes.append(checks.routing(turn.expect.route, state))
        if found := [
            *supplies.missing.values(),
            *([stopped] if stopped else checks.failures(turn.expect, reply, state, number < len(case.turns))),
        ]:
            return found
        return await self._judged(outcome, case.turns[:number])

    async def _play(self, run_id: str, supplies: Supplies, seconds: float) -> str | None:
        """Decides approvals and skips sleeps until the run ends or asks. If it had to be cancelled, the reason."""
        try:
            async with asyncio.timeout(seconds):
                while True:
                    run = (await self._runtime.wait(run_id, caller=EVERY_CALLER))["run"]
                    for approval in run["approvals"]:
                        await self._decide(run_id, approval, supplies)
                    if run["approvals"]:
                        continue
                    if not run["wakes_at"]:
                        return None
                    await self._runtime.alarms.ring(run_id, seconds_of(run["wakes_at"]))
        except TimeoutError:
            reason = f"The case took longer than {self._seconds:g} s (--timeout)."
        except RequestError as error:
            reason = f"decisions: {error.message}"
        with suppress(Conflict):
            await self._runtime.cancel(run_id, caller=EVERY_CALLER)
        return reason

    async def _decide(self, run_id: str, approval: OpenApproval, supplies: Supplies) -> None:
        choice = supplies.decisions.get(approval["tool"], APPROVE)
        # An earlier decision may have ended the run.
        with suppress(Conflict):
            await self._runtime.decide(run_id, approval["id"], caller=EVERY_CALLER, by="eval", **choice.model_dump())

    async def _judged(self, outcome: Outcome, turns: list[Turn]) -> list[str]:
        if not (criterion := turns[-1].expect.judge):
            return []
        if not self._judge:
            outcome.unjudged += 1
            return []
        objection, usage = await judge(self._judge, criterion, [turn.message for turn in turns], outcome.answer)
        outcome.judge_usage = Usage.total([outcome.judge_usage, usage])
        return [objection] if objection else []
