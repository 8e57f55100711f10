import asyncio
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from teamwright.agents import guardrails
from teamwright.agents.gate import Gate
from teamwright.agents.guardrails import FunctionGuardrail, ModerationGuardrail
from teamwright.errors import ModelError
from tests.support.configs import agent, assert_reported, load, problems

STOCK = "langchain.agents.middleware."
TEXT = "the private words"
CODE = """
    from langchain.agents.middleware import AgentMiddleware

    class SyncOnly(AgentMiddleware):
        def wrap_model_call(self, request, handler): ...

    instance = AgentMiddleware()
    def factory(): return instance
    def number(): return 1
"""


def check(guardrail, text=TEXT):
    return asyncio.run(Gate((guardrail,)).objection([text]))


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [(None, None), (True, None), (False, "refused"), ("Too rude.", "Too rude."), ("", "no verdict"), (1, "no verdict")],
)
def test_only_none_and_true_pass(verdict, reason):
    async def waiting(text):
        return verdict

    for function in (waiting, lambda text: verdict):
        found = check(FunctionGuardrail("rule", function))
        assert found is None if reason is None else reason in found


@pytest.mark.parametrize("function", [int, sys.exit, lambda text: f"Found {text}"])
def test_a_reason_never_quotes_the_text(function):
    reason = check(FunctionGuardrail("rule", function))
    assert reason and TEXT not in reason


def test_a_function_that_hangs_blocks(monkeypatch):
    monkeypatch.setattr(guardrails, "FUNCTION_SECONDS", 0.01)
    assert "TimeoutError" in check(FunctionGuardrail("rule", lambda text: asyncio.Event().wait()))


def test_moderation_fails_closed():
    async def moderate(text):
        if text == "down":
            raise ModelError("no answer")
        return "Flagged." if text == "bad" else None

    verdicts = [check(ModerationGuardrail(moderate), text) for text in ("fine", "bad", "down")]
    assert verdicts[:2] == [None, "Flagged."] and verdicts[2].startswith("Moderation could not check the text.")


def test_the_examples_in_the_docs_work(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "guardrails.md").read_text(encoding="utf-8")
    node = {}
    for block in re.findall(r"```json\n(.*?)```", page, re.DOTALL):
        node |= json.loads(block.replace("tools.rules", "own.code"))
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    tools = [{"name": name, "function_path": "own.code.short_enough"} for name in node["tools"]]
    blueprint = load(tmp_path, [node], tools, code=code)
    rails = blueprint.guardrails["support"]
    assert [check(rails.input[1], "word " * n) for n in (300, 301)] == [None, "Keep it under 300 words."]
    assert [check(rails.output[0], "No. " + "4" * n) for n in (15, 16)] == [None, "Card numbers are never shown."]
    assert blueprint.tool_filters["support"](node["tools"], SimpleNamespace(tools_used=[])) == ["find_order"]
    assert blueprint.middleware["support"][0].pii_type == "email"


def test_middleware_is_a_class_a_factory_or_an_instance(tmp_path):
    limit = {"path": STOCK + "ModelCallLimitMiddleware", "args": {"run_limit": "${N}"}}
    nodes = [agent("a", middleware=[limit, "own.code.factory"]), agent("b", middleware=["own.code.instance"])]
    loaded = load(tmp_path, nodes, code=CODE, env={"N": "3"}).middleware
    assert loaded["a"][0].run_limit == 3 and loaded["a"][1] is loaded["b"][0]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"middleware": [STOCK + "HumanInTheLoopMiddleware"]}, ["checkpointer", "'approval'"]),
        ({"middleware": [{"path": STOCK + "ToolCallLimitMiddleware", "args": {"thread_limit": 1}}]}, ["run_limit"]),
        ({"middleware": [{"path": STOCK + "ToolCallLimitMiddleware", "args": {"run_limt": 1}}]}, ["'run_limit'"]),
        ({"middleware": [STOCK + "ToolCallLimitMiddleware"]}, ["ValueError"]),
        ({"middleware": [STOCK + "PIIMiddleware"]}, ["pii_type"]),
        ({"middleware": [STOCK + "PiiMiddleware"]}, ["Did you mean"]),
        ({"middleware": ["own.code.SyncOnly"]}, ["awrap_model_call"]),
        ({"middleware": ["own.code.number"]}, ["not a LangChain"]),
        ({"middleware": ["own.code.instance", "own.code.factory"]}, ["already has"]),
        ({"tool_filter": "own.code.number"}, ["(tools, state)"]),
        ({"guardrails": {"output": [{"type": "function", "path": "own.code.number"}]}}, ["(text)"]),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, keys, words):
    assert_reported(problems(tmp_path, [agent("a", **keys)], code=CODE), ("nodes.json: nodes[0].", *words))
