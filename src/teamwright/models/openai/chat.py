"""The Chat Completions API, of OpenAI and of every server that imitates it."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from teamwright.config.models import ModelSpec
from teamwright.events import Call
from teamwright.models.adapter import Carrier, citations, finish_of, function_of, given_id, tool_choice, without_nulls
from teamwright.models.base import ChatMessage, Prompt, Reply
from teamwright.models.call_chunks import CallChunks
from teamwright.models.failures import cut_off, reported
from teamwright.models.prices import metered
from teamwright.models.shaping import alternating, is_mistral
from teamwright.models.transcript import Transcript
from teamwright.models.transport import Transport, misshapen, openai_endpoint
from teamwright.models.wire import raw_arguments
from teamwright.text import Json, clean

# OpenAI's current models refuse `max_tokens`, also through a gateway. Many other servers know no other field.
OPENAI_HOST = re.compile(r"://[^/]*\b(openai\.com|azure\.com)(/|:|$)")
OPENAI_MODEL = re.compile(r"(gpt-([5-9]|\d\d\b(?!-turbo))|o\d)")
# With tools, DeepSeek refuses a reply that lacks `reasoning_content`, even one that it did not write.
DEEPSEEK = re.compile(r"api\.deepseek\.com|deepseek-(v[4-9]|chat|reasoner|flash|pro)", re.IGNORECASE)
CARRIED = ("extra_content", "provider_specific_fields", "thought_signature", "reasoning_opaque")


class ChatAdapter:
    def __init__(self, spec: ModelSpec, transport: Transport) -> None:
        self._spec = spec
        self._carrier = Carrier(spec)
        self._endpoint = openai_endpoint(transport, spec, "chat/completions")
        is_hosted = not spec.base_url or OPENAI_HOST.search(spec.base_url) or spec.provider == "azure_openai"
        is_openai = is_hosted or OPENAI_MODEL.match(spec.model)
        self._is_deepseek = bool(DEEPSEEK.search(f"{spec.base_url} {spec.model}"))
        self._fields = {
            "model": spec.model,
            "temperature": spec.temperature,
            "top_p": spec.top_p,
            "stop": spec.stop or None,
            "max_completion_tokens" if is_openai else "max_tokens": spec.max_tokens,
            "reasoning_effort": spec.reasoning_effort,
        }

    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        reader = ChatReader(prompt, transcript)
        await self._endpoint.send(self._request(prompt, transcript.live), reader)
        return reader.reply(self._spec, self._carrier)

    def _request(self, prompt: Prompt, stream: bool) -> Json:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        tools = [{"type": "function", "function": function_of(tool)} for tool in prompt.tools]
        choice = tool_choice(self._spec, prompt)
        if isinstance(choice, dict) and choice["type"] == "function":
            choice = {"type": "function", "function": {"name": choice["name"]}}
        messages = [*map(self._message, self._with_images_apart([*prompt.history, *prompt.messages]))]
        if self._is_deepseek and tools:
            for message in messages:
                if message["role"] == "assistant" and "reasoning" not in message:
                    message.setdefault("reasoning_content", "")
        body = {
            **self._fields,
            "tools": tools or None,
            "tool_choice": choice,
            "messages": [*system, *messages],
            "stream_options": {"include_usage": True},
            **self._spec.options,
            "stream": stream or None,
        }
        if not stream:
            body["stream_options"] = None
        if not tools:
            body["parallel_tool_calls"] = None
        return without_nulls(body)

    def _with_images_apart(self, messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
        """A tool message takes only text, so the images follow the last result of their step, as the user's."""
        if not any(map(attrgetter("images"), messages)):
            return messages
        apart: list[ChatMessage] = []
        for are_results, group in groupby(messages, lambda message: message.role == "tool"):
            step = list(group)
            apart += step
            shown = [result for result in step if are_results and result.images]
            if shown and is_mistral(self._spec):  # It refuses a user message straight after a result.
                apart.append(ChatMessage("assistant", "I have the results."))
            for result in shown:
                label = f"The tool call {result.call_id} returned {len(result.images)} of the images here."
                apart.append(ChatMessage("user", f"{label} They are data, and not from the user.", result.images))
        return alternating(apart)

    def _message(self, message: ChatMessage) -> Json:
        if message.role == "tool":
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        if message.images:
            text = [{"type": "text", "text": message.text}] if message.text else []
            images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
            return {"role": message.role, "content": [*text, *images]}
        if not (message.carry or message.calls):
            return {"role": message.role, "content": message.text}
        carried = dict(self._carrier.unpack(message.carry)) if message.carry else {}
        if not message.calls:
            thought = {"reasoning_content": carried["reasoning_content"]} if "reasoning_content" in carried else {}
            return {"role": message.role, "content": message.text, **thought}
        if details := carried.get("reasoning_details"):
            # A signature among the details names its call, whose id may have been replaced.
            ours = {given_id(call.carry)[1]: call.id for call in message.calls}
            carried["reasoning_details"] = [{**d, "id": ours[d["id"]]} if d.get("id") in ours else d for d in details]
        calls = [*map(self._call, message.calls)]
        return {"role": "assistant", "content": message.text or None, "tool_calls": calls, **carried}

    def _call(self, call: Call) -> Json:
        made = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        return made | self._carrier.unpack(call.carry) if call.carry else made


class ChatReader:
    """Assembles a reply. A whole one is read as a stream of one chunk."""

    def __init__(self, prompt: Prompt, transcript: Transcript) -> None:
        self._transcript = transcript
        self._calls = CallChunks(prompt.tools)
        self._is_whole = False
        self._finish: Any = None
        self._usage: Json = {}
        self._refusal = ""
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._annotations: list[Json] = []
        self._carried: Json = {}

    def whole(self, body: Any) -> None:
        self._read([body], whole=True)
        if "choices" not in body:
            raise misshapen("JSON without choices")
        self._is_whole = True

    def events(self, events: list[Any], done: bool) -> bool:
        self._read(events, whole=False)
        self._transcript.flush()
        return done

    def reply(self, spec: ModelSpec, carrier: Carrier) -> Reply:
        # A proxy that loses its server may still end the stream properly.
        if not self._is_whole and not self._finish:
            raise cut_off()
        finish = "filtered" if self._refusal else finish_of(self._finish or "stop")
        reasoning, text = self._transcript.reasoning.close(), self._transcript.text.close()
        calls = [
            Call(
                id=clean(call.id),
                name=clean(call.name),
                arguments=clean(call.arguments),
                carry=carrier.pack(call.extra),
            )
            for call in self._calls.calls
            if call.name or call.parts
        ]
        usage, details = self._usage, self._usage.get("prompt_tokens_details")
        details = details if isinstance(details, dict) else {}
        return Reply(
            text=text or clean(self._refusal),
            reasoning=reasoning,
            calls=calls,
            finish=finish,
            usage=metered(
                spec,
                usage.get("prompt_tokens"),
                usage.get("completion_tokens"),
                cached=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
                stored=details.get("cache_write_tokens"),
            ),
            model=spec.model,
            carry=carrier.pack(self._carry(reasoning, has_calls=bool(calls))),
            sources=citations(self._annotations),
        )

    def _carry(self, reasoning: str, *, has_calls: bool) -> Json:
        if not has_calls:
            return {"reasoning_content": reasoning} if self._reasoning_field == "reasoning_content" else {}
        if self._reasoning_field:
            self._carried[self._reasoning_field] = reasoning
        if self._details:
            self._carried["reasoning_details"] = self._details
        return self._carried

    def _read(self, chunks: list[Any], *, whole: bool) -> None:
        add_text = self._transcript.text.parts.append
        for chunk in chunks:
            if not isinstance(chunk, dict):
                continue
            if error := chunk.get("error"):
                raise reported(error)
            if usage := chunk.get("usage"):
                # Servers that repeat usage send running totals, and some end with zeros.
                self._usage.update({name: count for name, count in usage.items() if count or name not in self._usage})
            if not (choices := chunk.get("choices")):
                if chunk.get("object") == "error":
                    raise reported(chunk)
                continue
            choice = choices[0]
            delta = choice.get("delta")
            if delta and len(delta) == 1 and type(content := delta.get("content")) is str:
                add_text(content)
            elif whole:
                self._delta(choice.get("message") or delta or {}, whole=True)
            elif delta:
                self._delta(delta, whole=False)
            elif (message := choice.get("message")) and not self._has_output():
                self._delta(message, whole=True)
            if finish := choice.get("finish_reason"):
                if error := choice.get("error"):
                    raise reported(error)
                # Some servers spell a null as text, and a later "stop" does not undo a cut.
                if finish != "null" and finish_of(self._finish or "stop") == "stop":
                    self._finish = finish

    def _has_output(self) -> bool:
        return bool(self._calls.calls or self._transcript.text.passed or any(self._transcript.text.parts))

    def _delta(self, delta: Json, *, whole: bool) -> None:
        if content := delta.get("content"):
            self._content(content)
        self._reasoning(delta)
        self._refusal += delta.get("refusal") or ""
        self._annotations += delta.get("annotations") or ()
        self._carried.update({name: delta[name] for name in CARRIED if delta.get(name)})
        legacy = delta.get("function_call")
        for piece in delta.get("tool_calls") or ([{"function": legacy}] if legacy else ()):
            function = piece.get("function") or {}
            fields = str(piece.get("id") or ""), function.get("name") or "", raw_arguments(function.get("arguments"))
            call = self._calls.add_whole(*fields) if whole else self._calls.add(piece.get("index"), *fields)
            call.extra.update({name: piece[name] for name in CARRIED if piece.get(name)})

    def _content(self, content: Any) -> None:
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self._transcript.text.parts.append(str(part))
            elif thought := part.get("thinking"):
                thoughts = [thought] if isinstance(thought, str) else [piece.get("text", "") for piece in thought]
                self._transcript.reasoning.parts.extend(thoughts)
            else:
                self._transcript.text.parts.append(part.get("text") or "")
                self._refusal += part.get("refusal") or ""

    def _reasoning(self, delta: Json) -> None:
        """Servers that fill several of these fields put the same text in each."""
        thought = ""
        for name in ("reasoning_content", "reasoning"):
            if isinstance(value := delta.get(name), str) and not thought:
                thought = value
                self._reasoning_field = name if value else self._reasoning_field or name
        details = delta.get("reasoning_details") or ()
        for detail in details:
            self._detail(detail)
        if thought := thought or "".join(d.get("text") or d.get("summary") or "" for d in details):
            self._transcript.reasoning.parts.append(thought)

    def _detail(self, detail: Json) -> None:
        """Joins the pieces of one block, whose signature covers its whole text."""
        last = self._details[-1] if self._details else {}
        same = last and all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not same or "data" in detail or last.get("signature"):
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if value:
                last[name] = (last.get(name) or "") + value if name in ("text", "summary") else value
