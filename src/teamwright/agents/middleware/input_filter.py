"""Shows middleware the text of the user's that is no message: a file, its name, or the answer to a question.

The text goes through the hooks that come before a model call, as a message by itself.
"""

import asyncio
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, PIIDetectionError, ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, ToolMessage

from teamwright.agents.base import Invocation
from teamwright.agents.branches import run_graph
from teamwright.agents.middleware.calls import metering
from teamwright.errors import RunError
from teamwright.journal.steps import Halt
from teamwright.journal.writer import Fenced

logger = logging.getLogger("teamwright")

TEXT_ID = "user-text"
MOST_TOOL_CALLS = 20
# The time that LangChain's patterns take grows with the square of a word's length.
OVERLONG_WORD = re.compile(r"(?<![\w.%+-])[\w.%+-]{1000,}", re.ASCII)


@dataclass
class Passage:
    """The `runtime.context` of the hooks."""

    user: dict[str, Any]
    left: str | None = None
    """What would have reached the model."""
    tool_calls: int = 0


class Arrived(BaseException):
    """Ends the graph before any hook can act on a reply. A hook that retries or counts errors lets it through."""


class InPlaceOfModel(AgentMiddleware[Any, Passage]):
    async def awrap_model_call(self, request: ModelRequest[Passage], handler: Any) -> Any:
        said = [message for message in request.messages if message.type == "human"]
        # A hook may add messages, or make each anew without its id.
        same = [message for message in said if message.id == TEXT_ID] or said
        request.runtime.context.left = str(same[-1].text) if same else None
        raise Arrived

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Any) -> ToolMessage:
        """A hook may jump to the tools. None may run here, where nothing would be approved or recorded."""
        passage: Any = request.runtime.context
        passage.tool_calls += 1
        if passage.tool_calls > MOST_TOOL_CALLS:
            raise Arrived
        return ToolMessage("Not run.", tool_call_id=request.tool_call["id"])


class InputFilter:
    def __init__(self, agent: str, model: BaseChatModel, stack: Sequence[AgentMiddleware[Any, Any]]) -> None:
        self._agent = agent
        self._graph = create_agent(model, middleware=[*stack, InPlaceOfModel()], context_schema=Passage)
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, invocation: Invocation, text: str) -> str:
        """What the hooks leave of the text. Raises `RunError` if they keep all of it from the model, or fail."""
        run, key = invocation.run, (self._agent, text)
        # Parallel workers come with the same text at once.
        async with self._turns.setdefault((run.record.id, text), asyncio.Lock()):
            if key not in run.filtered:
                run.filtered[key] = await self._through_hooks(invocation, text)
        return run.filtered[key]

    async def _through_hooks(self, invocation: Invocation, text: str) -> str:
        text = OVERLONG_WORD.sub(lambda word: f"[A word of {len(word[0]):,} characters is left out.]", text)
        passage, cause = Passage(invocation.run.user), "It did not reach the model."
        try:
            with metering(invocation), suppress(Arrived):
                await run_graph(self._graph, self._agent, {"messages": [HumanMessage(text, id=TEXT_ID)]}, passage)
        except (Halt, Fenced, RunError):
            raise
        except PIIDetectionError as error:
            cause = str(error)
        except Exception as error:
            # The error's own message may hold the text.
            logger.exception("The middleware of '%s' failed, so the text is blocked", self._agent)
            cause = f"It raised {type(error).__name__}."
        if passage.left is None:
            raise RunError(f"The middleware of '{self._agent}' blocked text: {cause}", "guardrail_blocked")
        return passage.left
