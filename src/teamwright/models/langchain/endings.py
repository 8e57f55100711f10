"""How a call through LangChain ended: the reply's finish reason, or the error of the provider's SDK."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    IncompleteStreamError,
    ModelConnectionError,
    ModelTimeoutError,
)
from langchain_core.messages import AIMessage

from teamwright.models.adapter import FINISHES, finish_of
from teamwright.models.base import Finish
from teamwright.models.failures import CallFailed, cut_off, refused, reported
from teamwright.models.langchain.messages import blocks_of
from teamwright.models.wire import loads

FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
NOT_YET = ("finish_reason_unspecified", "not_finished", "null")
# Other providers may never give a reason. Their packages raise `IncompleteStreamError` if they know better.
ALWAYS_FINISH = ("anthropic", "azure_openai", "google_genai", "mistralai")


def finish(provider: str, pieces: Sequence[AIMessage]) -> Finish:
    """Raises `CallFailed` if the reply broke off, or ended for a reason that is not known."""
    if any(map(_is_refusal, pieces)):
        return "filtered"
    found = [reason for reason in map(_finish, pieces) if reason]
    if not pieces or (not found and provider in ALWAYS_FINISH):
        raise cut_off()
    return next((reason for reason in found if reason != "stop"), "stop")


def _finish(piece: AIMessage) -> Finish | None:
    metadata = piece.response_metadata
    # A provider's package may put its own reason in LangChain's words, which covers reasons that we do not know.
    normalized = FINISHES.get(metadata.get("normalized_finish_reason", ""))
    if normalized:
        return normalized
    reason = next(filter(None, map(metadata.get, FINISH_FIELDS)), None)
    return None if reason is None or str(reason).lower() in NOT_YET else finish_of(reason)


def _is_refusal(message: AIMessage) -> bool:
    feedback = message.response_metadata.get("prompt_feedback") or {}
    in_blocks = any(block.get("type") == "refusal" for block in blocks_of(message))
    return bool(in_blocks or message.additional_kwargs.get("refusal") or feedback.get("block_reason"))


def failure(error: BaseException) -> CallFailed:
    causes: list[Any] = [error]
    while causes[-1].__cause__ and len(causes) < 5:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        status, body, headers = _answer(cause)
        if isinstance(status, int) and status >= 300:
            return refused(status, body or str(cause), {name.lower(): value for name, value in headers.items()})
        if isinstance(body, dict):
            return reported(body)
    if isinstance(error, ContextOverflowError):
        return refused(413, str(error))
    if isinstance(error, IncompleteStreamError):
        return cut_off()
    detail = f"{type(error).__name__}: {error}"
    # The HTTP clients share no base class, but they all have a `TransportError`.
    lost = any(base.__name__ in ("TransportError", "ClientError") for cause in causes for base in type(cause).__mro__)
    if lost or isinstance(error, ModelConnectionError | ModelTimeoutError | OSError):
        return CallFailed("cannot be reached", "retry", detail=detail, advice="Check the base URL and any proxy.")
    return CallFailed("failed", detail=detail, advice="Check this model's entry in config/openai_config.json.")


def _answer(error: Any) -> tuple[Any, Any, Any]:
    """The status, body and headers of the server's answer. A package with no SDK has them only on its response."""
    response: Any = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    body = getattr(error, "body", None) or getattr(error, "details", None)
    if not body:
        with suppress(AttributeError, RuntimeError, TypeError, ValueError):  # It may be absent, unread or not JSON.
            body = loads(response.content) if response.status_code >= 300 else None
    return status or getattr(response, "status_code", None), body, getattr(response, "headers", None) or {}
