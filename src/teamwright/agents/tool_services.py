"""What a tool can reach through its ToolContext: a model, artifacts and memories."""

import asyncio
import itertools
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from teamwright.agents import limits, sources
from teamwright.agents.base import Invocation
from teamwright.agents.prompt import render
from teamwright.agents.replies import ensure_usable, parse_answer
from teamwright.agents.spending import Tab, tokens_in
from teamwright.config.models import ModelSpec
from teamwright.context import Artifact
from teamwright.errors import ModelError, NotStarted, OutcomeUnknown, ToolFailed
from teamwright.events import ToolResult, Usage
from teamwright.journal.steps import Halt
from teamwright.journal.writer import Fenced
from teamwright.models.base import ChatMessage, Prompt, Reply
from teamwright.models.prices import metered
from teamwright.store.records import digest
from teamwright.store.usage import call_amounts
from teamwright.text import as_text, clean
from teamwright.toolbox.base import Tool


def free_name(invocation: Invocation, name: str) -> str:
    """A name that no other artifact of the run has."""
    path = PurePosixPath(name)
    numbered = (f"{path.stem}-{number}{path.suffix}" for number in itertools.count(2))
    claim = object()
    # Sync tools call this from their threads, and `setdefault` is atomic.
    return next(
        candidate
        for candidate in itertools.chain([name], numbered)
        if candidate not in invocation.journal.state.artifacts
        and invocation.run.artifact_names.setdefault(candidate, claim) is claim
    )


class ToolServices(ExitStack):
    """Holds the tool's model calls reserved until its result, which carries their usage, is recorded."""

    def __init__(self, invocation: Invocation, tool: Tool, key: str, result: ToolResult) -> None:
        super().__init__()
        self.key = key
        self.loop = asyncio.get_running_loop()
        self.ended = False
        """The result takes no more usage. A tool that was abandoned may still be at work."""
        self._result = result
        self._invocation, self._tool, self._run = invocation, tool, invocation.run

    async def prompt(self, variables: dict[str, Any]) -> Any:
        tool, team = self._tool, self._run.team
        if not (spec := team.blueprint.config.models.get(tool.name)):
            raise NotStarted(f"openai_config.json has no entry for '{tool.name}'.")
        # A prompt tool's variables are written by a model, which must not say who the user is.
        trusted = {"user": self._run.user} if team.blueprint.config.tools[tool.name].is_prompt else {}
        system = render(self._invocation, tool.name, tool.output, variables | trusted) or tool.description
        if tool.output:
            system += f"\n\nReply with only a JSON object that fits this schema: {as_text(tool.output.json)}"
        asked = next(iter(variables.values())) if len(variables) == 1 else variables or self._invocation.task
        tab = Tab(self._run.spending, self._invocation.id)
        try:
            await self._run.spending.check()
            self.enter_context(limits.model_call(self._invocation, in_tool=True))
            prompt = Prompt(tool.name, system, [ChatMessage("user", clean(as_text(asked)))], tab=tab)
            prompt.on_retry = self._invocation.record_retry
            reply = await team.model_for(tool.name).reply(prompt)
            self._count(reply, tab.answered(spec, prompt, reply))
        except (Halt, Fenced):
            raise NotStarted("The run is stopping, so the model was not called.") from None
        except ModelError as error:
            raise (OutcomeUnknown if error.code == "outcome_unknown" else NotStarted)(error.message) from None
        try:
            ensure_usable(tool.name, reply)
        except ModelError as error:
            raise (OutcomeUnknown if spec.acts else ToolFailed)(error.message) from None
        if not self.ended:
            self._result.sources += await sources.cleared(self._invocation, reply.sources)
        return self._result_of(reply)

    def _count(self, reply: Reply, estimate_usd: float) -> None:
        result = self._result
        if self.ended:
            self._run.spending.unrecorded(self._invocation.id, reply.model, call_amounts(reply.usage, estimate_usd))
            return
        result.usage = Usage.total([result.usage or Usage(), reply.usage])
        result.model = reply.model
        # One unknown cost makes the sum unknown, so the known ones are part of its estimate.
        result.estimate_usd += reply.usage.cost_usd or estimate_usd

    def count_embedding(self, spec: ModelSpec, tokens: int | None, texts: list[str], for_index: bool) -> None:
        """From any thread. An index serves every caller, so the one whose search builds it does not pay for it."""
        payer = f"index:{self._tool.name}" if for_index else None
        estimate_usd = metered(spec, tokens_in("".join(texts)), 0).cost_usd or 0
        amounts = call_amounts(metered(spec, tokens, 0), estimate_usd)
        count = partial(self._run.spending.unrecorded, self._invocation.id, spec.model, amounts, payer)
        # A build can outlast the event loop.
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(count)

    def _result_of(self, reply: Reply) -> Any:
        if not (schema := self._tool.output):
            return {"output": reply.text, "sources": reply.sources} if reply.sources else reply.text
        try:
            value, _ = schema.read(parse_answer(reply.text))
        except ValueError:
            # With one text field to fill, plain text is unambiguous.
            value = {name: reply.text for name in schema.json.get("required", []) if name != "sources"}
            value = value if len(value) == 1 else {}
        wanted = reply.sources or ("sources" in schema.json.get("properties", {}) and "sources" not in value)
        for listed in (reply.sources, [source.get("url", "") for source in reply.sources]) if wanted else ():
            if schema.problem(cited := {**value, "sources": listed}) is None:
                return cited
        return value

    async def artifact(self, name: str) -> Artifact | None:
        await self._run.play.writer.flush()
        return await self._run.store.runs.artifact(self._run.record.id, None, name)

    def free_name(self, name: str) -> str:
        return free_name(self._invocation, name)

    async def memories(self) -> dict[str, str]:
        return dict(await self._run.store.notes.memories(self._memory, self._run.record))

    async def remember(self, key: str, text: str, most: int) -> bool:
        """False, with nothing stored, if the key is new and `most` memories are already kept."""
        return await self._run.store.notes.put_within(self._memory, digest(key), [key, text], most, self._run.record)

    async def forget(self, key: str) -> None:
        await self._run.store.notes.remove(self._memory, digest(key))

    @property
    def _memory(self) -> str:
        return self._run.space("memory")
