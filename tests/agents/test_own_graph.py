"""Supervisors and pipelines skip some of LangGraph's work. A run must not be able to tell."""

import asyncio
import sys
from contextvars import ContextVar

import pytest
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.config import get_config

from teamwright.testing import call, delegate, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import begin, echo, serve, until

# LangSmith's tracer joins a graph in the same way when the environment turns it on.
TRACER = ContextVar("tracer", default=None)
register_configure_hook(TRACER, inheritable=True)


@pytest.fixture(params=[False, True], ids=["plain", "traced"])
def tracer(request):
    token = TRACER.set(RunCollectorCallbackHandler() if request.param else None)
    yield TRACER.get()
    TRACER.reset(token)


async def where() -> str:
    await asyncio.sleep(0)
    return get_config()["metadata"]["langgraph_node"]


WHERE = {"where": {"function_path": f"{__name__}.where"}}


def names_in(trace):
    return [trace.name, *(name for child in trace.child_runs for name in names_in(child))]


def test_each_tool_is_in_its_own_node_and_a_tracer_sees_them_all(tmp_path, tracer):
    nodes = [agent("boss", agents=["line"], tools=["where"]), agent("line", steps=[["a", "b"]])]
    nodes += [agent(name, tools=["where"]) for name in "ab"]
    script = {"boss": [delegate("line"), call("where"), echo], **{name: [call("where"), echo] for name in "ab"}}
    with serve(tmp_path, nodes, script, WHERE) as team:
        assert team.ask("boss", "hi")["output"] == "From a\na\n\nFrom b\nb | own tools"
    if tracer:
        [trace] = tracer.traced_runs
        assert names_in(trace) == ["boss", "boss", "line", "line", "step 1", "a", "b", "boss", "own tools", "boss"]


def test_a_team_sixty_levels_deep_pauses_and_answers(tmp_path):
    nodes = [agent(f"s{n}", agents=[f"s{n + 1}"], routes=[{"match": ".", "to": f"s{n + 1}"}]) for n in range(60)]
    with serve(tmp_path, [*nodes, agent("s60", tools=["pay"])], {"s60": [call("pay", amount=1), say("Paid.")]}) as team:
        assert team.decide(team.ask("s0", "hi"), "approve")["output"] == "Paid."
    assert RAN == [("pay", 1)]


def hanging(tmp_path, workers, **limits):
    nodes = [agent("boss", agents=["line"]), agent("line", steps=[[*workers]], limits=limits)]
    nodes += [agent(name, tools=["hang"]) for name in workers]
    return serve(tmp_path, nodes, {"boss": [delegate("line")], **{name: [call("hang")] for name in workers}})


@pytest.mark.parametrize("workers", ["a", "ab"])
def test_a_cancel_reaches_the_tools_of_a_nested_graph(tmp_path, tracer, workers):
    with hanging(tmp_path, workers) as team:
        run = begin(team, "boss")["run"]
        until(lambda: len(RAN) == len(workers))
        assert team.http.post(f"/api/runs/{run['id']}/cancel").json()["run"]["status"] == "cancelled"
        until(lambda: RAN.count(("hang", "stopped")) == len(workers))


@pytest.mark.parametrize("workers", ["a", "ab"])
def test_the_time_limit_of_a_nested_graph_stops_its_tools(tmp_path, workers):
    with hanging(tmp_path, workers, seconds=0.2) as team:
        team.model.verify = lambda: None  # On a slow machine, the time is up before each worker has begun.
        error = team.ask("boss", "hi")["error"]
        until(lambda: RAN.count(("hang", "stopped")) == RAN.count(("hang", None)))
    assert error["code"] == "limit_reached" and "'line'" in error["message"]


MARK = ContextVar("mark", default="unset")


async def mark() -> str:
    found = MARK.get()
    MARK.set("set")
    return found


def test_a_workers_context_variables_do_not_reach_the_next(tmp_path, tracer):
    nodes = [agent("line", steps=["a", "b"]), *(agent(name, tools=["mark"]) for name in "ab")]
    script = {name: [call("mark"), echo] for name in "ab"}
    with serve(tmp_path, nodes, script, {"mark": {"function_path": f"{__name__}.mark"}}) as team:
        assert team.ask("line", "hi")["output"] == "unset"


def test_another_release_of_langgraph_runs_the_graph_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("langgraph.version.__version__", "1.3.0")
    monkeypatch.setitem(sys.modules, "teamwright.agents.stepper", None)
    nodes = [agent("boss", agents=["a"]), agent("a", tools=["where"])]
    with serve(tmp_path, nodes, {"boss": [delegate("a"), echo], "a": [call("where"), echo]}, WHERE) as team:
        assert team.ask("boss", "hi")["output"] == "a"
