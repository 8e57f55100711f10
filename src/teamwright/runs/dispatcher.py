"""The one execution path: starts runs, resumes them, and takes decisions and cancellations."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection

from teamwright.agents.base import Team
from teamwright.callers import Caller, as_caller
from teamwright.errors import Conflict, Forbidden, NotFound, RateLimited, RequestError, TooLarge, Unavailable
from teamwright.events import FINISHED, Decision, Message, Stored, TextDelta
from teamwright.journal.state import JournalState
from teamwright.journal.writer import Fenced
from teamwright.observe.metrics import Metrics
from teamwright.runs import transitions
from teamwright.runs.attempt import Attempt
from teamwright.runs.conversation import users_words
from teamwright.runs.edits import check_edit
from teamwright.runs.hub import Hub, Subscription
from teamwright.runs.replies import current_reply
from teamwright.runs.requests import Ask, AskInChain, AskWithHistory, Decide
from teamwright.runs.scheduling.scheduler import Scheduler
from teamwright.settings import Settings
from teamwright.store import files, usage
from teamwright.store.branches import Follows
from teamwright.store.records import Attachments, RunRecord, Try, digest, new_id, stored_asker
from teamwright.store.runs import Admit, Amended, Transition
from teamwright.store.store import Store
from teamwright.store.threads import ThreadRecord
from teamwright.text import clean
from teamwright.typed import RunReply

logger = logging.getLogger("teamwright")

# By crashes in a row: how many such runs take their next step at once. The one at fault ends up alone, so it takes no
# neighbour with it, and a thousand runs that met two crashes by chance do not have to go one by one.
SUSPECTS_AT_ONCE = {transitions.MOST_CRASHES - 2: 25, transitions.MOST_CRASHES - 1: 1}
SUSPECT_SECONDS = 30


class Dispatcher:
    def __init__(self, team: Team, store: Store, scheduler: Scheduler, settings: Settings, metrics: Metrics) -> None:
        self.team, self.store, self.scheduler = team, store, scheduler
        self.hub = Hub(store.runs)
        self.attempts: dict[str, Attempt] = {}
        self.tasks: dict[str, asyncio.Task[None]] = {}
        """By run: the runs that this process works on or is about to."""
        self.summaries: set[asyncio.Task[None]] = set()
        """Those being written. They hold up neither their threads nor new runs."""
        self.summary_observers: list[Callable[[RunRecord, Message], None]] = []
        """Told of the model call for a summary, which no run's events hold."""
        self.draining = False
        self._settings, self._metrics = settings, metrics
        self._suspects = {crashes: asyncio.Semaphore(count) for crashes, count in SUSPECTS_AT_ONCE.items()}

    async def start(
        self,
        ask: Ask,
        caller: str,
        idempotency_key: str | None = None,
        tried: Try | None = None,
        claim: Callable[[Connection, RunRecord], None] | None = None,
    ) -> Subscription:
        """Starts a run or, if the thread's run has asked a question, answers it. Returns once that is on disk.

        Dropping the subscription does not stop the run. `claim` runs in the transaction, and may refuse the run.
        """
        self._admit(ask)
        who = as_caller(caller, self._settings.roles)
        if ask.user is not None:
            if who.is_end_user:
                raise Forbidden("`user` comes from your token, and cannot be sent.")
            who = Caller(who.name, who.roles, ask.user)
        caller = who.name
        given = await self._given(ask, caller)
        follows = None
        if isinstance(ask, AskInChain):
            given.instructions = ask.instructions
            if ask.follows:
                follows, given.history = Follows(ask.follows, given.history), []
        for_whom = [str(ask.user["id"])] if ask.user and "id" in ask.user else []
        named = digest(caller, ask.agent_name, ask.identifier, *for_whom) if ask.identifier else None
        now = time.time()
        # Tokens reach only the listeners of the process that runs the run.
        queued = self._settings.accept_only and not ask.stream
        run = RunRecord(
            id=new_id(),
            caller=caller,
            thread_id=ask.thread_id or named or new_id(),
            agent=ask.agent_name,
            message=ask.message,
            identifier=ask.identifier,
            status="queued" if queued else "running",
            owner=None if queued else self.scheduler.owner,
            created_at=now,
            updated_at=now,
            image_count=len(given.images),
            asker=stored_asker(who),
        )
        given.files = files.numbered(given.files, run.id)
        run.files = files.listing(given.files)
        if idempotency_key:
            run.idempotency_key = digest(caller, idempotency_key)
            # Stored fingerprints were made without these, where there are none.
            absent = [name for name in ("user", "files", "earlier_files") if not getattr(ask, name, None)]
            ignored = {"stream", "question_id", *absent}
            run.fingerprint = digest(ask.model_dump(exclude=ignored))
        elif tried:
            run.idempotency_key = tried.request + run.id
        team, first = self.team, transitions.status_event(run, run.status, "started")
        most_queued = self._settings.max_queued_runs if queued else None
        answer = partial(transitions.answer, text=users_words(ask.message), question_id=ask.question_id)
        most_at_work = self._settings.max_runs_per_user if who.is_end_user else None

        def admit(connection: Connection) -> None:
            usage.admit(connection, caller, team.budget, most_at_work)
            if claim:
                claim(connection, run)

        limited = admit if team.budget or most_at_work or claim else None

        async def begin(accepted: asyncio.Future[Subscription]) -> None:
            try:
                size, must_answer = team.history_size, bool(ask.question_id)
                joined = await self.store.runs.create(
                    run, first, given, size, most_queued, tried, answer, must_answer, limited, follows
                )
            except Exception as error:
                accepted.set_exception(error)
                return
            subscription = self.hub.subscribe(joined.run.id, caller, joined.after, deltas=ask.stream)
            accepted.set_result(subscription)
            if joined.run is not run and not joined.answered:
                return
            subscription.stale = False
            # Only its reader may keep the subscription alive, or it would gather events after the reader has gone.
            del subscription, accepted
            self.hub.publish(joined.run, joined.answered.events if joined.answered else [first])
            if joined.answered and not queued:
                self._resume_here(joined.run.id)
            elif not queued:
                await self._attempt(Attempt(run, [first], given, list(joined.history), team, self.store, self.hub))

        accepted: asyncio.Future[Subscription] = asyncio.get_running_loop().create_future()
        self._spawn(run.id, begin(accepted))
        subscription = await asyncio.shield(accepted)
        if queued:
            await self.scheduler.submit(subscription.run_id)
        return subscription

    @property
    def has_room(self) -> bool:
        return not self.draining and len(self.tasks) < self._settings.max_runs_in_flight

    def advance(self, run_id: str) -> asyncio.Task[None] | None:
        """Takes a queued run, unless this process is full or shutting down."""
        return self._resume_here(run_id) if self.has_room else None

    async def latest(self, run_id: str, caller: str | None) -> tuple[RunRecord, list[Stored]]:
        """The run, with the events that its reply is made from."""
        if not (found := await self.store.runs.page(caller, 1, id=run_id) if run_id.isalnum() else None):
            raise NotFound(f"There is no run {run_id[:64]!r}.")
        return found[0]

    async def decide(
        self, run_id: str, caller: str | None, approval_id: str, choice: Decide, who: Caller, by: str
    ) -> tuple[RunRecord, RunReply]:
        await self._check_edits(run_id, caller, {approval_id: choice}, who)
        decide = partial(transitions.decide, approval_id=approval_id, choice=choice, who=who, by=by)
        run, earlier, change = await self.amend(run_id, caller, decide, self._within_cap(who, caller))
        return run, current_reply(run, [*earlier, *(change.events if change else ())])

    async def decide_all(self, run_id: str, caller: str | None, choices: Mapping[str, Decide], who: Caller) -> None:
        await self._check_edits(run_id, caller, choices, who)
        decide = partial(transitions.decide_all, choices=choices, who=who)
        await self.amend(run_id, caller, decide, self._within_cap(who, caller))

    async def cancel(self, run_id: str, caller: str | None, quiet: bool = False) -> RunReply:
        """`quiet` is for a run that is about to be deleted, of which a notification would send out a copy."""
        written = "".join(one.delta for one in self.hub.written(run_id) if isinstance(one, TextDelta) and one.final)
        cancel = partial(transitions.cancel, written=clean(written), quiet=quiet)
        run, earlier, change = await self.amend(run_id, caller, cancel)
        if attempt := self.attempts.get(run_id):
            attempt.give_up()
        return current_reply(run, change.events if change else earlier)

    async def thread(self, thread_id: str, caller: str) -> ThreadRecord:
        found = await self.store.threads.find(caller, thread_id)
        if not found:
            raise NotFound(f"There is no thread {thread_id[:128]!r}.")
        return found

    async def delete_thread(self, thread_id: str, caller: str) -> None:
        """Cancels the thread's unfinished runs first."""
        await self.thread(thread_id, caller)
        for latest, _ in await self.store.runs.page(caller, 1, thread_id=thread_id):
            unfinished = [] if latest.status in FINISHED else [latest.id]
            for run_id in (*unfinished, *(one.run_id for one in latest.pending)):
                with suppress(Conflict, NotFound):
                    await self.cancel(run_id, caller, quiet=True)
        await self.store.threads.delete(caller, thread_id)

    async def amend(self, run_id: str, caller: str | None, decide: Transition, admit: Admit | None = None) -> Amended:
        amended = await self.store.runs.amend(run_id, caller, decide, admit)
        if change := amended.change:
            self.hub.publish(amended.run, change.events)
            if change.status == "queued":
                await self.scheduler.submit(run_id)
        return amended

    async def drain(self) -> None:
        """Lets running tools finish, and leaves every run to another process."""
        self.draining = True
        deadline = time.monotonic() + self._settings.shutdown_seconds
        # Two more seconds are for recording the handover.
        while self.tasks and time.monotonic() < deadline + 2:
            for attempt in self.attempts.values():
                attempt.hand_over(now=time.monotonic() > deadline)
            await asyncio.wait(self.tasks.values(), timeout=0.05)
        for task in self.tasks.values():
            task.cancel()
        self.hub.close(Unavailable("This server is shutting down. The run goes on elsewhere or at next start."))
        # One that is cancelled gives up its claim, so that a later turn can write it.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self.summaries), max(deadline - time.monotonic(), 0.01))

    def _within_cap(self, who: Caller, owner: str | None) -> Admit | None:
        """An end user could otherwise let many runs pause, and set them all to work at once."""
        if not who.is_end_user or owner != who:
            return None
        return partial(usage.admit, caller=who.name, budget=None, most_at_work=self._settings.max_runs_per_user)

    async def _check_edits(self, run_id: str, caller: str | None, choices: Mapping[str, Decide], who: Caller) -> None:
        """Validators are the user's code, so they cannot run inside the transaction that records a decision."""
        if any(choice.decision == "edit" for choice in choices.values()):
            run, events = await self.store.runs.read(run_id, caller)
            trial, state = transitions.decide_all(run, events, choices, who), JournalState(run, events)
            for decision in trial.events if trial else ():
                assert isinstance(decision, Decision)
                await check_edit(self.team, run, state, decision)

    async def _given(self, ask: Ask, caller: str) -> Attachments:
        history, resent = (ask.history, ask.earlier_files) if isinstance(ask, AskWithHistory) else ([], [])
        if not (ask.files or ask.images or resent):
            return Attachments(history=history)
        # Only a request with files needs their readers.
        from teamwright.runs.uploads import Upload

        given = await Upload(ask, caller, self.store.files, self._settings).attachments()
        # The server may have filled up, or begun to shut down, meanwhile.
        self._admit(ask)
        return given

    def _admit(self, ask: Ask) -> None:
        settings = self._settings
        if len(ask.message) > settings.max_message_chars:
            raise TooLarge(f"The message is longer than {settings.max_message_chars:,} characters (MAX_MESSAGE_CHARS).")
        if self.draining:
            raise Unavailable("This server is shutting down. Send the request again.")
        if len(self.tasks) >= settings.max_runs_in_flight:
            raise RateLimited(f"{len(self.tasks)} runs are in flight (MAX_RUNS_IN_FLIGHT). Try again shortly.")

    def _spawn(self, run_id: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            if self.tasks.get(run_id) is task:
                del self.tasks[run_id]
            # The sweep finds a run that is ours on disk but has no task, and queues it again.
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, RequestError):
                logger.error("Run %s stopped unexpectedly", run_id, exc_info=error)

        self.tasks[run_id] = task = asyncio.create_task(work)
        task.add_done_callback(forget)
        return task

    def _resume_here(self, run_id: str) -> asyncio.Task[None]:
        # The attempt that paused the run may still be winding up.
        return self._spawn(run_id, self._resume(run_id, after=self.tasks.get(run_id)))

    async def _resume(self, run_id: str, after: asyncio.Task[None] | None) -> None:
        if after:
            await asyncio.wait([after])
        run = await self.store.runs.get(run_id, None)
        suspects, team = self._suspects.get(run.crashes), self.team
        async with suspects or nullcontext():
            if self.draining or run.status != "queued":
                return
            given, history = await self.store.runs.inputs(run, team.history_size)
            run, events, change = await self.amend(run_id, None, partial(transitions.claim, owner=self.scheduler.owner))
            if not change:
                return
            attempt = Attempt(run, events + change.events, given, history, team, self.store, self.hub)
            work = asyncio.ensure_future(self._attempt(attempt))
            if suspects:
                await _until_progress(attempt, work)
        await work

    async def _attempt(self, attempt: Attempt) -> None:
        run_id = attempt.run.record.id
        self.attempts[run_id], attempt.play.draining = attempt, self.draining
        try:
            await attempt.advance()
        finally:
            del self.attempts[run_id]
        for summary in attempt.summaries_due:
            task = asyncio.create_task(summary.write(self.scheduler.owner, self.scheduler.dead, self._count_summary))
            self.summaries.add(task)
            task.add_done_callback(self.summaries.discard)

    def _count_summary(self, run: RunRecord, call: Message) -> None:
        self._metrics.count_call(call)
        for observer in self.summary_observers:
            observer(run, call)


async def _until_progress(attempt: Attempt, work: asyncio.Future[None]) -> None:
    state = attempt.play.writer.state
    before = len(state.root.usage), len(state.tools_used)
    # On its last chance a run stays alone however slow its step, or it would fail with the one at fault.
    last_chance = attempt.run.record.crashes >= transitions.MOST_CRASHES - 1
    deadline = math.inf if last_chance else time.monotonic() + SUSPECT_SECONDS
    while not work.done() and time.monotonic() < deadline and before == (len(state.root.usage), len(state.tools_used)):
        await asyncio.wait([work], timeout=0.05)
    # Progress counts only once it is on disk.
    with suppress(Fenced):
        await attempt.play.writer.flush()
