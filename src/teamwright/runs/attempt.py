"""One process's go at a run: from taking it until it ends, pauses or is given up."""

import asyncio
from functools import partial

from teamwright.agents.base import Run, Team
from teamwright.agents.branches import leave_outer_graph
from teamwright.agents.history import of_run
from teamwright.agents.invocation import answer_request
from teamwright.agents.screening import error_for_clients
from teamwright.agents.summaries import Summary, due_after
from teamwright.errors import StorageError
from teamwright.events import Answer, Stored
from teamwright.journal.state import JournalState
from teamwright.journal.steps import Play
from teamwright.journal.writer import RETRY_SECONDS, Fenced, Voice, Writer
from teamwright.runs import transitions
from teamwright.runs.hub import Hub
from teamwright.store.records import Attachments, Exchange, RunRecord
from teamwright.store.store import Store


class Attempt:
    def __init__(
        self,
        record: RunRecord,
        events: list[Stored],
        given: Attachments,
        history: list[Exchange],
        team: Team,
        store: Store,
        hub: Hub,
    ) -> None:
        self.epoch = record.epoch
        self.play = Play(Writer(store.runs, record, JournalState(record, events), hub))
        self.run = Run(record, given, of_run(given, history), team, self.play, store)
        self.summaries_due: list[Summary] = []
        self._hub = hub
        self._playing: asyncio.Task[Answer | None] | None = None

    async def advance(self) -> None:
        self.run.team.blueprint.project.claim_task()
        leave_outer_graph()
        try:
            while await self._play():
                pass
        except Fenced:
            pass
        finally:
            self.play.writer.abandon()
            if self._playing:
                self._playing.cancel()
            self.run.spending.close()
            # They refer back to the run, whose files and history would then stay until the next collection.
            self.run.summarisers.clear()
            self._hub.forget(self.run.record.id)

    def give_up(self) -> None:
        """Stops work on a run that is no longer ours."""
        if self._playing and self._playing.cancel():
            self.play.writer.abandon()

    def hand_over(self, now: bool) -> None:
        """Starts nothing new, and stops as soon as no tool is running."""
        self.play.draining = True
        if self._playing and (now or not self.play.tools_running) and not self._playing.cancelling():
            self._playing.cancel()

    async def _play(self) -> bool:
        """True if the run must be played again."""
        run, writer = self.run, self.play.writer
        self._playing = asyncio.create_task(answer_request(run))
        await asyncio.wait([self._playing])
        if answer := None if self._playing.cancelled() else self._playing.result():
            self._show(answer)
            await writer.close(transitions.complete(run.record, writer.state, answer))
            self.summaries_due = due_after(run, answer)
        elif self.play.failure:
            failure = await error_for_clients(run, self.play.failure)
            await writer.close(transitions.fail(run.record, writer.state, failure, self.play.failed_scopes))
        else:
            await writer.flush()
            return await self._step_down()
        return False

    def _show(self, answer: Answer) -> None:
        """A listener gets the answer as text even if it was held back, or not streamed."""
        text = answer.value.get("output") if isinstance(answer.value, dict) else answer.value
        if isinstance(text, str) and answer.chain[-1] not in self.run.streamed and self.play.writer.listening:
            self.play.writer.say(Voice(answer.chain[-1], self.run.record.id, final=True), text)

    async def _step_down(self) -> bool:
        run, state = self.run, self.play.writer.state
        if self.play.draining:
            decide = partial(transitions.release, epoch=self.epoch, crashed=False)
        else:
            decide = partial(transitions.pause, epoch=self.epoch, seen=state)
        while True:
            try:
                record, events, change = await run.store.runs.amend(run.record.id, None, decide)
                break
            except StorageError as error:
                self._hub.interrupt(run.record.id, error)
                await asyncio.sleep(RETRY_SECONDS)
        if change:
            self._hub.publish(record, change.events)
        if record.epoch != self.epoch:
            return False
        for event in events:
            if event.key not in state.records:
                state.add(event)
        return True
