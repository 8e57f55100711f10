"""Retries, fallbacks, connections, moderation, health, prices and checks."""

import asyncio
import socket
import subprocess
import sys
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price
from yarl import URL

import teamwright
from teamwright.config.models import ModelSpec
from teamwright.errors import ModelError
from teamwright.models import transport
from teamwright.models.base import ChatMessage
from teamwright.models.checks import model_problems
from teamwright.models.factory import Models
from teamwright.models.failures import retry_after
from teamwright.models.prices import metered
from teamwright.settings import Settings
from tests.support.wire import server
from tests.support.wire.openai_api import chat, chunk
from tests.support.wire.server import HANG_UP, KEY, Ear, Raw, document, error, events, question

anyio_backend, ear, wire = server.anyio_backend, server.ear, server.wire
pytestmark = pytest.mark.anyio
OK = document({"choices": [{"message": {"content": "ok"}}]})
TOO_LONG = error(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")


def settings(**env):
    return Settings(root=Path(), env=env)


@pytest.fixture
def closed_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/v1"


@pytest.mark.parametrize(
    ("reply", "requests", "words"),
    [
        (error(400, "bad field"), 1, "bad field"),
        (error(401, "Incorrect key: sk-a-***ests"), 1, "HTTP 401. Check the API key"),
        (error(404), 1, "Check the model name"),
        (error(429, "quota", "insufficient_quota"), 1, "Add credit"),
        (error(429, retry_after="3600"), 1, "asked for a wait of 3600 s"),
        (error(429, "Too many tokens per minute"), 3, "Try again later"),
        (error(503, f"bad key {KEY}"), 3, "bad key [redacted]"),
        (error(307, location="/elsewhere"), 1, "Redirects are not followed"),
        (error(429, "Please try again in 2m0.5s."), 1, "asked for a wait of 120 s"),
        (error(500, x_should_retry="false"), 1, "HTTP 500"),
        (error(400, x_should_retry="true"), 3, "HTTP 400"),
        (error(400, "Failed to call a function.", "tool_use_failed"), 3, "Failed to call"),
        (error(400, "API key not valid. Please pass a valid API key."), 1, "Check the API key"),
        (TOO_LONG, 1, "Send a shorter message"),
    ],
)
async def test_what_is_retried_and_what_the_error_says(wire, reply, requests, words):
    wire.script(reply)
    with pytest.raises(ModelError) as caught:
        await wire.ask()
    assert words in caught.value.message and "sk-a" not in caught.value.message
    assert len(wire.requests) == requests


async def test_a_retry_waits_as_long_as_it_was_asked_to(wire):
    wire.script(error(429, retry_after_ms="200"), OK)
    start = time.monotonic()
    assert (await wire.ask()).text == "ok" and time.monotonic() - start >= 0.19


def limited(message):
    return {"error": {"code": "rate_limit_exceeded", "message": f"Rate limit reached on tokens per min. {message}"}}


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41s"}


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (error(429, retry_after="120"), 120),
        (events([limited("Please try again in 11.054s. Visit the docs.")]), 11.054),
        (events([limited("Please try again in 750ms.")]), 0.75),
        (document(limited("Please try again in 1m30s."), 429), 90),
        (document(limited("Please retry after 6 seconds."), 429), 6),
        (document([{"error": {"code": 429, "message": "Quota.", "details": [RETRY_INFO]}}], 429), 41),
    ],
)
async def test_the_wait_that_a_server_asks_for_is_announced(wire, ear, reply, seconds):
    async def stop(cause, wait):
        raise InterruptedError(wait)

    wire.script(reply)
    with pytest.raises(InterruptedError) as caught:
        await wire.ask(question(on_retry=stop), ear)
    assert seconds <= caught.value.args[0] <= seconds * 1.1


@pytest.mark.parametrize(
    ("env", "fields", "source"),
    [
        ({"OPENAI_API_KEY": KEY}, {}, "OPENAI_API_KEY in .env."),
        ({"OPENAI_API_KEY": "another"}, {}, "api_key in config/openai_config.json."),
        ({"AZURE_OPENAI_API_KEY": KEY}, {"provider": "azure_openai", "api_key": None}, "AZURE_OPENAI_API_KEY in .env."),
    ],
)
async def test_an_error_names_the_agent_and_where_its_key_comes_from(wire, env, fields, source):
    wire.script(error(401))
    wire.models = Models(settings(**env))
    with pytest.raises(ModelError) as caught:
        await wire.ask(question(agent="writer"), **fields)
    assert (
        caught.value.message == f"'writer' got no reply. The model 'm' answered HTTP 401. Check the API key: {source}"
    )


def test_forms_of_retry_after():
    assert retry_after({"retry-after": "1.5"}) == 1.5
    assert retry_after({"retry-after": formatdate(time.time() + 1000, usegmt=True)}) == pytest.approx(1000, abs=100)
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert [retry_after({"retry-after": odd}) for odd in ("soon", "-1", "nan", "")] == [None] * 4


async def test_a_listener_starts_again_only_if_it_heard_something(wire):
    wire.script(error(500), events([chunk({"content": "half"})]), error(500), chat("whole"))
    reply = await wire.ask(None, ear := Ear(), fallbacks=[wire.spec(model="spare")])
    assert (reply.model, "".join(ear.texts), ear.restarts) == ("spare", "whole", 1)


async def test_a_timeout_names_its_setting(wire, ear):
    wire.script(Raw([b": thinking\n\n"], then="hang"))
    with pytest.raises(ModelError, match=r"timed out after 0\.05 s.*timeout_seconds"):
        await wire.ask(None, ear, timeout_seconds=0.05, max_retries=0)


async def test_the_error_names_each_model_that_failed(wire, closed_url):
    wire.script(error(400, "nope"))
    with pytest.raises(ModelError, match=r"'m' cannot be reached at 127\.0\.0\.1:\d+.*'spare' answered HTTP 400: nope"):
        await wire.ask(base_url=closed_url, fallbacks=[wire.spec(model="spare")])


async def test_overflow_drops_the_oldest_whole_turns_once(wire):
    history = [ChatMessage(role, f"{turn}" * 100) for turn in range(5) for role in ("user", "assistant")]
    wire.script(TOO_LONG)
    with pytest.raises(ModelError, match="maximum context length"):
        await wire.ask(question(history=history))
    assert [[m["content"][0] for m in r.body["messages"][1:-1]] for r in wire.requests[1:]] == [list("3344")]


async def test_overflow_cuts_the_largest_results(wire):
    wire.script(error(400, "prompt is too long: 40,000 tokens > 4000 maximum"), OK)
    await wire.ask(question(ChatMessage("tool", "x" * 100_000), ChatMessage("tool", "small")))
    large, small = (message["content"] for message in wire.requests[1].body["messages"][2:])
    assert small == "small" and 1000 < len(large) < 10_000 and "Cut to fit" in large


async def test_an_endless_reply_is_refused(wire, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 500)
    wire.script(events([chunk({"content": "a"})] * 50, then="hang"))
    with pytest.raises(ModelError, match="more than 500 bytes"):
        await wire.ask(None, Ear())


async def test_calls_do_not_queue_for_a_connection(wire):
    everyone = asyncio.Barrier(110)

    async def together(request):
        await everyone.wait()
        return OK

    wire.script(together)
    replies = await asyncio.gather(*(wire.ask(timeout_seconds=30, max_retries=0) for _ in range(110)))
    assert {reply.text for reply in replies} == {"ok"}


async def test_a_connection_is_used_again_and_a_query_is_kept(wire, ear):
    wire.script(chat("ok"))
    for _ in range(2):
        await wire.ask(None, ear, base_url=f"{wire.url}/v1/?api-version=1")
    assert {request.path for request in wire.requests} == {"/v1/chat/completions?api-version=1"}
    assert wire.requests[0].port == wire.requests[1].port


async def test_a_kept_connection_that_was_closed_costs_no_retry(wire):
    wire.script(OK, HANG_UP, OK, HANG_UP)
    assert [(await wire.ask(max_retries=0)).text for _ in range(2)] == ["ok", "ok"]
    with pytest.raises(ModelError):
        await wire.ask(max_retries=0)
    assert len(wire.requests) == 4


async def test_a_proxy_carries_the_request(wire):
    wire.script(OK)
    wire.models = Models(settings(HTTP_PROXY=wire.url))
    await wire.ask(base_url="http://model.invalid/v1")
    assert wire.requests[0].path == "http://model.invalid/v1/chat/completions"


def test_which_hosts_go_round_the_proxy():
    pool = transport.Transport(
        {"https_proxy": "proxy.invalid:3128", "NO_PROXY": "a.invalid, .corp.invalid,*.lab.invalid"}
    )
    for host in ("localhost", "127.0.0.2", "[::1]", "a.invalid", "x.corp.invalid", "x.lab.invalid"):
        assert pool.proxy_for(URL(f"https://{host}/v1")) is None
    assert pool.proxy_for(URL("https://b.invalid/v1")) == URL("http://proxy.invalid:3128")


async def test_moderation(wire):
    def verdict(flagged):
        return document({"results": [{"flagged": flagged, "categories": {"hate": flagged, "violence": False}}]})

    wire.script(error(500), verdict(False), verdict(True))
    assert await wire.models.moderate("kind", wire.spec()) is None
    assert await wire.models.moderate("unkind", wire.spec()) == "Flagged by moderation: hate."
    assert (wire.requests[-1].path, wire.requests[-1].body["input"]) == ("/v1/moderations", "unkind")


@pytest.mark.parametrize("reply", [error(404), document({"results": []}), document({"results": [{}]}), Raw([b"ok"])])
async def test_moderation_fails_closed(wire, reply):
    wire.script(reply)
    with pytest.raises(ModelError):
        await wire.models.moderate("text", wire.spec())


async def test_health_asks_each_server_once(wire, closed_url):
    wire.script(lambda request: error(401) if "anthropic-version" in request.headers else document({"data": []}))
    specs = [wire.spec(fallbacks=[wire.spec(model="down", base_url=closed_url)]), wire.spec(model="n")]
    specs += [wire.spec(model="claude", provider="anthropic", base_url=wire.url), ModelSpec(model="offline")]
    report = await wire.models.health(specs)
    assert "cannot be reached" in report.pop("down") and "HTTP 401" in report.pop("claude")
    assert report == {"m": None, "n": None, "offline": None} and len(wire.requests) == 2


@pytest.mark.parametrize("read", [5000, 500_000])
@pytest.mark.parametrize(
    ("provider", "model"),
    [("openai", "gpt-6-luna"), ("anthropic", "claude-sonnet-4-5"), ("google_genai", "gemini-2.5-pro")],
)
def test_costs_agree_with_genai_prices(provider, model, read):
    usage = Usage(input_tokens=read, output_tokens=700, cache_read_tokens=2000, cache_write_tokens=300)
    cost = metered(ModelSpec(provider=provider, model=model), read, 700, cached=2000, stored=300).cost_usd
    assert cost == pytest.approx(float(calc_price(usage, model).total_price))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"api_key": None}, "OPENAI_MODEL=offline"),
        ({"api_key": "sk-a\nb"}, "line break"),
        ({"provider": "antropic"}, "Did you mean 'anthropic'?"),
        ({"provider": "upstage"}, "pip install langchain-upstage"),
        ({"provider": "anthropic", "api_key": None}, "ANTHROPIC_API_KEY"),
        ({"provider": "azure_openai"}, "AZURE_OPENAI_ENDPOINT"),
        ({"api": "chat", "tools": [{"type": "web_search"}]}, "Responses API"),
        ({"stop": "X"}, "no stop sequences"),
        ({"fallbacks": [ModelSpec(model="spare")]}, "fallback 'spare': there is no API key"),
    ],
)
def test_problems_name_their_remedy(fields, words):
    (problem,) = model_problems(ModelSpec(**{"api_key": KEY, **fields}), settings())
    assert words in problem


def test_models_that_need_no_key_in_config():
    specs = [ModelSpec(model="offline"), ModelSpec(base_url="http://localhost/v1"), ModelSpec(provider="google_genai")]
    assert [model_problems(spec, settings(GEMINI_API_KEY="k")) for spec in specs] == [[], [], []]


def test_no_sdk_is_imported_at_start_up():
    code = "import sys, teamwright.models.checks; a = set(sys.modules); import teamwright.models.factory"
    code += "; print({'aiohttp'} & a, {'openai', 'langchain_core', 'genai_prices'} & set(sys.modules))"
    root = Path(teamwright.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).split() == ["set()", "set()"]
