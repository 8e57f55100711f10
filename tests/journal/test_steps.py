"""How often a run is played."""

from teamwright.agents import invocation
from teamwright.testing import call, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import serve, until


def test_a_decision_on_one_of_many_calls_plays_the_run_once(tmp_path, monkeypatch):
    plays, play = [], invocation._play
    monkeypatch.setattr(invocation, "_play", lambda run: plays.append(run) or play(run))
    payments = [call("pay", amount=amount) for amount in range(5)]
    with serve(tmp_path, [agent("a", tools=["pay"])], {"a": [payments, say("Paid.")]}) as team:
        run = team.ask("a", "hi")["run"]
        for count, approval in enumerate(run["approvals"], 1):
            team.http.post(f"/api/runs/{run['id']}/approvals/{approval['id']}", json={"decision": "approve"})
            until(lambda count=count: len(RAN) == count and not team.runtime.dispatcher.tasks)
    assert len(plays) == 1 + len(RAN) == 6
