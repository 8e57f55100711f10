"""Thinking and calls that a server leaves in the text."""

import weakref

import pytest

from teamwright.errors import ModelError
from teamwright.events import Call
from teamwright.models.base import Reply
from teamwright.models.sieve import CallAsText, Sieve
from tests.support.wire import server
from tests.support.wire.openai_api import chat, message, pieces, response, tool_call
from tests.support.wire.server import LOOKUP, Ear, question

anyio_backend, ear, wire = server.anyio_backend, server.ear, server.wire
CALL = '{"name": "lookup", "arguments": {"key": "tea"}}'
SIZES = (1, 2, 3, 7, 1000)


def fed(text, size, tools=("lookup",), expect_thinking=False):
    ear = Ear()
    sieve = Sieve(ear, tools, expect_thinking=expect_thinking)
    for piece in pieces(text, size):
        sieve.text(piece)
    return sieve, ear


@pytest.mark.parametrize(
    ("text", "thinking", "answer", "restarts"),
    [
        ("<think>\nSeven sixes.\n</think>\n\nIt is 42.", "Seven sixes.", "It is 42.", 0),
        ("\n<think>Seven.</think>42", "Seven.", "42", 0),
        ("<think> Okay, seven. </think> It is 42.", "Okay, seven.", "It is 42.", 0),
        ("<think>\n\n</think>\n\nIt is 42.", "", "It is 42.", 0),
        ("<think>\nIt is `</think>`, so.\n</think>\nUse </think>.", "It is `</think>`, so.", "Use </think>.", 0),
        ("<think>\nSeven sixes are", "Seven sixes are", "", 0),
        ("[THINK]Seven sixes.[/THINK]It is 42.", "Seven sixes.", "It is 42.", 0),
        ("[THINK]\nNot </think> yet.\n[/THINK]\n\n[1] is 42.", "Not </think> yet.", "[1] is 42.", 0),
        ("[THINK][/THINK]42", "", "42", 0),
        ("<seed:think>Seven.</seed:think>42", "Seven.", "42", 0),
        ("\u25c1think\u25b7Seven.\u25c1/think\u25b742", "Seven.", "42", 0),
        ("</think>\n\nIt is 42.", "", "It is 42.", 0),
        ("Seven sixes.\n</think>\n\nIt is 42.", "Seven sixes.", "It is 42.", 1),
        ('I will say "42"</think>42', 'I will say "42"', "42", 1),
        ("Code will do.</think>```py\nx = 42\n```", "Code will do.", "```py\nx = 42\n```", 1),
        ("Are `<think>` and `</think>` tags?\n</think>\n\nYes.", "Are `<think>` and `</think>` tags?", "Yes.", 1),
        ("Seven sixes.\n</think>\n\n", "Seven sixes.", "", 1),
        ("七个六。</think>四十二", "七个六。", "四十二", 1),
    ],
)
def test_thinking_is_not_the_answer_however_it_is_cut(text, thinking, answer, restarts):
    for size in SIZES:
        for expected in (False, True):
            sieve, ear = fed(text, size, expect_thinking=expected)
            sieve.settle(reply := Reply(text))
            assert (reply.reasoning, reply.text) == (thinking, answer)
            assert ("".join(ear.thoughts).strip(), "".join(ear.texts)) == (thinking, answer)
            assert ear.restarts == (0 if expected else restarts)


@pytest.mark.parametrize(
    "text",
    [
        "R1 wraps its thoughts in <think> and </think> tags.",
        "<think> and </think> are the tags.",
        "<think> is a tag.",
        "[THINK] and [/THINK] are Mistral's tags.",
        "[THINKING] is not one, nor [THINK]this[/THINK].",
        "模型用</think>标签结束思考。",
        "Cut it with split(</think>)[1].",
        f"The call would be:\n{CALL}",
        '<tools>\n{"name": "lookup", "description": "Looks.", "parameters": {}}\n</tools>',
        '```xml\n<tool_call>{"name": "weather", "arguments": {}}</tool_call>\n```',
        "It ends with `</think>`.\n\nThen comes the answer.",
        "The closing tag is </think>\n\nIt ends the thinking.",
        "The closing tag is:\n</think>",
        "For example:\n```\nHm.\n</think>\nHello\n```",
        "For example:\n<think>\nHm.\n</think>\nHello",
        f"Qwen writes <tool_call>{CALL}</tool_call>",
        f"Like this:\n```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
        f"Like this:\n<tool_call>\n{CALL}\n</tool_call>\nThe server then parses it.",
        f"> <tool_call>{CALL}</tool_call>",
        'An example:\n<tool_call>{"name": "weather", "arguments": {}}</tool_call>',
        "<tool_call> is the tag that would call lookup (in Qwen)",
        f"Send {CALL}",
        '{"name": "Ada", "arguments": ["for", "against"]}',
        '{"name": "lookup", "description": "Looks.", "parameters": {}}',
        "lookup(key) gives a value, and a < b [1] <",
    ],
)
def test_a_mention_stays_whole(text):
    for size in SIZES:
        sieve, ear = fed(text, size)
        sieve.settle(reply := Reply(text))
        assert (reply.text, reply.reasoning) == (text, "")
        assert ("".join(ear.texts), ear.thoughts, ear.restarts) == (text, [], 0)


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("", f"<tool_call>\n{CALL}\n</tool_call>"),
        ("", f"<tool_call>\n{CALL}\n</tool_call>\nOne moment."),
        ("", '<tool_call>{"name": "invented", "arguments": {}}</tool_call>'),
        ("Let me look.\n", f"<tool_call>{CALL}"),
        ("", "<tool_call>lookup\n<arg_key>key</arg_key><arg_value>tea</arg_value></tool_call>"),
        ("", "<function=lookup>\n<parameter=key>tea</parameter>\n</function>"),
        ("", '<function_calls>\n<invoke name="lookup">\n</invoke>\n</function_calls>'),
        ("Let me look.", f"[TOOL_CALLS][{CALL}]"),
        ("", '[TOOL_CALLS]lookup[ARGS]{"key": "tea"}'),
        ("", '<|python_tag|>{"name": "lookup", "parameters": {"key": "tea"}}'),
        ("", '<|channel|>commentary to=functions.lookup <|constrain|>json<|message|>{"key": "tea"}'),
        ("", "<\uff5ctool\u2581calls\u2581begin\uff5c>lookup{}<\uff5ctool\u2581calls\u2581end\uff5c>"),
        ("", '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "lookup", "parameters": {}}]<|END_ACTION|>'),
        ("", "<start_function_call>call:lookup{key:<escape>tea<escape>}<end_function_call>"),
        ("I will look.", f"<|action_start|><|plugin|>\n{CALL}<|action_end|>"),
        ("", '<|tools_prefix|>[{"lookup": {"key": "tea"}}]<|tools_suffix|>'),
        ("", f"<longcat_tool_call>{CALL}</longcat_tool_call>"),
        ("Sure, ", f"<tool_call>\n{CALL}\n</tool_call>"),
        ("", f"<tools>\n{CALL}\n</tools>"),
        ("", f"```xml\n<tool_call>\n{CALL}\n</tool_call>\n```"),
        ("", f"functools[{CALL}]"),
        ("", CALL.replace("lookup", "functions.lookup")),
        ("", 'lookup({"key": "tea"})'),
        ("", CALL),
        ("", f'[{{"type": "function", "function": {CALL.replace("tea", "tea" * 99)}}}]'),
        ("", f"```json\n{CALL}\n```"),
        ("", '[lookup(key="tea")]'),
        ("", 'lookup(key="tea")'),
        ("", '```tool_code\nprint(default_api.lookup(key="tea"))\n```'),
    ],
)
def test_a_written_call_is_neither_streamed_nor_returned(before, call):
    for size in SIZES:
        sieve, ear = fed(f"<think>Hm.</think>{before}{call}", size)
        with pytest.raises(CallAsText):
            sieve.settle(Reply(f"<think>Hm.</think>{before}{call}"))
        assert "".join(ear.texts) == before


@pytest.mark.parametrize("text", [f"Let me look.\n\n{CALL}", "Look.assistantcommentary to=functions.lookup json{}"])
def test_a_call_that_no_tag_announces_is_not_returned(text):
    with pytest.raises(CallAsText):
        fed(text, 3)[0].settle(Reply(text))


def test_a_call_that_was_also_parsed_only_loses_its_text():
    reply = Reply(f"Looking.\n<tool_call>{CALL}</tool_call>", calls=[Call(name="lookup", arguments="{}")])
    fed(reply.text, 3)[0].settle(reply)
    assert (reply.text, len(reply.calls)) == ("Looking.\n", 1)


@pytest.mark.parametrize("text", ["A <b> and [1] go on", "```python\n" + "x = 1\n" * 30, '{"a": "' + "x" * 200])
def test_other_text_is_passed_on_before_the_reply_ends(text):
    assert "".join(fed(text, 3)[1].texts) == text


@pytest.mark.anyio
async def test_a_model_is_told_to_make_its_call_properly(wire, ear):
    wire.script(chat(f"<tool_call>{CALL}</tool_call>"))
    with pytest.raises(ModelError, match=r"wrote a tool call as text\. Check that the server has tool calling"):
        await wire.ask(question(tools=[LOOKUP]), ear, max_retries=1)
    assert "did not run" in wire.requests[1].body["messages"][-1]["content"]


@pytest.mark.anyio
async def test_a_model_that_left_out_the_opening_tag_once_is_expected_to_again(wire):
    wire.script(response(message("Seven sixes.\n</think>\n\nIt is 42.")))
    model, ears = wire.models.model(wire.spec(api="responses")), [Ear(), Ear()]
    for ear in ears:
        await model.reply(question(), ear)
    assert [("".join(ear.texts), ear.restarts) for ear in ears] == [("It is 42.", 1), ("It is 42.", 0)]


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["Qwen/Qwen3.6-27B", "zai-org/GLM-4.7-Flash", "MiniMax-M2.1", "nemotron-3-nano"])
async def test_a_known_thinker_has_nothing_taken_back_even_after_a_bare_call(wire, name):
    wire.script(chat(calls=[tool_call("{}")]), chat("Seven sixes.\n</think>\n\nIt is 42."))
    model, ear = wire.models.model(wire.spec(model=name)), Ear()
    for _ in range(2):
        await model.reply(question(tools=[LOOKUP]), ear)
    assert ("".join(ear.texts), ear.restarts) == ("It is 42.", 0)


def test_it_lets_go_of_its_listener_without_a_collection():
    ear = Ear()
    sieve, left = Sieve(ear, (), expect_thinking=False), weakref.ref(ear)
    sieve.text("Hello")
    del sieve, ear
    assert left() is None
