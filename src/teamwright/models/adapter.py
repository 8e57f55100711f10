"""What the adapters of all providers share."""

import hashlib
from typing import Any, Protocol

from teamwright.config.models import ModelSpec
from teamwright.models.base import Finish, Prompt, Reply, ToolDef
from teamwright.models.failures import CallFailed
from teamwright.models.transcript import Transcript
from teamwright.models.wire import valid_utf8
from teamwright.text import Json, clean

_NORMAL = """stop stop_sequence end_turn end eos eos_token complete completed finished
tool_calls tool_call tool_use function_call"""
_CUT = "length max_tokens max_output_tokens model_length model_context_window_exceeded context_exceeded pause_turn"
_FILTERED = """content_filter content_filtered refusal guardrail_intervened sensitive error_toxic
safety recitation blocklist prohibited_content spii image_safety language"""
_REASONS: dict[Finish, str] = {"stop": _NORMAL, "length": _CUT, "filtered": _FILTERED}
FINISHES = {reason: finish for finish, reasons in _REASONS.items() for reason in reasons.split()}
BOTCHED = {"malformed_function_call", "malformed_tool_use"}


class Adapter(Protocol):
    async def ask(self, prompt: Prompt, transcript: Transcript) -> Reply:
        """One attempt, streamed if the transcript is live. Raises `CallFailed`."""


class Carrier:
    """Marks provider fields with where they came from, so that they only ever go back there."""

    def __init__(self, spec: ModelSpec) -> None:
        origin = f"{spec.provider} {spec.api} {spec.base_url} {spec.model}"
        self._origin = hashlib.sha256(origin.encode()).hexdigest()[:12]

    def pack(self, fields: Json) -> Json | None:
        return {"origin": self._origin, "fields": valid_utf8(fields)} if fields else None

    def unpack(self, carry: Json | None) -> Json:
        return carry["fields"] if carry and carry.get("origin") == self._origin else {}

    def with_id(self, carry: Json | None, id: str) -> Json:
        """Adds the id that the provider gave a call."""
        return {**(carry or {}), "id": [self._origin, clean(id)]}

    def id_in(self, carry: Json | None) -> str:
        origin, id = given_id(carry)
        return id if origin == self._origin else ""


def given_id(carry: Json | None) -> tuple[str, str]:
    """The origin of a call, and the id that it was given there."""
    origin, id = (carry or {}).get("id", ("", ""))
    return origin, id


def finish_of(reason: Any) -> Finish:
    """Any provider's finish reason in our terms. One that is not known may hide half an answer, so it fails."""
    word = str(reason).lower()
    if word in FINISHES:
        return FINISHES[word]
    said = f"gave up on its reply (finish reason '{word[:60]}')"
    raise CallFailed(said, "retry", advice="Try again.", botched=word in BOTCHED)


def tool_choice(spec: ModelSpec, prompt: Prompt) -> str | Json | None:
    """The choice for this call, in the form that the Responses API takes.

    Only the config forces a call, since models that think refuse that. It holds only until the agent has a result.
    Otherwise the agent could never answer.
    """
    if not prompt.tools and not spec.tools:
        return None
    choice = _configured_choice(spec)
    if choice in (None, "auto", "none"):
        return choice
    if any(message.role == "tool" for message in prompt.messages):
        return None
    if isinstance(choice, dict) and choice.get("type") == "function":
        return choice if any(tool.name == choice["name"] for tool in prompt.tools) else None
    return choice


def hosted_type(kind: str) -> str:
    return "web_search" if kind.startswith("web_search_preview") else kind


def _configured_choice(spec: ModelSpec) -> str | Json | None:
    choice = spec.tool_choice
    if isinstance(choice, dict):
        if choice.get("type") in ("function", "tool"):
            return {"type": "function", "name": (choice.get("function") or choice).get("name")}
        return {**choice, "type": hosted_type(choice.get("type", ""))}
    if choice in (None, "auto", "none", "required", "any"):
        return "required" if choice == "any" else choice
    for tool in spec.tools:
        if (kind := hosted_type(tool["type"])) == hosted_type(choice):
            return {"type": kind, "server_label": tool.get("server_label")} if kind == "mcp" else {"type": kind}
    return {"type": "function", "name": choice}


def function_of(tool: ToolDef) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def openai_headers(spec: ModelSpec) -> dict[str, str]:
    return {**({"authorization": f"Bearer {spec.api_key}"} if spec.api_key else {}), **spec.headers}


def citations(annotations: list[Json]) -> list[dict[str, str]]:
    """The title and URL of each page or file cited, once each."""
    found: dict[str, dict[str, str]] = {}
    for annotation in annotations:
        cited = annotation.get("url_citation") or annotation
        url = cited.get("url") or ""
        if title := cited.get("title") or cited.get("filename") or url:
            found.setdefault(url or title, valid_utf8({"title": str(title), "url": str(url)}))
    return list(found.values())
