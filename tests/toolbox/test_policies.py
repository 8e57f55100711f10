"""Which tools are read-only, what they may reach, and how calls wait for an MCP server."""

# ruff: noqa: F811
import asyncio
import json
import sys

import pytest

from teamwright import ToolContext, ToolError
from teamwright.store.database import Database
from teamwright.store.engine import open_engine, resolve_url
from teamwright.store.notes import NoteStore
from teamwright.testing import ScriptedModel, TeamClient, call, say
from teamwright.toolbox.running import run_tool
from tests.support.builtin_tools import Caller, serve
from tests.support.configs import agent, assert_reported, load, problems
from tests.support.databases import database_url  # noqa: F401

BANK = """
import os, sys
if os.path.exists("down"):
    open("tried", "w").close()
    sys.exit(1)
from mcp.server import MCPServer
server = MCPServer("bank")
server.tool(name="pay")(lambda: "paid")
server.run()
"""
FUNCTION = {"function_path": "own.code.f"}
POST = {"url": "http://127.0.0.1/", "method": "POST"}


@pytest.mark.parametrize(
    ("entry", "read_only", "idempotent"),
    [
        (FUNCTION, False, False),
        (FUNCTION | {"idempotent": True}, False, True),
        (FUNCTION | {"read_only": True}, True, True),
        ({"builtin": "memory"}, True, True),
        ({"builtin": "memory", "idempotent": False}, False, False),
        ({"builtin": "memory", "read_only": False}, False, False),
        ({"builtin": "workspace"}, False, False),
        ({"builtin": "http", "options": POST, "idempotent": True, "approval": False}, False, True),
    ],
)
def test_read_only_implies_idempotent_and_not_the_reverse(tmp_path, entry, read_only, idempotent):
    tool = load(tmp_path, tools=[{"name": "t", **entry}], code="def f(): ...").toolbox.tools["t"]
    assert (tool.read_only, tool.idempotent) == (read_only, idempotent)


def test_a_read_only_tool_that_is_not_idempotent_is_refused(tmp_path):
    both = {"read_only": True, "idempotent": False}
    servers = {"s": {"command": "python", **both, "tools": {"x": both}}}
    found = problems(tmp_path, tools=[{"name": "t", **FUNCTION, **both}], servers=servers, code="def f(): ...")
    places = ("tools[0].idempotent", "s.idempotent", "x.idempotent")
    assert_reported(found, *(("", place, "read_only") for place in places))


def test_a_builtin_gets_the_time_that_its_options_give_it(tmp_path):
    slow = {"builtin": "http", "options": POST | {"timeout_seconds": 120}}
    tools = load(tmp_path, tools=[{"name": "x", **slow}, {"name": "y", **slow, "timeout_seconds": 5}]).toolbox.tools
    assert (tools["x"].timeout_seconds, tools["y"].timeout_seconds) == (130, 5)


def test_the_sql_tool_does_not_read_the_runtimes_own_database(tmp_path, database_url):
    open_engine(resolve_url(database_url, tmp_path)).dispose()
    with pytest.raises(ToolError, match="Teamwright's own tables"):
        Caller("sql", tmp_path, url=database_url)(query="SELECT * FROM tw_events")


def test_parallel_memory_calls_keep_to_the_limit(tmp_path):
    load(tmp_path, [agent("a", tools=["m"])], [{"name": "m", "builtin": "memory", "options": {"max_items": 3}}])
    model = ScriptedModel({"a": [[call("m", key=f"k{n}", text="x") for n in range(10)], call("m"), say("done")]})
    with TeamClient(model, root=tmp_path) as team:
        *written, recalled = team.tool_results(team.ask("a", "hi"))
    assert ([result["status"] for result in written].count("ok"), len(recalled["result"]["memories"])) == (3, 3)


def test_writers_with_their_own_connections_keep_to_the_limit(tmp_path, database_url):
    async def race():
        stores = [NoteStore(Database(resolve_url(database_url, tmp_path))) for _ in range(4)]
        try:
            for space in map(str, range(20)):
                puts = [store.put_within(space, str(n), n, 1) for n, store in enumerate(stores)]
                stored = await asyncio.gather(*puts)
                assert await stores[0].put_within(space, str(stored.index(True)), "new", 1)
                assert await stores[0].find(space) == ["new"]
        finally:
            for store in stores:
                await store.database.aclose()

    asyncio.run(race())


def using(toolbox, use):
    async def play():
        try:
            return await use()
        finally:
            await toolbox.aclose()

    return asyncio.run(play())


def test_a_tool_is_waited_for_while_its_server_is_down(tmp_path):
    servers = {"bank": {"command": sys.executable, "args": ["bank.py"], "tools": {"quick": {"timeout_seconds": 0.2}}}}
    nodes = [agent("a", tools=["bank.*"])]
    toolbox = load(tmp_path, nodes, servers=servers, files={"bank.py": BANK, "down": ""}).toolbox

    async def use():
        assert await toolbox.wait_for("a", "other__pay") is None
        with pytest.raises(ToolError, match=r"'bank' is down .* was not sent"):
            await toolbox.wait_for("a", "bank__quick")
        waiting = asyncio.create_task(toolbox.wait_for("a", "bank__pay"))
        (tmp_path / "tried").unlink()
        async with asyncio.timeout(60):
            while not (tmp_path / "tried").exists():
                await asyncio.sleep(0.01)
        (tmp_path / "down").unlink()
        assert (await waiting).name == "bank__pay"
        assert await toolbox.wait_for("a", "bank__gone") is None

    using(toolbox, use)


def mcp_replies(on_call):
    tools = [
        {"name": "pay", "inputSchema": {"type": "object"}},
        {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    ]
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "s", "version": "1"},
    }
    answers = {"initialize": {"result": hello}, "tools/list": {"result": {"tools": tools}}, "tools/call": on_call}

    def reply(request):
        message = json.loads(request.body or "{}")
        if "id" not in message:
            return 202 if message else 405, {}, ""
        answer = answers.get(message["method"], {"error": {"code": -32601, "message": "Unknown."}})
        if isinstance(answer, int):
            return answer, {}, ""
        return 200, {"Content-Type": "application/json"}, json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer})

    return reply


def failed(text):
    return {"result": {"isError": True, "content": [{"type": "text", "text": text}]}}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (504, ("unknown", True)),
        (500, ("unknown", True)),
        (429, ("error", False)),
        ({"error": {"code": -32602, "message": "Bad amount."}}, ("error", False)),
        ({"error": {"code": -32001, "message": "Too slow."}}, ("unknown", True)),
        (failed("Error executing tool pay"), ("error", True)),
        (failed("The bank timed out."), ("unknown", True)),
    ],
)
def test_an_mcp_failure_says_what_may_have_happened(tmp_path, answer, expected):
    with serve() as site:
        site.reply = mcp_replies(answer)
        toolbox = load(tmp_path, [agent("a", tools=["s.pay"])], servers={"s": {"url": site.url}}).toolbox

        async def use():
            [pay] = await toolbox.tools_for("a")
            return await run_tool(pay, {}, ToolContext("alice", None, "thread", "run", "call"))

        outcome = using(toolbox, use)
    assert (outcome.status, outcome.may_have_acted) == expected
    assert sum(b"tools/call" in request.body for request in site.requests) == 1


@pytest.mark.parametrize(
    ("settings", "read_only", "asking"),
    [
        ({}, ["s__look"], ["s__pay"]),
        ({"approval": True}, [], ["s__look", "s__pay"]),
        ({"approval": False, "idempotent": True}, ["s__look"], []),
        ({"read_only": False}, [], ["s__look", "s__pay"]),
        ({"tools": {"pay": {"read_only": True}}}, ["s__look", "s__pay"], []),
        ({"read_only": True, "tools": {"pay": {"idempotent": False}}}, ["s__look"], ["s__pay"]),
    ],
)
def test_an_mcp_tool_is_read_only_by_its_mark_or_by_config(tmp_path, settings, read_only, asking):
    with serve() as site:
        site.reply = mcp_replies(500)
        toolbox = load(tmp_path, [agent("a", tools=["s.*"])], servers={"s": {"url": site.url, **settings}}).toolbox
        tools = using(toolbox, lambda: toolbox.tools_for("a"))
    assert ([t.name for t in tools if t.read_only], [t.name for t in tools if t.approval]) == (read_only, asking)


@pytest.mark.parametrize(("own", "seconds"), [({}, None), ({"idempotent": True}, None), ({"cache_seconds": 5}, 5)])
def test_a_servers_cache_covers_only_its_reads(tmp_path, own, seconds):
    with serve() as site:
        site.reply = mcp_replies(500)
        server = {"url": site.url, "approval": False, "cache_seconds": 60, "tools": {"pay": own}}
        toolbox = load(tmp_path, [agent("a", tools=["s.*"])], servers={"s": server}).toolbox
        tools = using(toolbox, lambda: toolbox.tools_for("a"))
    assert {tool.name: tool.cache_seconds for tool in tools} == {"s__look": 60, "s__pay": seconds}
