"""What a failed call may have done, and that no tool harms the others."""

import asyncio
import http.client
import smtplib
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from dataclasses import replace

import aiohttp
import anyio
import httpx
import openai
import pymysql
import pytest
import requests
import uvloop
from psycopg import OperationalError
from sqlalchemy.exc import DBAPIError

from teamwright import OutcomeUnknown, ToolContext, ToolError
from teamwright.config.schema import Schema
from teamwright.toolbox import calling
from teamwright.toolbox.base import Tool
from teamwright.toolbox.function import as_tool
from teamwright.toolbox.running import Outcome, run_tool
from tests.support.builtin_tools import serve
from tests.support.configs import load

UNKNOWN, MAY_HAVE_ACTED, PLAIN = ("unknown", True), ("error", True), ("error", False)


def make(target, **settings):
    function = as_tool(target)
    return Tool("t", "", function.parameters, function.run, threads=function.threads, **settings)


def context():
    return ToolContext("alice", None, "thread", "run", "call")


def run(tool):
    return asyncio.run(run_tool(tool, {}, context()))


def verdict(tool):
    outcome = run(tool)
    return outcome.status, outcome.may_have_acted


def raising(error):
    def fail():
        raise error

    return fail


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.post(url):
        pass


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url)


def with_openai(url):
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        client.embeddings.create(model="m", input="x")


CLIENTS = {
    "httpx": lambda url: httpx.post(url, trust_env=False),
    "requests": with_requests,
    "urllib": lambda url: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b""),
    "aiohttp": with_aiohttp,
    "openai": with_openai,
}


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_lost_connection_leaves_doubt_and_a_refused_one_does_not(client):
    with serve() as site:
        site.reply = lambda request: None
        assert verdict(make(lambda: client(site.url))) == UNKNOWN
    assert verdict(make(lambda: client(site.url))) == MAY_HAVE_ACTED


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (httpx.ReadTimeout(""), UNKNOWN),
        (requests.ReadTimeout(), UNKNOWN),
        (urllib.error.URLError(TimeoutError()), UNKNOWN),
        (http.client.IncompleteRead(b""), UNKNOWN),
        (smtplib.SMTPServerDisconnected(), UNKNOWN),
        (subprocess.TimeoutExpired("pay", 1), UNKNOWN),
        (pymysql.OperationalError(2013, "Lost connection to MySQL server during query"), UNKNOWN),
        (DBAPIError("COMMIT", {}, OperationalError("server closed the connection unexpectedly")), UNKNOWN),
        (type("APIConnectionError", (Exception,), {})("Stripe could not be reached"), UNKNOWN),
        (httpx.HTTPStatusError("", request=None, response=httpx.Response(504)), UNKNOWN),
        (ExceptionGroup("", [ValueError(), ExceptionGroup("", [ConnectionResetError()])]), UNKNOWN),
        (OutcomeUnknown("maybe"), UNKNOWN),
        (pymysql.OperationalError(1054, "Unknown column 'timeout'"), MAY_HAVE_ACTED),
        (KeyError("id"), MAY_HAVE_ACTED),
        (SystemExit(1), MAY_HAVE_ACTED),
        (ToolError("The offer timed out last week."), PLAIN),
    ],
    ids=repr,
)
def test_failures_are_told_apart(error, expected):
    assert verdict(make(raising(error))) == expected
    assert not run(make(raising(error), idempotent=True)).may_have_acted


def test_a_timeout_beneath_a_tool_error_leaves_doubt():
    def pay():
        try:
            raise TimeoutError
        except TimeoutError:
            raise ToolError("The bank did not answer.") from None

    assert run(make(pay)) == Outcome("unknown", "The bank did not answer.", True)


def test_a_result_that_misses_its_schema_may_have_acted():
    assert verdict(make(lambda: 5, output=Schema({"type": "string"}))) == MAY_HAVE_ACTED
    assert run(make(lambda: 5, output=Schema({"type": "integer"}))) == Outcome("ok", 5)


@pytest.mark.parametrize(("status", "expected"), [(500, UNKNOWN), (503, UNKNOWN), (504, UNKNOWN), (422, PLAIN)])
def test_the_http_tool_is_in_doubt_after_a_server_error(tmp_path, status, expected):
    with serve() as site:
        site.reply = lambda request: (status, {}, "{}")
        entry = {"name": "t", "builtin": "http", "options": {"url": site.url, "method": "POST"}}
        tool = load(tmp_path, tools=[entry]).toolbox.tools["t"]
        assert verdict(tool) == expected
    assert verdict(tool) == PLAIN


def test_an_http_call_is_in_doubt_only_once_it_has_connected(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:

        def timed_out(scheme):
            options = {"url": f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", "method": "POST"}
            tool = load(tmp_path, tools=[{"name": "t", "builtin": "http", "options": options}]).toolbox.tools["t"]
            return verdict(replace(tool, timeout_seconds=1))

        # With TLS, the connection is not made until the server answers.
        assert [timed_out("https"), timed_out("http")] == [PLAIN, UNKNOWN]


def test_hung_calls_stop_only_their_own_tool_until_they_return(tmp_path, monkeypatch):
    monkeypatch.setattr(calling, "MAX_HUNG", 2)
    monkeypatch.setattr(calling, "MAX_RUNNING", 2)
    monkeypatch.setattr(calling, "ALL_RUNNING", anyio.CapacityLimiter(3))
    release, started = threading.Event(), []
    hang, other = make(lambda: started.append(1) or release.wait(60)), make(lambda: "paid")
    toolbox = load(tmp_path).toolbox
    toolbox.tools |= {"hang": hang, "other": other}

    async def play():
        running = [asyncio.create_task(run_tool(hang, {}, context())) for _ in range(2)]
        await until(lambda: len(started) == 2)
        queued = await run_tool(replace(hang, timeout_seconds=0.05), {}, context())
        assert (queued.status, queued.may_have_acted) == PLAIN and "did not start" in queued.value
        assert (await run_tool(other, {}, context())).value == "paid"
        for task in running:
            task.cancel()
        await asyncio.wait(running)
        refused = await run_tool(hang, {}, context())
        assert (refused.status, refused.may_have_acted) == PLAIN and "2 earlier calls hang" in refused.value
        assert (list(toolbox.refusing()), len(started)) == (["hang"], 2)
        assert (await run_tool(other, {}, context())).value == "paid"
        release.set()
        await until(lambda: not toolbox.refusing())
        assert await run_tool(hang, {}, context()) == Outcome("ok", True)

    try:
        asyncio.run(play())
    finally:
        release.set()


async def in_task_group(coroutine):
    async with asyncio.TaskGroup() as group:
        group.create_task(coroutine)


async def in_anyio_group(coroutine):
    async def work():
        await coroutine

    async with anyio.create_task_group() as group:
        group.start_soon(work)


STARTERS = {
    "await": lambda coroutine: coroutine,
    "create_task": asyncio.create_task,
    "gather": asyncio.gather,
    "wait_for": lambda coroutine: asyncio.wait_for(coroutine, 60),
    "TaskGroup": in_task_group,
    "anyio": in_anyio_group,
    "nested": lambda coroutine: asyncio.create_task(in_task_group(coroutine)),
}


@pytest.mark.parametrize("start", STARTERS.values(), ids=STARTERS)
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("runner", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_exiting_in_a_tools_task_is_only_its_error(runner, error, start):
    async def leave():
        await asyncio.sleep(0)
        raise error

    async def tool():
        await start(leave())

    try:
        outcome = runner(run_tool(make(tool), {}, context()))
    except (SystemExit, KeyboardInterrupt):
        pytest.fail("The event loop was stopped.")
    assert (outcome.status, outcome.may_have_acted) == MAY_HAVE_ACTED


def test_a_script_can_still_exit_from_its_own_task():
    async def leave():
        sys.exit(3)

    async def script():
        await run_tool(make(lambda: 1), {}, context())
        await asyncio.create_task(leave())

    with pytest.raises(SystemExit, match="3"):
        asyncio.run(script())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("a.json", {"total": 5}), "bytes or text as the data, not dict"),
        (("a.json", 5), "bytes or text as the data, not int"),
        ((None, b"x"), "text as the name, not NoneType"),
        (("a", b"x", "json"), "such as 'text/csv', not 'json'"),
        (("a", b"x", ("text/csv", None)), "such as 'text/csv', not ('text/csv', None)"),
    ],
)
def test_a_wrong_artifact_is_a_clear_error_after_which_the_tool_may_have_acted(arguments, said):
    def report(context: ToolContext):
        return context.save_artifact(*arguments)

    given = context()
    outcome = asyncio.run(run_tool(make(report), {}, given))
    assert (outcome.status, outcome.may_have_acted, given.artifacts) == ("error", True, []) and said in outcome.value


def test_an_artifact_is_stored_as_bytes_that_cannot_change():
    given, buffer = context(), bytearray(b"one")
    given.save_artifact("a", buffer, "text/plain; charset=utf-8")
    given.save_artifact("b.txt", "cut \ud83d")
    buffer.clear()
    assert [(a.media_type, a.data) for a in given.artifacts] == [
        ("text/plain", b"one"),
        ("text/plain", "cut �".encode()),
    ]
