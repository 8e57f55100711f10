"""Counts a graph's model calls, and shows clients what they write."""

from typing import Any
from uuid import UUID

from teamwright.agents.base import Invocation
from teamwright.agents.bridge import Bridge
from teamwright.agents.metering import Meter
from teamwright.events import Answer, Call, Message
from teamwright.journal.writer import Voice
from teamwright.text import as_text, clean


class Speech(Meter):
    """A node may do anything with a reply, so only the text of the `speaker` node is marked as final."""

    in_step = True
    ignore_llm = ignore_chat_model = False

    def __init__(self, invocation: Invocation, bridge: Bridge, speaker: str | None) -> None:
        super().__init__(invocation, bridge)
        levels = list(invocation.lineage())
        # Some clients report no usage when they stream.
        counted = any(level.node.limits.tokens or level.node.limits.cost_usd for level in levels)
        held = invocation.hidden or invocation.schema or any(level.node.review for level in levels)
        self.streams = invocation.run.play.writer.listening and not (held or counted)
        self._speaker, self._final = speaker, ""
        self._speaking: dict[UUID, bool] = {}
        """The calls that may be shown, and whether their text is final."""
        self._unsent: dict[UUID, str] = {}

    def on_chat_model_start(self, *given: Any, run_id: UUID, metadata: Any = None, **more: Any) -> None:
        super().on_chat_model_start(*given, run_id=run_id, metadata=metadata)
        place = (metadata or {}).get("langgraph_checkpoint_ns", "")
        if "nostream" not in (more.get("tags") or ()):
            own = "|" not in place and place.partition(":")[0] == self._speaker
            self._speaking[run_id] = own and self._invocation.final

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **more: Any) -> None:
        if self.streams and run_id in self._speaking and chunk:
            self._bridge.call(self._say, run_id, chunk.text)

    def conclude(self, answer: Answer) -> None:
        # Work that a node left in the background is no longer the run's.
        self.ignore_llm = self.ignore_chat_model = True
        if answer.value == self._final:
            self._invocation.run.streamed.add(self._invocation.id)

    def _say(self, run_id: UUID, text: str, last: bool = False) -> None:
        invocation, redact = self._invocation, self._invocation.team.redact.certain
        if run_id not in self._unsent and self._speaking[run_id]:
            self._final = ""
        text = redact(clean(self._unsent.get(run_id, "") + text))
        ready = len(text) if last else redact.safe_length(text)
        self._unsent[run_id] = text[ready:]
        if ready and not self._bridge.closed:
            final = self._speaking[run_id]
            self._final += text[:ready] if final else ""
            invocation.run.play.writer.say(Voice(invocation.id, invocation.scope, final), text[:ready])

    def describe(self, run_id: UUID, spent: Message, reply: Any) -> None:
        redact = self._invocation.team.redact.certain
        spent.via, spent.withheld = "graph", self._invocation.hidden
        if run_id in self._unsent:
            self._say(run_id, "", last=True)
        if run_id in self._speaking:
            spent.text = redact(clean(str(reply.text)))
            calls = getattr(reply, "tool_calls", ())
            spent.calls = [Call(name=call["name"], arguments=redact(as_text(call["args"]))) for call in calls]
