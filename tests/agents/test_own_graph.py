"""Supervisors and pipelines skip some of LangGraph's work. A run must not be able to tell."""

import asyncio
import random
import sys
from contextvars import ContextVar
from dataclasses import replace

import pytest
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.config import get_config
from langgraph.func import task
from langgraph.types import RetryPolicy

from teamwright.agents.branches import settled
from teamwright.testing import answer, call, delegate, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import begin, echo, results, serve, shape, until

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


@task(retry_policy=RetryPolicy(initial_interval=0, jitter=False))
def flaky(tries: list[int]) -> str:
    tries.append(1)
    if len(tries) == 1:
        raise ConnectionError
    return f"try {len(tries)}"


async def awaits_task() -> str:
    return await flaky([])


def blocks_on_task() -> str:
    return flaky([]).result()


@pytest.mark.parametrize("tool", ["awaits_task", "blocks_on_task"])
def test_a_workers_tool_may_call_a_langgraph_task(tmp_path, tracer, tool):
    nodes, tools = (
        [agent("line", steps=["a"]), agent("a", tools=[tool])],
        {tool: {"function_path": f"{__name__}.{tool}"}},
    )
    with serve(tmp_path, nodes, {"a": [call(tool), echo]}, tools) as team:
        assert team.ask("line", "hi")["output"] == "try 2"


async def awaits_what_was_cancelled(prompt):
    raise asyncio.CancelledError


@pytest.mark.parametrize(("asked", "workers"), [("line", "ab"), ("line", "a"), ("a", "a")])
def test_a_cancellation_that_nobody_asked_for_fails_the_run(tmp_path, tracer, asked, workers):
    nodes = [agent("line", steps=[[*workers]]), *map(agent, workers)]
    with serve(tmp_path, nodes, {"a": [awaits_what_was_cancelled], "b": [say("Half.")]}) as team:
        team.model.verify = lambda: None  # The failure may come before 'b' has begun.
        assert "'a' failed with CancelledError" in team.ask(asked, "hi")["error"]["message"]


def test_such_a_cancellation_is_the_error_of_its_branch():
    assert isinstance(asyncio.run(settled(awaits_what_was_cancelled(None))), RuntimeError)


class Chance:
    """A model whose reply, and how many turns of the loop it takes, follow from its prompt."""

    async def reply(self, prompt, listener=None):
        chance = random.Random(str([prompt.agent, *(message.text for message in prompt.messages[1:])]))
        for _ in range(chance.randrange(20)):
            await asyncio.sleep(0)
        names = [tool.name for tool in prompt.tools]
        if prompt.agent == "list":
            calls = [answer(items=[f"item {n}" for n in range(chance.choice([0, 1, 12]))])]
        elif prompt.agent == "judge":
            calls = [answer(accepted=chance.random() < 0.5, feedback="Again.")]
        elif names and len(results(prompt)) < chance.randint(1, 3):
            chosen = chance.choices([*names, *names, "nobody"], k=chance.randint(1, 3))
            calls = [call(n, amount=chance.randrange(10**6)) if n == "pay" else delegate(n, n) for n in chosen]
        else:
            return echo(prompt) if results(prompt) else say(f"Number {chance.randrange(100)}.")
        return replace(say(""), calls=calls)


def random_team(chance):
    nodes = [agent("list"), agent("judge"), agent("plain"), agent("payer", tools=["pay"])]
    below = ["plain", "payer"]
    for name in ("low", "high"):
        some, review = chance.sample(below, 2), {"review": {"by": "judge"}} if chance.random() < 0.4 else {}
        each = ["list", {"each": "items", "agent": "plain"}]
        kinds = [
            {"agents": some},
            {"agents": some, "tools": ["pay"]},
            {"steps": [some, *each]},
            {"steps": [*each, some]},
        ]
        nodes.append(agent(name, limits={"model_calls": 1000}, **chance.choice(kinds), **review))
        below = [name, chance.choice(below)]
    return nodes


def journal_of(team):
    """Without ids, times and the order between parallel branches. The order of their results is in the answers."""
    reply = team.ask("high", "hi")
    while reply["run"]["approvals"]:
        reply = team.decide(reply, "approve")
    assert reply["run"]["status"] == "completed", reply
    kept = ("type", "agent", "step", "text", "to", "task", "tool", "arguments", "result", "agents", "accepted")
    events = [event for event in team.events(reply) if event["type"] not in ("status", "done", "checkpoint")]
    return reply["output"], sorted(str([event.get(name) for name in kept]) for event in events)


@pytest.mark.parametrize("seed", range(5))
def test_a_random_team_does_the_same_stepped_or_not(tmp_path, monkeypatch, seed):
    with serve(tmp_path, random_team(random.Random(seed)), Chance(), {"list": shape(items=["string"])}) as team:
        stepped = journal_of(team)
        monkeypatch.setattr("teamwright.agents.own_graph.STEPPED_RELEASE", None)
        team.runtime.reload()
        assert journal_of(team) == stepped
