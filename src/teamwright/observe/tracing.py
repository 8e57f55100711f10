"""Turns OpenTelemetry on when an endpoint or a tracer provider is set. Until then none of it is imported."""

import asyncio
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from teamwright.errors import ConfigError, Problem
from teamwright.events import Event, Message
from teamwright.observe.work import Work
from teamwright.settings import Settings
from teamwright.store.records import RunRecord

if TYPE_CHECKING:
    from teamwright.observe.spans import Spans

INSTALL = "pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
FLUSH_SECONDS = 3


class Tracing:
    """An observer of the hub. The user's own provider wins, also if it is set after the start."""

    def __init__(self, dispatcher: Work, settings: Settings) -> None:
        self._dispatcher = dispatcher
        self._spans: Spans | None = None
        if (endpoint := _endpoint(settings)) and not _has_provider():
            _export_to(endpoint, settings)

    def __call__(self, run: RunRecord, events: Sequence[Event]) -> None:
        if not self._spans and events[0].type == "status" and _has_provider():
            from teamwright.observe.spans import Spans

            self._spans = Spans(self._dispatcher)
        if self._spans:
            self._spans(run, events)

    def summary(self, run: RunRecord, call: Message) -> None:
        if self._spans:
            self._spans.summary(run, call)

    async def aclose(self) -> None:
        """A server that a signal has stopped runs no exit handlers, which would send the last spans."""
        if self._spans:
            await asyncio.wait([asyncio.ensure_future(asyncio.to_thread(self._spans.flush))], timeout=FLUSH_SECONDS)


def _has_provider() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def _endpoint(settings: Settings) -> str | None:
    base = settings.otel_exporter_otlp_endpoint
    return settings.env.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base.rstrip('/')}/v1/traces")


def _export_to(endpoint: str, settings: Settings) -> None:
    if settings.env.get("OTEL_EXPORTER_OTLP_PROTOCOL", "") not in ("", "http/protobuf"):
        message = "must be http/protobuf. For another protocol, set a tracer provider in your own code."
        raise ConfigError([Problem("environment", "OTEL_EXPORTER_OTLP_PROTOCOL", message)])
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise ConfigError([Problem("environment", "OTEL_EXPORTER_OTLP_ENDPOINT", f"needs: {INSTALL}")]) from None
    name = settings.env.get("OTEL_SERVICE_NAME") or settings.root.name
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    trace.set_tracer_provider(provider)
