import asyncio
import re
import sqlite3
from contextlib import closing

import pytest
from langchain.agents.middleware import AgentMiddleware

from teamwright.agents.added import long_text
from teamwright.agents.added import results as large
from teamwright.agents.history import _ends
from teamwright.events import Call
from teamwright.testing import call, delegate, say
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import echo, results, serve, until

TEXT = "".join(f"Line {number} is ordinary.\n" for number in range(300)) + "Zanzibar has 7 crates."
DUMP = call("repeat", text=TEXT, times=1)
SMALL = {"repeat": {"max_result_chars": 1000}}
AGENT = [agent("a", tools=["repeat", "pay"])]
LIMITER = {"path": "langchain.agents.middleware.ModelCallLimitMiddleware", "args": {"run_limit": 20}}


def cut_id(prompt):
    return re.findall(r"call_id (\w+)", "".join(message.text for message in [*prompt.history, *prompt.messages]))[0]


def read(**arguments):
    return lambda prompt: call("read_result", call_id=cut_id(prompt), **arguments)


def last(prompt):
    return say(results(prompt)[-1])


def offers(team):
    return ["read_result" in [tool.name for tool in prompt.tools] for prompt in team.model.prompts]


def notes(team):
    with closing(sqlite3.connect(team.folder / "teamwright.sqlite")) as database:
        return [value for (value,) in database.execute("SELECT value FROM tw_notes WHERE value LIKE '%Zanzibar%'")]


@pytest.mark.parametrize("middleware", [[], [LIMITER]])
def test_it_is_offered_once_a_result_is_cut_and_finds_the_end_after_a_pause(tmp_path, middleware):
    script = {"a": [DUMP, call("pay", amount=1), read(query="zanzibar"), last]}
    with serve(tmp_path, [agent("a", tools=["repeat", "pay"], middleware=middleware)], script, SMALL) as team:
        output = team.decide(team.ask("a", "hi"), "approve")["output"]
    assert offers(team) == [False, True, True, True]
    assert output.endswith("Zanzibar has 7 crates.") and len(output) < 1100


def test_pages_add_up_to_the_whole(tmp_path):
    pages = [read(offset=offset) for offset in range(0, len(TEXT), 2000)]
    with serve(tmp_path, AGENT, {"a": [DUMP, *pages, read(offset=10**30), say("ok")]}, SMALL) as team:
        team.ask("a", "hi")
    _, *told, past = results(team.model.prompts[-1])
    assert "".join(page.rpartition("\n[")[0] for page in told) == TEXT
    assert "from offset 2000" in told[0] and "the end" in told[-1] and f"only {len(TEXT):,} characters" in past


def test_a_call_is_found_by_the_id_that_its_provider_gave(tmp_path):
    dump = Call(name=DUMP.name, arguments=DUMP.arguments, carry={"id": ["somewhere", "toolu_1"]})
    script = {"a": [dump, call("read_result", call_id="toolu_1", query="Zanzibar"), last]}
    with serve(tmp_path, AGENT, script, SMALL) as team:
        assert "7 crates" in team.ask("a", "hi")["output"]


def test_neither_another_agent_nor_another_thread_can_read_it(tmp_path):
    def steal(prompt):
        return call("read_result", call_id=cut_id(team.model.seen("a")[1]), query="Zanzibar")

    script = {"boss": [delegate("a"), steal, last], "a": [DUMP, say("Done."), steal, last]}
    with serve(tmp_path, [agent("boss", agents=["a"]), *AGENT], script, SMALL) as team:
        outputs = [team.ask(name, "hi")["output"] for name in ("boss", "a")]
    assert all("You have no result" in output and "crates" not in output for output in outputs)


def test_the_whole_has_no_secrets_and_goes_with_its_thread(tmp_path):
    secret = "sk-result-0123456789"
    script = {"a": [call("repeat", text=f"{TEXT} {secret}", times=1), say("ok")]}
    with serve(tmp_path, AGENT, script, SMALL, SHOP_TOKEN=secret) as team:
        thread = team.ask("a", "hi")["run"]["thread_id"]
        (kept,) = notes(team)
        assert "7 crates. [redacted]" in kept
        team.http.delete(f"/api/threads/{thread}")
        assert notes(team) == []


def test_past_the_limit_the_model_is_told_what_was_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "MOST_KEPT", 3000)
    with serve(tmp_path, AGENT, {"a": [DUMP, read(offset=2000), last]}, SMALL) as team:
        output = team.ask("a", "hi")["output"]
    assert f"had {len(TEXT):,} characters. Only 3,000 were kept" in output and "Zanzibar" not in output


def test_a_cached_result_can_be_read_in_another_thread(tmp_path):
    tools = {"repeat": {"max_result_chars": 1000, "cache_seconds": 600}}
    with serve(tmp_path, AGENT, {"a": [DUMP, say("ok"), DUMP, read(query="Zanzibar"), last]}, tools) as team:
        team.ask("a", "hi")
        reply = team.ask("a", "hi")
        assert team.tool_results(reply)[0]["cached"] and "7 crates" in reply["output"]


def test_a_model_that_wants_an_unchanged_prefix_has_it_from_the_start(tmp_path):
    env = {"OPENAI_MODEL": "anthropic/claude-opus-5", "OPENAI_API_KEY": "k"}
    with serve(tmp_path, AGENT, {"a": [DUMP, say("ok")]}, SMALL, **env) as team:
        team.ask("a", "hi")
    first, second = team.model.prompts
    assert offers(team) == [True, True] and first.tools == second.tools


def test_the_users_own_tool_of_that_name_wins(tmp_path):
    tools = {**SMALL, "read_result": {"function_path": "tests.support.ledger_tools.lookup", "description": "Mine."}}
    script = {"a": [DUMP, call("read_result", key="k"), echo]}
    with serve(tmp_path, [agent("a", tools=["repeat", "read_result"])], script, tools) as team:
        assert "Ask for less" in team.ask("a", "hi")["output"]
    assert [tool.description for tool in team.model.prompts[-1].tools] == ["repeat", "Mine."]
    assert ("lookup", "k") in RAN


class WithoutRepeatLater(AgentMiddleware):
    async def awrap_model_call(self, request, handler):
        later = sum(message.type == "human" for message in request.messages) > 1
        return await handler(request.override(tools=[t for t in request.tools if not later or t.name != "repeat"]))


@pytest.mark.parametrize("middleware", [[], [LIMITER]])
def test_a_later_turn_reads_it_however_much_was_read_before(tmp_path, middleware):
    first = [call("repeat", text=TEXT, times=10), read(offset=0), read(offset=16_000), say("ok")]
    nodes = [agent("a", tools=["repeat"], middleware=middleware)]
    with serve(tmp_path, nodes, {"a": [*first, read(offset=10 * len(TEXT) - 9), last]}) as team:
        outputs = [team.ask("a", "hi", identifier="sam")["output"] for _ in range(2)]
    assert outputs[1] == "7 crates.\n[This is the end.]"


def test_a_later_turn_cannot_read_the_result_of_a_tool_that_it_has_lost(tmp_path):
    def again(prompt):
        return call("read_result", call_id=cut_id(team.model.prompts[1]), query="Zanzibar")

    nodes = [agent("a", tools=["repeat"], middleware=[f"{__name__}.WithoutRepeatLater"])]
    with serve(tmp_path, nodes, {"a": [DUMP, say("ok"), again, last]}, SMALL) as team:
        outputs = [team.ask("a", "hi", identifier="sam")["output"] for _ in range(2)]
    assert outputs[1].endswith("Those that were cut: none.")


@pytest.mark.parametrize("tokens", [2000, 16_000])
def test_a_later_turn_reads_the_first_of_many_long_results(tmp_path, tokens):
    first = [call("repeat", text=f"{word} ", times=2000) for word in ("Zanzibar", "one", "two", "three", "four")]
    script = {"a": [first, say("ok"), read(query="Zanzibar"), last]}
    with serve(tmp_path, AGENT, script, models={"a": {"history_tokens": tokens}}) as team:
        outputs = [team.ask("a", "hi", identifier="sam")["output"] for _ in range(2)]
    assert "[At offset 0]\nZanzibar" in outputs[1]


def read_listed(prompt):
    return call("read_result", call_id=re.findall(r"call_\w{24}", results(prompt)[-1])[0], query="Zanzibar")


@pytest.mark.parametrize("middleware", [[], [LIMITER]])
@pytest.mark.parametrize("words", [1, 150], ids=["pushed out", "summarised"])
def test_a_later_turn_finds_and_reads_a_result_that_has_left_its_prompt(tmp_path, words, middleware):
    between = [call("repeat", text="x", times=300), say("word " * words)] * 9
    script = {"a": [DUMP, say("ok"), *between, call("read_result", call_id=""), read_listed, last]}
    nodes = [agent("a", tools=["repeat"], middleware=middleware)]
    with serve(tmp_path, nodes, script, SMALL, {"a": {"history_tokens": 1000}}) as team:
        for _ in range(11):
            output = team.ask("a", "hi", thread_id="t")["output"]
            until(lambda: not team.runtime.dispatcher.tasks and not team.runtime.dispatcher.summaries)
    prompt = team.model.seen("a")[-3]
    assert "Line 0" not in str(prompt.history) and ("summary" in prompt.history[0].text) == (words > 1)
    assert "read_result" in [tool.name for tool in prompt.tools] and "7 crates" in output


@pytest.mark.parametrize("words", [1, 150], ids=["pushed out", "summarised"])
@pytest.mark.parametrize(("name", "person"), [("b", "ann"), ("a", "bob")])
def test_no_other_agent_or_person_in_the_thread_reads_it_later(tmp_path, words, name, person):
    def steal(prompt):
        return call("read_result", call_id=cut_id(team.model.prompts[1]), query="Zanzibar")

    script = {"a": [DUMP, *[say("word " * words)] * 6], "b": []}
    script[name] += [steal, last]
    nodes = [agent(one, tools=["repeat"]) for one in "ab"]
    with serve(tmp_path, nodes, script, SMALL, {"defaults": {"history_tokens": 1000}}) as team:
        for _ in range(6):
            team.ask("a", "hi", thread_id="t", user={"id": "ann"})
            until(lambda: not team.runtime.dispatcher.tasks and not team.runtime.dispatcher.summaries)
        assert team.ask(name, "hi", thread_id="t", user={"id": person})["output"].endswith("were cut: none.")


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("Order 17 is late.", "order 17"),
        ("Zoë has crates.", "ZOE's crate"),
        ("桑给巴尔有七箱。", "巴尔"),
        ("서울에 있다", "서울"),
    ],
)
def test_a_search_of_very_many_passages_finds_the_one(line, query):
    lines = [f"Order 17{number} 订单已发货 is on time." for number in range(10_000)]
    text = "\n".join([*lines[:9000], line, *lines[9000:]])
    assert line in asyncio.run(long_text.read(text, {"query": query}, size=1000))


def test_a_summary_does_not_bring_back_the_calls_of_a_turn_that_a_guardrail_left_out(tmp_path):
    guardrails = {"input": [{"type": "pattern", "match": "forbidden"}]}
    nodes = [agent("boss", agents=["a"], guardrails=guardrails), agent("a", tools=["repeat"], public=True)]
    earlier = [call("repeat", text="forbidden ", times=300), say("ok"), DUMP, say("ok")]
    script = {
        "a": [*earlier, call("read_result", call_id=""), last],
        "boss": [*[say("word " * 150)] * 5, delegate("a", final=True)],
    }
    with serve(tmp_path, nodes, script, SMALL, {"defaults": {"history_tokens": 1000}}) as team:
        for name, message in [("a", "Say the forbidden word."), ("a", "Count the crates."), *[("boss", "hi")] * 6]:
            output = team.ask(name, message, thread_id="t")["output"]
            until(lambda: not team.runtime.dispatcher.tasks and not team.runtime.dispatcher.summaries)
    assert "summary" in team.model.prompts[-1].history[0].text
    assert "Line 0" in output and "forbidden" not in output


EMAILS = " ".join(f"person{number}@example.com" for number in range(400))
NO_EMAILS = {
    "path": "langchain.agents.middleware.PIIMiddleware",
    "args": {"pii_type": "email", "apply_to_tool_results": True},
}


def test_no_cut_splits_what_middleware_takes_out(tmp_path):
    pages = [read(offset=offset) for offset in (1003, 1011, 1017)]
    script = {"a": [call("repeat", text=EMAILS, times=1), *pages, say("ok"), say("ok")]}
    nodes = [agent("a", tools=["repeat"], middleware=[NO_EMAILS])]
    with serve(tmp_path, nodes, script, SMALL, {"a": {"history_tokens": 1000}}) as team:
        for message in (EMAILS, "hi"):
            team.ask("a", message, thread_id="t")
    shown = " ".join(one.text for prompt in team.model.prompts for one in (*prompt.history, *prompt.messages))
    assert "is left out" in shown and "from offset 3017" in shown
    assert not re.search(r"pers|\d@|xample|\.com", shown)


def test_a_turn_that_ends_in_a_long_word_is_cut_to_its_limit():
    text = "Some words. " * 30 + "w" * 90
    assert all(len(_ends(text, limit)) <= limit for limit in range(len(text)))
