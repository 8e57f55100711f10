"""A run's events as OpenTelemetry spans, by the GenAI conventions. They hold no messages, arguments or results."""

import os
import time
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from teamwright import __version__
from teamwright.config.models import ModelSpec
from teamwright.events import Checkpoint, Done, Event, Message, Route, Status, ToolResult
from teamwright.observe.work import Work
from teamwright.store.records import RunRecord

# The conventions' names, where they differ from LangChain's.
PROVIDER_NAMES = {
    "anthropic_bedrock": "aws.bedrock",
    "azure_ai": "azure.ai.inference",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "bedrock_mantle_anthropic": "aws.bedrock",
    "bedrock_mantle_openai": "aws.bedrock",
    "google_anthropic_vertex": "gcp.vertex_ai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}


class Spans:
    """One tree of spans for each time that this process works on a run."""

    def __init__(self, dispatcher: Work) -> None:
        self._dispatcher = dispatcher
        self._tracer = trace.get_tracer("teamwright", __version__)
        self._open: dict[str, dict[str, Span]] = {}
        """By run and scope: the agents at work."""

    def __call__(self, run: RunRecord, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, Status) and event.reason in ("started", "resumed") and event.status == "running":
                self._begin(run, event)
            elif run.id in self._open:
                self._add(run, event)

    def summary(self, run: RunRecord, call: Message) -> None:
        """The run's spans have ended, so this one stands beside them, under the request's."""
        began, details = call.at - call.seconds, {"agent.name": call.agent, **_reply_details(call)}
        span = self._start(run, "chat", call.model or "", began, trace.get_current_span(), details, SpanKind.CLIENT)
        span.set_attribute("teamwright.summary", True)
        _finish(span, call.at, None)

    def flush(self) -> None:
        if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
            flush()

    def _begin(self, run: RunRecord, event: Status) -> None:
        # Under the current span, which is the request's if a request began this.
        self._open[run.id] = spans = {run.id: self._agent_span(run, run.agent, event.at, trace.get_current_span())}
        # A run that is taken from this process ends with no event here.
        self._dispatcher.tasks[run.id].add_done_callback(lambda _: self._end(run.id, spans, time.time()))

    def _add(self, run: RunRecord, event: Event) -> None:
        spans = self._open[run.id]
        match event:
            case Route():
                spans[event.call_id] = self._agent_span(
                    run, event.to, event.at, self._scope_span(run, event.scope, event.at)
                )
            case Message(via="model" | "middleware" | "graph"):
                self._call(run, event, "chat", event.model or "", _reply_details(event), SpanKind.CLIENT)
            case ToolResult() if event.seconds is not None:
                details = {"tool.name": event.tool, "tool.call.id": event.call_id, "tool.type": "function"}
                self._call(run, event, "execute_tool", event.tool, details, SpanKind.INTERNAL)
            case Checkpoint() if event.scope != run.id:
                span = self._scope_span(run, event.scope, event.at)
                _finish(span, event.at, None if event.status == "completed" else event.status)
                del spans[event.scope]
            case Done():
                spans[run.id].set_attribute("teamwright.run.status", event.result["run"]["status"])
                self._end(run.id, spans, event.at, event.result.get("error", {}).get("code"))

    def _scope_span(self, run: RunRecord, scope: str, at: float) -> Span:
        """A scope that began before a pause or a crash gets a new span, under its supervisor's."""
        spans, attempt = self._open[run.id], self._dispatcher.attempts.get(run.id)
        if scope not in spans:
            known = attempt.run.play.writer.state.scopes.get(scope) if attempt else None
            parent = self._scope_span(run, known.parent.id, at) if known and known.parent else spans[run.id]
            spans[scope] = self._agent_span(run, known.agent if known else run.agent, at, parent)
        return spans[scope]

    def _agent_span(self, run: RunRecord, agent: str, at: float, parent: Span) -> Span:
        return self._start(run, "invoke_agent", agent, at, parent, {"agent.name": agent}, SpanKind.INTERNAL)

    def _call(
        self, run: RunRecord, event: Message | ToolResult, operation: str, name: str, details: Any, kind: SpanKind
    ) -> None:
        began = event.at - (event.seconds or 0)
        parent = self._scope_span(run, event.scope, began)
        span = self._start(run, operation, name, began, parent, {"agent.name": event.agent, **details}, kind)
        _finish(span, event.at, event.status if isinstance(event, ToolResult) and event.status != "ok" else None)

    def _start(
        self, run: RunRecord, operation: str, name: str, at: float, parent: Span, details: Any, kind: SpanKind
    ) -> Span:
        spec = self._dispatcher.team.blueprint.config.models.get(details["agent.name"])
        shared = {"operation.name": operation, "conversation.id": run.thread_id}
        shared |= {"provider.name": _provider_name(spec, details.get("request.model"))} if spec else {}
        attributes = {f"gen_ai.{key}": value for key, value in (shared | details).items() if value is not None}
        attributes["teamwright.run.id"] = run.id
        context = trace.set_span_in_context(parent)
        return self._tracer.start_span(f"{operation} {name}", context, kind, attributes, start_time=int(at * 1e9))

    def _end(self, run_id: str, spans: dict[str, Span], at: float, error: str | None = None) -> None:
        while spans:
            _finish(spans.popitem()[1], at, error)
        if self._open.get(run_id) is spans:
            del self._open[run_id]


def _provider_name(entry: ModelSpec, model: str | None) -> str:
    """Names the provider of the model that answered, which may be a fallback."""
    spec = next((link for link in (entry, *entry.fallbacks) if link.model == model), entry)
    if spec.provider == "google_genai" and _uses_vertex(spec):
        return "gcp.vertex_ai"
    return PROVIDER_NAMES.get(spec.provider, spec.provider)


def _uses_vertex(spec: ModelSpec) -> bool:
    """Decides as langchain-google-genai does, which serves both of Google's APIs."""
    if spec.options.get("vertexai") is not None:
        return bool(spec.options["vertexai"])
    switch = os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower()
    if switch in ("true", "1", "yes", "false", "0", "no"):
        return switch in ("true", "1", "yes")
    return bool(spec.options.get("credentials") or spec.options.get("project"))


def _reply_details(reply: Message) -> dict[str, Any]:
    return {
        "request.model": reply.model,
        "response.finish_reasons": [reply.finish],
        "usage.input_tokens": reply.usage.input_tokens,
        "usage.output_tokens": reply.usage.output_tokens,
    }


def _finish(span: Span, at: float, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end(int(at * 1e9))
