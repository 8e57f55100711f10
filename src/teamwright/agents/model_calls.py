"""Calls an agent's model and records the reply."""

import time
from dataclasses import replace

from teamwright.agents import approvals, limits, sources, tool_runs
from teamwright.agents.approvals import CallState
from teamwright.agents.base import Invocation
from teamwright.agents.spending import Tab
from teamwright.errors import ModelError
from teamwright.events import Call, Message, Status, ToolResult, ToolStatus
from teamwright.journal import keys
from teamwright.journal.writer import Voice
from teamwright.models.base import ChatMessage, Model, Prompt, Reply

NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
NOT_HOSTED = CallState("", keys.HOSTED, {})


class Relay:
    """Passes a reply's deltas on to clients."""

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self._say = invocation.run.play.writer.say
        self._text = Voice(invocation.id, invocation.scope, invocation.final)
        self._reasoning = Voice(invocation.id, invocation.scope, is_reasoning=True)
        # Text that is not the answer as it stands is left out, so that a client can join the deltas.
        self._shows_text = not invocation.schema and not any(level.node.review for level in invocation.lineage())

    @classmethod
    def of(cls, invocation: Invocation) -> "Relay | None":
        """None if nobody listens, or may."""
        return cls(invocation) if invocation.run.play.writer.listening and not invocation.hidden else None

    def text(self, delta: str) -> None:
        if self._shows_text:
            self.invocation.run.streamed.add(self._text.agent)
            self._say(self._text, delta)

    def reasoning(self, delta: str) -> None:
        self._say(self._reasoning, delta)

    def restart(self) -> None:
        self.invocation.journal.add(keys.unique(), Status(status="running", reason="retry"))


async def call_model(invocation: Invocation, prompt: Prompt, message: Message, model: Model | None) -> Message:
    """Fills in `message` and records it. `model` is given if middleware has replaced the agent's own."""
    team = invocation.team
    spec = team.blueprint.config.models[invocation.id]
    # Hosted MCP tools act inside the model call, so such a call is also a tool call.
    hosted, may_act = NOT_HOSTED, spec.acts and model is None
    if may_act or invocation.journal.state.has_hosted_calls:
        call_id = keys.hosted_call_id(invocation.scope, message.step)
        hosted = await approvals.call_state(invocation, call_id, keys.HOSTED, {})
    if may_act and not (hosted.approved or hosted.rejection) and (doubts := approvals.in_doubt(invocation, hosted)):
        hosted = await approvals.ask(invocation, hosted, "unknown_outcome", NO_ARGUMENTS, doubts)
    if hosted.rejection:
        model = model or team.models.model(spec.model_copy(update={"tools": [], "tool_choice": None}))
        prompt = replace(prompt, messages=[*prompt.messages, ChatMessage("user", hosted.rejection)])
    acts = may_act and not hosted.rejection
    model = model or team.model_for(invocation.id)
    tab = Tab(invocation.run.spending, invocation.id)
    prompt.on_retry, prompt.tab = invocation.record_retry, tab
    await invocation.run.spending.check()
    began = time.perf_counter()
    with limits.model_call(invocation):
        if acts:
            reply = await _call_acting_model(invocation, model, prompt, hosted)
        else:
            reply = await model.reply(prompt, Relay.of(invocation))
        message.seconds = time.perf_counter() - began
        message.estimate_usd = tab.answered(spec, prompt, reply)
        with invocation.run.spending.recording(invocation.id, message):
            message.sources = await sources.cleared(invocation, reply.sources)
            await invocation.journal.record(prompt.key, _filled(invocation, message, reply))
    if acts or hosted.interrupted:
        # It shares a commit with the reply, so a start without a result always means a reply that was lost.
        await _record_hosted(invocation, hosted, "ok" if acts else "unknown", hosted.rejection or "The model replied.")
    return message


async def _call_acting_model(invocation: Invocation, model: Model, prompt: Prompt, hosted: CallState) -> Reply:
    async with tool_runs.started(invocation, hosted):
        try:
            return await model.reply(prompt, Relay.of(invocation))
        except ModelError as error:
            if error.code != "outcome_unknown":
                await _record_hosted(invocation, hosted, "error", invocation.team.redact(error.message))
            raise


async def _record_hosted(invocation: Invocation, hosted: CallState, status: ToolStatus, said: str) -> None:
    result = ToolResult(call_id=hosted.id, tool=hosted.tool, arguments={}, status=status, result=said)
    await invocation.journal.record(keys.result(hosted.id), result)


def _filled(invocation: Invocation, message: Message, reply: Reply) -> Message:
    message.text, message.reasoning, message.finish = reply.text, reply.reasoning, reply.finish
    message.model, message.usage, message.carry = reply.model, reply.usage, reply.carry
    # Servers omit and repeat ids. Ours depend only on the call's place in the run.
    message.calls = [
        Call(id=keys.call_id(invocation.scope, message.step, place), name=c.name, arguments=c.arguments, carry=c.carry)
        for place, c in enumerate(reply.calls)
    ]
    message.at, message.withheld = time.time(), invocation.rewritten
    return message
