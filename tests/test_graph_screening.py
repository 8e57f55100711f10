from dataclasses import replace

import pytest

from configs import agent
from ledger_tools import RAN
from teams import echo, serve, stream
from teamwright.events import Call
from teamwright.testing import call, delegate, say

PATTERN = {"type": "pattern", "match": r"\d{4}"}
FUNCTION = {"type": "function", "path": "ledger_tools.no_digits"}


def guarded(**guardrails):
    return [agent("boss", agents=["a"], guardrails=guardrails), agent("a", tools=["note", "pay"])]


@pytest.mark.parametrize("guard", [PATTERN, FUNCTION])
def test_blocked_text_reaches_no_client_in_any_event(tmp_path, guard):
    escaped = Call(name="note", arguments='{"text": "\\u0034711zzz"}')
    script = {
        "boss": [delegate("a", "say 4711zzz", True)],
        "a": [escaped, replace(say("it is 4711zzz"), reasoning="4711zzz")],
    }
    with serve(tmp_path, guarded(output=[guard]), script) as team:
        events = stream(team, "boss")
        reply = events[-1]["result"]
        stored = team.events(reply)
        thread = team.http.get(f"/api/threads/{reply['run']['thread_id']}").json()
    assert reply["error"]["code"] == "guardrail_blocked"
    assert "zzz" not in str([events, stored, thread])


@pytest.mark.parametrize("guard", [PATTERN, FUNCTION])
def test_an_answer_that_passes_is_sent_once_it_has(tmp_path, guard):
    with serve(tmp_path, guarded(output=[guard]), {"boss": [delegate("a", final=True)], "a": [say("fine")]}) as team:
        events = stream(team, "boss")
    kinds = [event["type"] for event in events]
    assert kinds.index("guardrail") < kinds.index("text") and events[kinds.index("text")]["delta"] == "fine"


def test_arguments_for_approval_pass_the_guardrail_first(tmp_path):
    with serve(tmp_path, guarded(output=[PATTERN]), {"boss": [delegate("a")], "a": [call("pay", amount=4711)]}) as team:
        reply = team.ask("boss", "hi")
        assert team.events(reply, "approval") == []
    assert reply["error"]["code"] == "guardrail_blocked" and RAN == []


def test_blocked_input_costs_no_model_call_and_never_enters_history(tmp_path):
    with serve(tmp_path, guarded(input=[PATTERN]), {"boss": [say("hello")]}) as team:
        assert team.ask("boss", "my pin is 4711", identifier="me")["error"]["code"] == "guardrail_blocked"
        team.ask("boss", "hi", identifier="me")
    assert team.model.prompts[0].history == []


def test_history_from_the_client_is_screened_too(tmp_path):
    with serve(tmp_path, guarded(input=[PATTERN]), {}) as team:
        reply = team.http.portal.call(lambda: team.runtime.ask("boss", "hi", history=[("my pin is 4711", "ok")]))
    assert reply["error"]["code"] == "guardrail_blocked"


def test_a_verdict_is_not_asked_for_again_after_a_pause(tmp_path):
    script = {"boss": [delegate("a", final=True)], "a": [call("pay", amount=1), echo]}
    with serve(tmp_path, guarded(input=[FUNCTION]), script) as team:
        paused = team.ask("boss", "hi")
        guards = team.runtime.team.blueprint.guardrails["boss"].input
        guards[0] = replace(guards[0], function=lambda text: False)
        assert team.decide(paused, "approve")["run"]["status"] == "completed"
