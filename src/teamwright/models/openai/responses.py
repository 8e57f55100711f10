"""OpenAI's Responses API, without stored state."""

import re
from typing import Any

from teamwright.config.models import ModelSpec
from teamwright.events import Call, Usage
from teamwright.models.adapter import Carrier, citations, finish_of, function_of, tool_choice, without_nulls
from teamwright.models.base import ChatMessage, Prompt, Reply
from teamwright.models.failures import cut_off, reported
from teamwright.models.openai.hosted import check_outcome, hosted_tool
from teamwright.models.prices import metered
from teamwright.models.transcript import Channel, Transcript
from teamwright.models.transport import Transport, misshapen, openai_endpoint
from teamwright.models.wire import raw_arguments
from teamwright.text import Json, clean

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
# These models label their messages with a phase, and do worse if earlier ones have none.
PHASED_MODEL = re.compile(r"gpt-(5\.[3-9]|[6-9])")
BREAK = "\n\n"


class ResponsesAdapter:
    def __init__(self, spec: ModelSpec, transport: Transport) -> None:
        self._spec = spec
        self._carrier = Carrier(spec)
        self._endpoint = openai_endpoint(transport, spec, "responses")
        self._answer_phase = "final_answer" if PHASED_MODEL.match(spec.model) else None
        effort = spec.reasoning_effort
        self._fields = {
            "model": spec.model,
            "temperature": spec.temperature,
            "top_p": spec.top_p,
            "max_output_tokens": spec.max_tokens,
            "reasoning": effort and without_nulls({"effort": effort, "summary": None if effort == "none" else "auto"}),
            "store": False,
            # Models from before reasoning refuse this.
            "include": None if spec.model.startswith(("gpt-3", "gpt-4")) else ["reasoning.encrypted_content"],
        }

    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        reader = ResponsesReader(transcript)
        await self._endpoint.send(self._request(prompt, transcript.live), reader, acts=self._spec.acts)
        return reader.reply(self._spec, self._carrier)

    def _request(self, prompt: Prompt, stream: bool) -> Json:
        # Strict mode, the default here, would make every optional argument required.
        functions = [{"type": "function", **function_of(tool), "strict": False} for tool in prompt.tools]
        tools = [*map(hosted_tool, self._spec.tools), *functions]
        choice = tool_choice(self._spec, prompt)
        if choice == {"type": "web_search"}:  # The API has no such choice, but two others mean the same.
            choice = {"type": "allowed_tools", "mode": "required", "tools": [choice]} if len(tools) > 1 else "required"
        body = {
            **self._fields,
            "instructions": prompt.system or None,
            "tools": tools or None,
            "tool_choice": choice,
            "input": [item for message in (*prompt.history, *prompt.messages) for item in self._items(message)],
            **self._spec.options,
            "stream": stream or None,
        }
        return without_nulls(body)

    def _items(self, message: ChatMessage) -> list[Json]:
        content: str | list[Json] = message.text
        if message.images:
            text = [{"type": "input_text", "text": message.text}] if message.text else []
            images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in message.images]
            content = [*text, *images]
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": content}]
        if message.role == "user":
            return [{"role": "user", "content": content}]
        carried = self._carrier.unpack(message.carry)
        phase = carried.get("phase") or (None if message.calls else self._answer_phase)
        said = [without_nulls({"role": "assistant", "content": content, "phase": phase})]
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in message.calls
        ]
        return [*carried.get("items", ()), *(said if message.text or not calls else ()), *calls]


class ResponsesReader:
    """Deltas only feed the listener. The reply comes from the finished response, which ends a stream too."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._speech = transcript.text
        self._finished_items: list[Json] = []
        self._response: Json | None = None
        self._new_paragraph = False

    def whole(self, body: Any) -> None:
        if body.get("error"):
            raise reported(body["error"])
        if "output" not in body:
            raise misshapen("JSON without output")
        self._response = body

    def events(self, events: list[Any], done: bool) -> bool:
        for event in events:
            kind = event.get("type") if isinstance(event, dict) else ""
            if kind == "response.output_text.delta":
                self._hear(self._speech, event["delta"])
            elif kind in THOUGHTS:
                self._hear(self._transcript.reasoning, event["delta"])
            elif kind == "response.reasoning_summary_part.added":
                self._new_paragraph = True
            elif kind == "response.output_item.added":
                self._new_paragraph = True
                self._speech = self._transcript.reasoning if _is_commentary(event["item"]) else self._transcript.text
            elif kind == "response.output_item.done":
                self._finished_items.append(event["item"])
            elif kind in ENDINGS:
                abnormal = {} if kind == "response.completed" else {"status": kind.removeprefix("response.")}
                self.whole({"output": None, **event["response"], **abnormal})
            elif kind == "error" or (kind is None and event.get("error")):
                raise reported(event)
        self._transcript.flush()
        return done or self._response is not None

    def _hear(self, channel: Channel, delta: str) -> None:
        if self._new_paragraph and delta:
            self._new_paragraph = False
            if channel.passed or any(channel.parts):
                channel.parts.append(BREAK)
        channel.parts.append(delta)

    def reply(self, spec: ModelSpec, carrier: Carrier) -> Reply:
        response = self._response
        if response is None or response.get("status") not in (None, "completed", "incomplete"):
            raise cut_off()
        items: list[Json] = response["output"] or self._finished_items
        parts = [part for item in items if item.get("type") == "message" for part in _parts(item)]
        refusal = "".join(part.get("refusal") or "" for part in parts)
        reply = Reply(
            reasoning=_settle(self._transcript.reasoning, [text for item in items for text in _thoughts(item)]),
            text=_settle(self._transcript.text, [_said(item) for item in items if _is_answer(item)]) or clean(refusal),
            calls=[_call(item) for item in items if item.get("type") == "function_call"],
            usage=_usage(spec, response.get("usage") or {}, items),
            model=spec.model,
            sources=citations([annotation for part in parts for annotation in part.get("annotations") or ()]),
        )
        reason = (response.get("incomplete_details") or {}).get("reason")
        statuses = [each.get("status") for each in (response, *items[-1:])]
        if refusal or (reason and finish_of(reason) == "filtered"):
            reply.finish = "filtered"
        elif reason or "incomplete" in statuses or _used_up(spec, reply.usage):
            reply.finish = "length"
        if spec.tools:
            check_outcome(items, reply)
        kept = list(filter(None, map(_carried, items))) if reply.calls or spec.acts else []
        phase = next((item.get("phase") for item in items if _is_answer(item)), None)
        reply.carry = carrier.pack(without_nulls({"items": kept or None, "phase": phase}))
        return reply


def _call(item: Json) -> Call:
    arguments = clean(raw_arguments(item.get("arguments")))
    return Call(id=clean(item.get("call_id") or ""), name=clean(item.get("name") or ""), arguments=arguments)


def _settle(channel: Channel, paragraphs: list[str]) -> str:
    """The final text. The listener gets whatever part of it came in no delta."""
    final = clean(BREAK.join(filter(None, paragraphs)))
    heard = channel.close()
    if final.startswith(heard):
        channel.parts.append(final[len(heard) :])
        channel.flush()
    return final or heard


def _usage(spec: ModelSpec, usage: Json, items: list[Json]) -> Usage:
    details = usage.get("input_tokens_details") or {}
    kinds = [item.get("type") for item in items]
    return metered(
        spec,
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cached=details.get("cached_tokens"),
        stored=details.get("cache_write_tokens"),
        searches=kinds.count("web_search_call"),
        lookups=kinds.count("file_search_call"),
    )


def _used_up(spec: ModelSpec, usage: Usage) -> bool:
    """llama.cpp calls a reply completed even when the limit cut it."""
    return spec.max_tokens is not None and usage.output_tokens == spec.max_tokens


def _is_commentary(item: Json) -> bool:
    """What a model says between its steps is shown as reasoning: it is no part of the answer."""
    return item.get("phase") == "commentary"


def _is_answer(item: Json) -> bool:
    return item.get("type") == "message" and not _is_commentary(item)


def _parts(item: Json) -> list[Json]:
    content = item.get("content") or []
    return [{"text": content}] if isinstance(content, str) else content


def _said(item: Json) -> str:
    return "".join(part.get("text") or "" for part in _parts(item))


def _thoughts(item: Json) -> list[str]:
    if item.get("type") == "reasoning":
        return [part.get("text") or "" for part in item.get("summary") or ()] or [_said(item)]
    return [_said(item)] if _is_commentary(item) else []


def _carried(item: Json) -> Json | None:
    """The item as the next request must repeat it, if it must. Nothing is stored, so an id alone is no use."""
    if _is_commentary(item):
        return {"role": "assistant", "content": _said(item), "phase": "commentary"}
    if item.get("type") == "reasoning":
        has_content = item.get("encrypted_content") or item.get("content")
        return without_nulls({**item, "status": None}) if has_content else None
    return None if item.get("type") in ("message", "function_call") else without_nulls(item)
