"""Runs that ask, sleep, or give up on an approval."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from teamwright.runs.runtime import Runtime
from teamwright.testing import ScriptedModel, call, delegate, say
from teamwright.text import seconds_of
from tests.support import ledger_tools
from tests.support.configs import agent
from tests.support.teams import echo, serve, until, write
from tests.support.waiting import BUILTINS, DAY, reaches, skip_to

pytest_plugins = ["tests.support.databases"]

SOLO = [agent("a", tools=["ask_user", "wait", "pay", "note", "block"])]
HOUR, PAY, ASK = call("wait", seconds=3600), call("pay", amount=5), call("ask_user", question="Which?", choices=["x"])


def send(team, message="hi", **body):
    return team.http.post("/api/agent", json={"agent_name": "a", "message": message, "thread_id": "t", **body})


def decide(team, run, decision="approve"):
    path = f"/api/runs/{run['id']}/approvals/{run['approvals'][0]['id']}"
    return team.http.post(path, json={"decision": decision})


def test_questions_at_any_depth_come_one_at_a_time_and_an_answer_approves_nothing(tmp_path):
    nodes = [agent("a", agents=["b"]), agent("b", tools=["ask_user", "pay"])]
    script = {"a": [delegate("b", final=True)], "b": [[ASK, call("ask_user", question="When?")], PAY, echo]}
    with serve(tmp_path, nodes, script, BUILTINS) as team:
        assert send(team).json()["run"]["question"]["choices"] == ["x"]
        assert send(team, "this").json()["output"] == "When?"
        run = send(team, "yes, approve").json()["run"]
        assert (run["status"], send(team, "yes").status_code, ledger_tools.RAN) == ("awaiting_approval", 409, [])
        decide(team, run)
        assert reaches(team, run, "completed")["output"].startswith("this | yes, approve | ")


def test_an_answer_meets_the_input_guardrails(tmp_path):
    nodes = [agent("a", tools=["ask_user"], guardrails={"input": [{"type": "pattern", "match": "rude"}]})]
    with serve(tmp_path, nodes, {"a": [ASK]}, BUILTINS) as team:
        send(team)
        assert send(team, "rude").json()["error"]["code"] == "guardrail_blocked"


def test_a_server_wakes_a_run_that_another_process_left_once(tmp_path, database_url):
    write(tmp_path, SOLO, BUILTINS)
    env = {"DATABASE_URL": database_url}

    async def play():
        async with Runtime(tmp_path, env=env, model=ScriptedModel({"a": [call("wait", seconds=1)]})) as first:
            run = (await first.ask("a", "hi"))["run"]
        model = ScriptedModel({"a": [call("note", text="up"), echo]})
        servers = [Runtime(tmp_path, env=env, model=model, recover=True) for _ in range(2)]
        async with servers[0] as server, servers[1], asyncio.timeout(30):
            while (await server.get(run["id"]))["run"]["status"] != "completed":
                await asyncio.sleep(0.02)
            return run, await server.events(run["id"])

    ledger_tools.RAN.clear()
    run, events = asyncio.run(play())
    (wake,) = [event for event in events if event["type"] == "wake"]
    assert run["status"] == "sleeping" and wake["at"] >= seconds_of(run["wakes_at"])
    assert ledger_tools.RAN == [("note", "up")]


def test_a_sleeping_run_holds_nothing_and_its_answer_joins_the_thread(tmp_path, database_url):
    script = {"a": [HOUR, say("Hello."), say("Time is up."), say("Bye.")]}
    with serve(tmp_path, SOLO, script, BUILTINS, DATABASE_URL=database_url) as team:
        response = send(team, "Remind me")
        run = response.json()["run"]
        assert (response.status_code, run["status"]) == (202, "sleeping")
        until(lambda: not team.runtime.dispatcher.tasks)
        assert "teamwright_runs_sleeping 1" in team.http.get("/metrics").text
        assert send(team).json()["output"] == "Hello."
        assert "waits for a set time" in team.model.prompts[-1].history[-1].text
        skip_to(team, run)
        assert reaches(team, run, "completed")["run"]["wakes_at"] is None
        send(team)
        assert team.model.prompts[-1].history[-1].text == "Time is up."


def test_a_cancelled_or_deleted_run_never_wakes(tmp_path):
    with serve(tmp_path, SOLO, {"a": [HOUR, HOUR]}, BUILTINS) as team:
        first, second = send(team).json()["run"], send(team).json()["run"]
        cancelled = team.http.post(f"/api/runs/{first['id']}/cancel").json()["run"]
        assert (cancelled["status"], cancelled["wakes_at"], cancelled["warnings"]) == ("cancelled", None, [])
        skip_to(team, first)
        reaches(team, first, "cancelled")
        team.http.delete("/api/threads/t")
        skip_to(team, second)
        assert len(team.model.prompts) == 2


@pytest.mark.parametrize("other", ["awaiting_input", "awaiting_approval"])
def test_a_timer_goes_on_while_another_branch_waits_for_a_person(tmp_path, other):
    nodes = [agent("a", agents=["b", "c"]), agent("b", tools=["wait", "block"]), agent("c", tools=["ask_user", "pay"])]
    script = {
        "a": [[delegate("b"), delegate("c")], echo],
        "b": [HOUR, call("block"), say("B")],
        "c": [ASK if other == "awaiting_input" else PAY, echo],
    }
    with serve(tmp_path, nodes, script, BUILTINS) as team:
        run = send(team).json()["run"]
        assert run["status"] == other and run["wakes_at"]
        skip_to(team, run)
        until(lambda: ("block", None) in ledger_tools.RAN)
        # The person responds while the timer's branch is at work.
        if other == "awaiting_input":
            body = {"agent_name": "a", "message": "this", "thread_id": "t"}
            assert team.http.post("/api/runs", json=body).json()["run"]["id"] == run["id"]
        else:
            decide(team, run)
        ledger_tools.RELEASE.set()
        assert reaches(team, run, "completed")["output"] in ("B | this", 'B | {"receipt":"paid-5"}')


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, "either"),
        ({"seconds": 1, "until": "2100-01-01T00:00Z"}, "either"),
        ({"seconds": -1}, "did not run"),
        ({"seconds": 1e300}, "2592000 seconds in all"),
        ({"until": "9999-12-31T23:59-23:00"}, "2592000 seconds in all"),
        ({"until": "2001-01-01T00:00Z"}, "has passed. It is now 20"),
        ({"until": "2100-01-01T09:00"}, "offset"),
        ({"until": "tomorrow"}, "offset"),
    ],
)
def test_a_wait_that_cannot_be_kept_is_an_error_for_the_model(tmp_path, arguments, error):
    with serve(tmp_path, SOLO, {"a": [call("wait", **arguments), echo]}, BUILTINS) as team:
        assert error in send(team).json()["output"]


def test_repeated_waits_share_one_limit(tmp_path):
    end = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 20 * DAY))
    script = {"a": [call("wait", until=f"{end}Z"), call("wait", seconds=11 * DAY), echo]}
    with serve(tmp_path, SOLO, script, BUILTINS) as team:
        run = send(team).json()["run"]
        assert run["wakes_at"] == f"{end}.000+00:00"
        skip_to(team, run)
        assert "seconds in all" in reaches(team, run, "completed")["output"]


@pytest.mark.parametrize("on_node", [False, True])
def test_an_approval_expires_and_the_model_and_the_audit_hear_why(tmp_path, database_url, on_node):
    rule = {"approval": {"expires_seconds": 0.3}}
    nodes = [agent("a", agents=["b"], tools=["pay"]), agent("b", **rule)]
    script = {"a": [delegate("b") if on_node else PAY, echo]}
    with serve(tmp_path, nodes, script, {"pay": rule}, DATABASE_URL=database_url) as team:
        run = send(team).json()["run"]
        assert "expired with no decision" in reaches(team, run, "completed")["output"]
        (entry,) = team.http.get("/api/audit").json()["audit"]
        assert (entry["decision"], entry["decided_by"]) == ("reject", "system:expiry") and "expired" in entry["reason"]
        late = team.http.post(f"/api/runs/{run['id']}/approvals/{entry['id']}", json={"decision": "approve"})
        assert (late.status_code, ledger_tools.RAN) == (409, []) and "expired" in late.text


def test_an_approval_is_too_late_even_before_its_expiry_is_on_record(tmp_path, monkeypatch):
    with serve(tmp_path, SOLO, {"a": [PAY]}, BUILTINS | {"pay": {"approval": {"expires_seconds": 3600}}}) as team:
        run = send(team).json()["run"]
        (card,) = team.http.get("/api/approvals").json()["approvals"]
        assert card["expires_at"] == run["approvals"][0]["expires_at"]
        monkeypatch.setattr(time, "time", lambda: seconds_of(card["expires_at"]) + 1)
        assert decide(team, run).status_code == 409


def test_a_decision_that_races_the_expiry_has_one_winner(tmp_path, database_url):
    tools = BUILTINS | {"pay": {"approval": {"expires_seconds": 3600}}}
    with serve(tmp_path, SOLO, {"a": [PAY, echo] * 8}, tools, DATABASE_URL=database_url) as team:
        for _ in range(8):
            ledger_tools.RAN.clear()
            run = send(team).json()["run"]
            with ThreadPoolExecutor() as pool:
                decided = pool.submit(decide, team, run)
                skip_to(team, run)
            reply, won = reaches(team, run, "completed"), decided.result().status_code == 202
            assert (len(team.events(reply, "decision")), len(ledger_tools.RAN)) == (1, won)
            assert ("expired" in reply["output"]) != won


def test_the_runs_of_an_end_user_wake_within_their_cap_as_soon_as_there_is_room(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr("teamwright.runs.scheduling.alarms.PUT_OFF_SECONDS", DAY)
    write(tmp_path, SOLO, BUILTINS)
    env, at_work = {"DATABASE_URL": database_url, "MAX_RUNS_PER_USER": "2"}, []

    async def play():
        sleeper = ScriptedModel({"a": [call("wait", seconds=0)] * 6})
        async with Runtime(tmp_path, env=env, model=sleeper) as first:
            first.dispatcher.hub.observers.remove(first.alarms)
            for _ in range(6):
                await first.ask("a", "hi", caller="user:shop:6")

        async def count(_):
            at_work.append(sum((await server.store.runs.count("queued", "running")).values()))
            return say("Up.")

        server = Runtime(tmp_path, env=env, model=ScriptedModel({"a": [count] * 6}), recover=True)
        async with server, asyncio.timeout(30):
            while len(at_work) < 6:
                await asyncio.sleep(0.02)

    asyncio.run(play())
    assert max(at_work) <= 2
