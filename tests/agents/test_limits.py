from dataclasses import replace

import pytest

from teamwright.events import Usage
from teamwright.testing import call, delegate, say
from tests.support.configs import agent, assert_reported, load, problems
from tests.support.ledger_tools import RAN
from tests.support.teams import serve

PRICED = {"defaults": {"price": {"input": 1, "output": 1}}}


class Looping:
    """The boss delegates three times at once, and the worker never stops looking things up."""

    def __init__(self, usage=None):
        self.calls, self.usage = 0, usage or Usage(model_calls=1, input_tokens=10, output_tokens=5, cost_usd=0.25)

    async def reply(self, prompt, listener=None):
        self.calls += 1
        calls = [delegate("a")] * 3 if prompt.agent == "boss" else [call("lookup", key="k")]
        return replace(say(""), calls=calls, usage=self.usage)


def nodes(outer=None, inner=None):
    return [agent("boss", agents=["a"], limits=outer or {}), agent("a", tools=["lookup"], limits=inner or {})]


@pytest.mark.parametrize(
    ("outer", "inner", "calls"),
    [(None, None, 25), ({"model_calls": 3}, None, 3), (None, {"model_calls": 5}, 6), ({"model_calls": 40}, None, 40)],
)
def test_model_calls_are_counted_over_all_branches(tmp_path, outer, inner, calls):
    with serve(tmp_path, nodes(outer, inner), Looping()) as team:
        reply = team.ask("boss", "hi")
    assert reply["error"]["code"] == "limit_reached"
    assert team.model.calls == reply["run"]["usage"]["model_calls"] == calls


def test_tool_calls_are_limited(tmp_path):
    with serve(tmp_path, nodes({"tool_calls": 4}), Looping()) as team:
        assert "4 tool_calls" in team.ask("boss", "hi")["error"]["message"]
    assert len(RAN) == 4


@pytest.mark.parametrize("limit", [{"tokens": 40}, {"cost_usd": 0.7}])
def test_nothing_starts_once_the_budget_is_spent(tmp_path, limit):
    with serve(tmp_path, nodes(None, limit), Looping(), models=PRICED) as team:
        assert team.ask("a", "hi")["error"]["code"] == "limit_reached"
    assert (team.model.calls, len(RAN)) == (3, 2)


def test_a_budget_that_cannot_be_counted_stops_the_run(tmp_path):
    with serve(tmp_path, nodes(None, {"tokens": 40}), Looping(Usage(model_calls=1, input_tokens=None))) as team:
        assert "reported no usage" in team.ask("a", "hi")["error"]["message"]


def test_calls_are_counted_across_pauses(tmp_path):
    with serve(
        tmp_path, [agent("a", tools=["pay"], limits={"model_calls": 2})], {"a": [call("pay", amount=1)] * 2}
    ) as team:
        reply = team.decide(team.decide(team.ask("a", "hi"), "approve"), "approve")
    assert reply["error"]["code"] == "limit_reached" and len(RAN) == 2


def test_the_time_limit_stops_a_tool_in_flight(tmp_path):
    team_nodes = [agent("boss", agents=["a"], limits={"seconds": 2}), agent("a", tools=["hang"])]
    with serve(tmp_path, team_nodes, {"boss": [delegate("a")], "a": [call("hang")]}) as team:
        reply = team.ask("boss", "hi")
    assert "2 seconds" in reply["error"]["message"] and "'hang' is unknown" in reply["run"]["warnings"][0]
    assert RAN[-1] == ("hang", "stopped")


def test_a_workers_time_adds_up_over_its_delegations(tmp_path):
    team_nodes = [agent("boss", agents=["a"]), agent("a", tools=["nap"], limits={"seconds": 1.5})]
    script = {"boss": [delegate("a")] * 2, "a": [call("nap", seconds=0.8), say("ok"), call("nap", seconds=0.8)]}
    with serve(tmp_path, team_nodes, script) as team:
        assert "1.5 seconds" in team.ask("boss", "hi")["error"]["message"]


def test_a_limit_on_cost_needs_the_price_of_every_fallback(tmp_path):
    nodes, free = [agent("a", limits={"cost_usd": 1})], {"input": 0, "output": 0}
    load(tmp_path, nodes, models={"a": {"fallbacks": [{"model": "mine", "price": free}]}})
    found = problems(tmp_path, nodes, models={"a": {"fallbacks": [{"model": "mine"}]}})
    assert_reported(found, ("", "limits.cost_usd", "the model 'mine' of 'a' has no known price"))
