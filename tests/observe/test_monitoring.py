"""Metrics and traces."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes.gen_ai_attributes import GenAiProviderNameValues as Names
from prometheus_client.parser import text_string_to_metric_families

from teamwright.testing import ScriptedModel, TeamClient, say
from tests.support.configs import write
from tests.support.replicas import Obedient, Replica, begin, decide, make_project, reach, until


def scrape(http):
    """Adds up the samples of a name that have the given labels."""
    found = [
        sample for family in text_string_to_metric_families(http.get("/metrics").text) for sample in family.samples
    ]
    return lambda name, **labels: sum(
        sample.value
        for sample in found
        if sample.name == f"teamwright_{name}" and labels.items() <= sample.labels.items()
    )


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else "sqlite:///shared.sqlite"
    return lambda: TeamClient(Obedient(), root=make_project(tmp_path), env={"DATABASE_URL": url})


def test_any_process_reports_each_event_of_all_once(server):
    with server() as other:
        with server() as one:
            one.ask("clerk", "note boom")
            other.decide(one.ask("boss", "note pay"), "approve")
            one.ask("clerk", "pay")
            cancelled = other.ask("clerk", "pay")
            one.http.post(f"/api/runs/{cancelled['run']['id']}/cancel")
            one.ask("clerk", "invented1 invented2")
            usage = [reply["run"]["usage"] for reply in one.http.get("/api/runs").json()["runs"]]
        with server() as restarted:
            restarted.ask("clerk", "note " * 30)
        total = scrape(other.http)
    assert [total("runs_total", status=status) for status in ("completed", "cancelled", "failed")] == [3, 1, 1]
    assert total("runs_total", agent="boss") == total("runs_total", error="limit_reached") == 1
    assert total("model_calls_total") == sum(run["model_calls"] for run in usage) + 25
    assert total("tokens_total", direction="input") == sum(run["input_tokens"] for run in usage) + 250
    assert total("tool_calls_total", tool="boom", status="error") == total("tool_calls_total", tool="pay") == 1
    assert (total("tool_calls_total", tool="(other)"), total("tool_calls_total", tool="invented1")) == (2, 0)
    assert total("decisions_total", decision="approve") == 1
    assert [total(name) for name in ("approvals_waiting", "runs_paused", "queue_depth", "runs_running")] == [1, 1, 0, 0]
    assert total("run_duration_seconds_count") == total("run_duration_seconds_bucket", le="+Inf") == 7


@pytest.fixture
def collector():
    class Collecting(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collecting) as server:
        server.bodies = {"/v1/traces": []}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_spans_nest_across_a_pause_hold_no_content_and_are_sent_before_exit(tmp_path, collector):
    with Replica(
        make_project(tmp_path), OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{collector.server_port}"
    ) as one:
        until(one.is_up)
        decide(one.http, path := begin(one.http, "note pay boom\nprivate question", "boss"))
        reach(one.http, path, "completed")
        one.process.terminate()
        one.process.wait(60)
    bodies = collector.bodies["/v1/traces"]
    assert not any(b"private" in body for body in bodies)
    resources = [resource for body in bodies for resource in ExportTraceServiceRequest.FromString(body).resource_spans]
    spans = {span.span_id: span for resource in resources for scope in resource.scope_spans for span in scope.spans}

    def lineage(span):
        parent = spans.get(span.parent_span_id)
        return f"{lineage(parent)} > {span.name}" if parent else span.name

    traced = {
        lineage(span).partition("invoke_agent boss")[2]: span for span in spans.values() if "boss" in lineage(span)
    }
    below = ["chat scripted", "execute_tool note", "execute_tool pay", "execute_tool boom"]
    clerk = " > invoke_agent clerk"
    assert set(traced) == {"", " > chat scripted", clerk, *(f"{clerk} > {name}" for name in below)}
    assert lineage(traced[f"{clerk} > execute_tool note"]).startswith("POST /api/runs")
    chat, boom = (
        {item.key: item.value.string_value or item.value.int_value for item in traced[name].attributes}
        for name in (" > chat scripted", f"{clerk} > execute_tool boom")
    )
    assert (chat["gen_ai.operation.name"], chat["gen_ai.usage.input_tokens"]) == ("chat", 10)
    assert (boom["gen_ai.tool.name"], boom["error.type"]) == ("boom", "error")
    assert all(span.start_time_unix_nano <= span.end_time_unix_nano for span in spans.values())


@pytest.fixture
def exporter(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_the_model_call_for_a_summary_is_in_the_trace_of_the_run_before_it(tmp_path, exporter):
    write(tmp_path, models={"a": {"history_tokens": 500}})
    with TeamClient(ScriptedModel({"a": [say("word " * 100)] * 4}), root=tmp_path) as team:
        for _ in range(4):
            team.ask("a", "Go on.", thread_id="t")
        until(lambda: any("teamwright.summary" in span.attributes for span in exporter.get_finished_spans()))
    spans = exporter.get_finished_spans()
    (summary,) = (span for span in spans if "teamwright.summary" in span.attributes)
    run_id = summary.attributes["teamwright.run.id"]
    of_run = [span for span in spans if span.attributes.get("teamwright.run.id") == run_id]
    assert len(of_run) == 3 and len({span.context.trace_id for span in of_run}) == 1
    assert summary.name == "chat scripted" and "gen_ai.usage.input_tokens" in summary.attributes


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ({"provider": "openai"}, Names.OPENAI),
        ({"provider": "azure_openai"}, Names.AZURE_AI_OPENAI),
        ({"provider": "azure_ai"}, Names.AZURE_AI_INFERENCE),
        ({"provider": "bedrock_converse"}, Names.AWS_BEDROCK),
        ({"provider": "google_genai"}, Names.GCP_GEMINI),
        ({"provider": "google_genai", "options": {"project": "p"}}, Names.GCP_VERTEX_AI),
        ({"provider": "ibm"}, Names.IBM_WATSONX_AI),
        ({"provider": "mistralai"}, Names.MISTRAL_AI),
        ({"model": "first", "fallbacks": [{"provider": "xai", "model": "scripted"}]}, Names.X_AI),
    ],
)
def test_a_model_call_names_its_provider_as_the_conventions_do(tmp_path, exporter, entry, name):
    write(tmp_path, models={"a": {"model": "scripted", **entry}})
    with TeamClient(Obedient(), root=tmp_path, env={"OPENAI_MODEL": ""}) as team:
        team.ask("a", "\nHello")
    named = {span.name: span.attributes.get("gen_ai.provider.name") for span in exporter.get_finished_spans()}
    assert named["chat scripted"] == name.value


def test_tracing_is_not_loaded_until_a_provider_is_set(tmp_path):
    script = """
import sys
async def main():
    async with runtime:
        await runtime.ask("clerk", "note")
        assert not {"teamwright.observe.spans", "prometheus_client"} & set(sys.modules)
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        await runtime.ask("clerk", "note")
asyncio.run(main())
"""
    with Replica(make_project(tmp_path), script) as process:
        assert process.process.wait(60) == 0
    assert process.log.read_text().count('"name": "execute_tool note"') == 1
