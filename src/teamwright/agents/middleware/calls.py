"""Records the replies of the models that middleware calls, so that a hook which runs again on a resume pays once.

LangChain asks its global cache before each call. That is the one place where a reply can be put in.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from pydantic_core import to_jsonable_python

from teamwright.agents.base import Invocation
from teamwright.agents.bridge import Bridge
from teamwright.agents.metering import METER, Meter, metering_with
from teamwright.events import Message
from teamwright.journal import keys
from teamwright.store.records import digest

KEY = "teamwright_key"


class MiddlewareMeter(Meter):
    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation, Bridge())
        self._answered: Counter[str] = Counter()

    @property
    def may_replay(self) -> bool:
        return bool(self._invocation.run.play.unreached)

    def recorded(self, request: str) -> list[Generation] | None:
        record = self._invocation.journal.state.get(self._key(request), Message)
        if record is None or record.carry is None:
            if self.budgeted and self.may_replay:
                self.check_budget()
            return None
        reply: list[Generation] = [ChatGeneration(message=messages_from_dict([record.carry])[0])]
        self.label(request, reply)
        return reply

    def label(self, request: str, reply: Sequence[Generation]) -> None:
        """The reply takes its key to the end of the call, where a key that is on record is not counted again."""
        if len(reply) == 1 and isinstance(reply[0], ChatGeneration):
            reply[0].message.response_metadata[KEY] = self._key(request)
            self._answered[request] += 1

    def describe(self, run_id: UUID, spent: Message, reply: Any) -> None:
        if isinstance(reply, BaseMessage) and KEY in reply.response_metadata:
            spent.key = reply.response_metadata.pop(KEY)
            spent.carry = to_jsonable_python(message_to_dict(reply), fallback=str)

    def _begin(self, run_id: UUID, metadata: dict[str, Any], asked: Any, reserve: bool = True) -> None:
        # A call that is being replayed was within the limits when it was made.
        super()._begin(run_id, metadata, asked, reserve=not self.may_replay)

    def _key(self, request: str) -> str:
        return keys.middleware_call(self._invocation.scope, request, self._answered[request])


class JournalCache(BaseCache):
    """Stands before the user's own cache, if they have one."""

    def __init__(self, behind: BaseCache | None) -> None:
        self._behind = behind

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        meter = METER.get()
        recorded = meter.recorded(digest(prompt, llm_string)) if isinstance(meter, MiddlewareMeter) else None
        return recorded or (self._behind.lookup(prompt, llm_string) if self._behind else None)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self._behind:
            self._behind.update(prompt, llm_string, return_val)
        meter = METER.get()
        if isinstance(meter, MiddlewareMeter):
            meter.label(digest(prompt, llm_string), return_val)

    def clear(self, **options: Any) -> None:
        if self._behind:
            self._behind.clear(**options)


def metering(invocation: Invocation | None) -> AbstractContextManager[None]:
    """Counts and records for `invocation`. None suspends that, around calls that the journal counts itself."""
    if not isinstance(get_llm_cache(), JournalCache):
        set_llm_cache(JournalCache(get_llm_cache()))
    return metering_with(MiddlewareMeter(invocation) if invocation else None)
