"""Puts a prompt into the shape that a provider accepts. The journal and the agent keep their own."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from teamwright.config.models import ModelSpec
from teamwright.events import Call
from teamwright.models.adapter import Carrier
from teamwright.models.base import ChatMessage, Prompt, ToolDef
from teamwright.models.tool_schemas import acceptable, plain_names, with_names

MISTRAL_MODEL = re.compile(r"[sx]tral", re.IGNORECASE)
MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
# Later Claude models refuse thinking once anything before it has changed. Earlier ones want it back regardless.
BINDS_THINKING = re.compile(r"claude-(?!3|[a-z]+-4)")
JSON_TOKEN = re.compile(r'[{}]|"(?P<text>(?:[^"\\]|\\.)*+)"?(?P<colon>\s*:)?')
UNSEEN = "[An image was here. You cannot see it, so say so if it matters.]"


class Shaper:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._carrier = Carrier(spec)
        self._is_mistral = is_mistral(spec)
        self._tools: dict[str, tuple[ToolDef, ToolDef]] = {}
        self._is_claude = spec.provider == "anthropic" or "claude" in spec.model.lower()
        self._names: dict[str, dict[str, str]] = {}
        """By tool, the arguments that the model knows by another name."""

    def shape(self, prompt: Prompt) -> Prompt:
        if self._spec.offline:
            return prompt
        history, messages = [*prompt.history], [*prompt.messages]
        while history and history[-1].role == "user":
            messages.insert(0, history.pop())
        if not self._spec.vision:
            history, messages = [*map(_unseen, history)], [*map(_unseen, messages)]
        ids: dict[str, str] = {}
        tools = [self._tool(tool) for tool in prompt.tools]
        return replace(
            prompt,
            history=alternating(self._with_own_ids(history, ids)),
            messages=alternating(self._with_own_ids(messages, ids)),
            tools=tools,
        )

    def restore(self, calls: Sequence[Call]) -> None:
        """Gives arguments their own names. Moves the provider's ids to where they outlast ours, which replace them."""
        for call in calls:
            call.arguments = _renamed(call.arguments, {new: old for old, new in self._names.get(call.name, {}).items()})
            if call.id and not self._spec.offline:
                call.carry, call.id = self._carrier.with_id(call.carry, call.id), ""

    def _with_own_ids(self, messages: list[ChatMessage], ids: dict[str, str]) -> list[ChatMessage]:
        """An id goes to the first call that has it, so that a later reply never changes an earlier message."""
        made = [call for message in messages for call in message.calls]
        # A long thread has many earlier calls, which carry nothing of their provider.
        if not (self._is_mistral or any(self._names.values()) or any(call.carry for call in made)):
            ids.update({call.id: call.id for call in made})
            return messages
        renamed = []
        for message in messages:
            if message.calls:
                renamed.append(replace(message, calls=[self._call(call, ids) for call in message.calls]))
            elif ids.get(message.call_id, message.call_id) != message.call_id:
                renamed.append(replace(message, call_id=ids[message.call_id]))
            else:
                renamed.append(message)
        return renamed

    def _call(self, call: Call, ids: dict[str, str]) -> Call:
        id = ids[call.id] = self._id_of(call, ids)
        arguments = _renamed(call.arguments, self._names[call.name]) if self._names.get(call.name) else call.arguments
        return Call(id=id, name=call.name, arguments=arguments, carry=call.carry)

    def _id_of(self, call: Call, ids: dict[str, str]) -> str:
        own = self._carrier.id_in(call.carry)
        if own and own not in ids.values() and (not self._is_mistral or MISTRAL_ID.fullmatch(own)):
            return own
        return _short_id(call) if self._is_mistral else call.id

    def _tool(self, tool: ToolDef) -> ToolDef:
        if self._spec.provider.startswith("google"):  # Gemini takes JSON Schema as it is.
            return tool
        known = self._tools.get(tool.name)
        if known is None or known[0] is not tool:
            parameters = acceptable(tool.parameters)
            names = self._names[tool.name] = plain_names(parameters) if self._is_claude else {}
            known = self._tools[tool.name] = tool, replace(tool, parameters=with_names(parameters, names))
        return known[1]


def _renamed(arguments: str, names: dict[str, str]) -> str:
    """Changes nothing else in the text, since a reply's thinking is sent back only with the very text it came with."""
    depth = 0

    def rename(token: re.Match[str]) -> str:
        nonlocal depth
        depth += (token[0] == "{") - (token[0] == "}")
        is_argument = depth == 1 and token["colon"] and token["text"] in names
        return json.dumps(names[token["text"]], ensure_ascii=False) + token["colon"] if is_argument else token[0]

    return JSON_TOKEN.sub(rename, arguments) if names else arguments


def is_mistral(spec: ModelSpec) -> bool:
    return bool(MISTRAL_MODEL.search(f"{spec.provider} {spec.model}"))


def wants_same_prefix(spec: ModelSpec) -> bool:
    """Whether a tool that joined the offer in the middle of a turn would cost the model its thinking."""
    return BINDS_THINKING.search(spec.model) is not None


def may_be_shown_as(call: Call, id: str) -> bool:
    """A model knows a call by its provider's id, by ours, or by ours made short."""
    return id in (call.id, _short_id(call), *(call.carry or {}).get("id", ())[1:])


def _short_id(call: Call) -> str:
    return call.id.replace("_", "")[-9:].zfill(9)


def alternating(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Joins user messages that follow one another, which Gemma's and Mistral's templates refuse."""
    joined: list[ChatMessage] = []
    for message in messages:
        if message.role == "user" and joined and joined[-1].role == "user":
            last = joined[-1]
            joined[-1] = ChatMessage("user", _paragraphs(last.text, message.text), [*last.images, *message.images])
        else:
            joined.append(message)
    return joined


def without_tool_images(prompt: Prompt) -> Prompt | None:
    """Returns None if no tool gave any. The user's own images stay, since the request is about them."""
    if not any(message.role == "tool" and message.images for message in prompt.messages):
        return None
    messages = [_unseen(message) if message.role == "tool" else message for message in prompt.messages]
    return replace(prompt, messages=messages)


def _unseen(message: ChatMessage) -> ChatMessage:
    return replace(message, text=_paragraphs(message.text, UNSEEN), images=()) if message.images else message


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
