"""The user's own middleware also sees files, their names and answers. That must not set off what else it does."""

import asyncio
import base64

from langchain.agents.middleware import AgentMiddleware, before_model, hook_config, wrap_model_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from teamwright.testing import call, delegate, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import echo, serve

FILES = [{"name": "a.txt", "data": base64.b64encode(b"Tea is 3.").decode()}]
READ = [call("read_file", name="a.txt"), echo]


@wrap_model_call
async def retrying(request, handler):
    try:
        return await handler(request)
    except Exception as error:
        RAN.append(("failure", error))
        return await handler(request)


def test_middleware_that_retries_sees_no_failure(tmp_path):
    with serve(tmp_path, [agent("a", middleware=[f"{__name__}.retrying"])], {"a": READ}) as team:
        assert "Tea is 3." in team.ask("a", "hi", files=FILES)["output"]
    assert RAN == []


@tool
def fetch() -> str:
    """Fetches."""
    RAN.append(("fetch", None))
    return "Fetched."


class FetchFirst(AgentMiddleware):
    tools = (fetch,)

    @hook_config(can_jump_to=["tools"])
    def before_model(self, state, runtime):
        if state["messages"][-1].type == "human":
            asked = AIMessage("", tool_calls=[{"id": "first", "name": "fetch", "args": {}}])
            return {"messages": [asked], "jump_to": "tools"}


def test_a_hook_runs_no_tool_outside_the_journal(tmp_path):
    with serve(tmp_path, [agent("a", middleware=[f"{__name__}.FetchFirst"])], {"a": READ}) as team:
        assert "Tea is 3." in team.ask("a", "hi", files=FILES)["output"]
    assert RAN == [("fetch", None)]


class FetchUntilFetched(FetchFirst):
    @hook_config(can_jump_to=["tools"])
    def before_model(self, state, runtime):
        if all(message.text != "Fetched." for message in state["messages"]):
            asked = {"id": str(len(state["messages"])), "name": "fetch", "args": {}}
            return {"messages": [AIMessage("", tool_calls=[asked])], "jump_to": "tools"}


def test_a_hook_that_insists_on_its_tool_blocks_the_text(tmp_path):
    with serve(tmp_path, [agent("a", middleware=[f"{__name__}.FetchUntilFetched"])], {"a": READ}) as team:
        assert "blocked text" in team.ask("a", "hi", files=FILES)["output"]


@before_model(can_jump_to=["tools"])
def may_jump(state, runtime):
    return None


def test_a_hook_may_jump_to_the_agents_own_tools(tmp_path):
    with serve(tmp_path, [agent("a", tools=["note"], middleware=[f"{__name__}.may_jump"])], {"a": [say("ok")]}) as team:
        assert team.ask("a", "hi")["output"] == "ok"


@before_model
async def noting(state, runtime):
    RAN.append(("hook", state["messages"][-1].text))
    await asyncio.sleep(0)


def test_parallel_workers_share_one_filtering_of_a_text(tmp_path):
    nodes = [agent("boss", agents=[*"abc"], middleware=[f"{__name__}.noting"]), *map(agent, "abc")]
    script = {"boss": [[*map(delegate, "abc")], say("ok")], **dict.fromkeys("abc", READ)}
    with serve(tmp_path, nodes, script) as team:
        assert team.ask("boss", "hi", files=FILES)["output"] == "ok"
    assert RAN.count(("hook", "a.txt")) == RAN.count(("hook", "Tea is 3.")) == 1
