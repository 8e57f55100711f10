import pytest

from teamwright.testing import answer, call, delegate, say
from tests.support.configs import agent
from tests.support.teams import echo, results, serve

BACK = call("hand_back", reason="Not mine.")
TOOLS = {"lookup": {"read_only": True}, "pay": {"approval": False}}


def team(boss=(), **a):
    return [agent("boss", agents=["a", "b"], **dict(boss)), agent("a", tools=["lookup", "pay"], **a), agent("b")]


def offered(prompt):
    return [tool.name for tool in prompt.tools]


def test_a_worker_that_has_only_read_hands_back_to_the_supervisors_model(tmp_path):
    script = {
        "boss": [delegate("a", final=True), lambda prompt: delegate("b", results(prompt)[0], final=True)],
        "a": [call("lookup", key="k"), BACK],
        "b": [lambda prompt: say(prompt.messages[-1].text)],
    }
    with serve(tmp_path, team(), script, TOOLS) as client:
        reply = client.ask("boss", "hi")
    assert reply["run"]["agent"] == "b" and "Not mine." in reply["output"]


def asks_and_hands_back(root, steps, boss=(), **b):
    nodes = [agent("boss", agents=["a", "b"], **dict(boss)), agent("a", tools=["ask"]), agent("b", tools=["ask"], **b)]
    script = {
        "boss": [delegate("a", final=True), delegate("b", "Help.", final=True)],
        "a": [call("ask", question="Which account?"), BACK],
        "b": steps,
    }
    return serve(root, nodes, script, {"ask": {"builtin": "ask_user"}})


@pytest.mark.parametrize("context", ["conversation", "task"])
def test_what_the_user_told_it_reaches_the_supervisor_and_the_next_worker(tmp_path, context):
    with asks_and_hands_back(tmp_path, [call("ask", question="Sure?"), say("Done.")], context=context) as client:
        second = client.answer(client.ask("boss", "hi"), "The joint one.")
        assert client.answer(second, "Yes.")["output"] == "Done."
    told = "The user was asked: Which account?\nThey answered: The joint one."
    assert results(client.model.seen("boss")[1])[0].endswith(told)
    first, after_the_pause = client.model.seen("b")
    assert first.messages[-1].text.endswith(f"Help.\n\n{told}")
    assert after_the_pause.messages[: len(first.messages)] == first.messages


def test_what_the_user_told_it_meets_the_supervisors_middleware_and_the_next_workers_guardrails(tmp_path):
    pii = {"path": "langchain.agents.middleware.PIIMiddleware", "args": {"pii_type": "email"}}
    guardrails = {"input": [{"type": "pattern", "match": "joint"}]}
    with asks_and_hands_back(tmp_path, [], {"middleware": [pii]}, guardrails=guardrails) as client:
        reply = client.answer(client.ask("boss", "hi"), "The joint one of ann@example.com")
    assert results(client.model.seen("boss")[1])[0].endswith("The joint one of [REDACTED_EMAIL]")
    assert reply["error"]["code"] == "guardrail_blocked" and not client.model.seen("b")


def test_a_worker_that_has_acted_must_answer(tmp_path):
    script = {"boss": [delegate("a", final=True)], "a": [call("pay", amount=5), BACK, echo]}
    with serve(tmp_path, team(), script, TOOLS) as client:
        reply = client.ask("boss", "hi")
    assert reply["run"]["agent"] == "a" and "cannot hand back" in reply["output"]


def test_a_supervisor_whose_worker_has_acted_must_answer(tmp_path):
    script = {
        "top": [delegate("boss", final=True)],
        "boss": [delegate("a"), BACK, echo],
        "a": [call("pay", amount=5), say("Paid.")],
    }
    with serve(tmp_path, [agent("top", agents=["boss"]), *team()], script, TOOLS) as client:
        assert "cannot hand back" in client.ask("top", "hi")["output"]


def test_a_workers_prompt_starts_the_same_however_it_was_chosen(tmp_path):
    script = {"boss": [delegate("a", final=True)], "a": [say("1"), call("pay", amount=5), say("2"), say("3")]}
    with serve(tmp_path, team({"sticky": True, "routes": [{"match": "go", "to": "a"}]}), script, TOOLS) as client:
        for message in ("hi", "again", "go"):
            client.ask("boss", message, identifier="me")
    first, *later = client.model.seen("a")
    assert "hand_back" in offered(first)
    assert all((prompt.system, prompt.tools) == (first.system, first.tools) for prompt in later)


@pytest.mark.parametrize("asked", ["a", "line", "author"])
def test_only_a_supervisors_worker_is_offered_it(tmp_path, asked):
    nodes = [*team(), {"id": "line", "type": "pipeline", "steps": ["a"]}, agent("author", review={"by": "a"})]
    script = {"author": [say("x")], "a": [answer(accepted=True)]} if asked == "author" else {"a": [say("x")]}
    with serve(tmp_path, nodes, script, TOOLS) as client:
        assert client.ask(asked, "hi")["output"] == "x"
    assert "hand_back" not in offered(client.model.seen("a")[0])


def test_a_worker_without_it_never_sticks(tmp_path):
    script = {"boss": [delegate("a", final=True), say("by boss")], "a": [say("by a")]}
    with serve(tmp_path, team({"sticky": True}, hand_back=False), script, TOOLS) as client:
        assert [client.ask("boss", "hi", identifier="me")["output"] for _ in range(2)] == ["by a", "by boss"]
    assert offered(client.model.seen("a")[0]) == ["lookup", "pay"]
