import json
import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import teamwright
from teamwright.errors import ConfigError
from tests.support.configs import KEY, agent, assert_reported, load, problems, write

CODE = "def pay(amount: int, note: str = ''):\n    'Pays.'\n"
PAY = {"name": "pay", "function_path": "own.code.pay"}
PLAN = {"name": "a", "output_schema": {"structure": {"tasks": ["string"], "title": "string"}}}


def test_every_stage_reports_in_one_pass(tmp_path):
    found = problems(
        tmp_path,
        [agent("boss", agents=["billing", "reserch"], stiky=True), agent("research"), agent("billing", tools=["pya"])],
        [{**PAY, "aproval": True, "input_schema": {"amount": "string"}}, {"name": "b", "function_path": "own.cod.b"}],
        {"defaults": {"temprature": 1}, "billing": {"prompt": "{{ mesage }}"}, "bos": {}},
        code=CODE,
        env={"OPENAI_API_KEY": ""},
    )
    assert_reported(
        found,
        ("nodes.json: nodes[0].stiky:", "'sticky'"),
        ("nodes.json: nodes[0].agents[1]:", "'reserch'", "'research'"),
        ("nodes.json: nodes[2].tools[0]:", "'pya'", "'pay'"),
        ("tools.json: tools[0].aproval:", "'approval'"),
        ("tools.json: tools[0].input_schema.amount:", "string", "integer"),
        ("tools.json: tools[1].function_path:", "'own.code'"),
        ("openai_config.json: defaults.temprature:", "'temperature'"),
        ("openai_config.json: billing.prompt:", "'mesage'", "'message'"),
        ("openai_config.json: bos:", "'boss'"),
        ("openai_config.json: boss, research, billing:", "OPENAI_API_KEY", "offline"),
    )


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([], ("nodes:", "at least one")),
        ([agent("a"), agent("a")], ("nodes[1].id:", "nodes[0]")),
        ([agent("s", agents=["a b"]), agent("a b")], ("nodes[1].id:", "not a valid name")),
        ([agent("a\n")], ("nodes[0].id:", "not a valid name")),
        ([agent("hand_back")], ("nodes[0].id:", "reserved")),
        ([agent("s", agents=["a"]), {"type": "react_agent"}], ("nodes[1].id:", "required")),
        ([agent("s", agents=["a"]), "a"], ("nodes[1]:", "an object")),
        ([{"id": "s", "type": "supervsor", "agents": ["a"]}, agent("a")], ("nodes[0].type:", "'supervisor'")),
        ([{"id": "s", "type": "supervisor", "agnets": ["a"]}, agent("a")], ("nodes[0].agnets:", "'agents'")),
        ([{"id": "s", "type": "supervisor"}], ("nodes[0].agents:", "at least one")),
        ([agent("s", agents="a"), agent("a")], ("nodes[0].agents:", "'a' should be a list")),
        ([agent("s", agents=["a", "a"]), agent("a")], ("nodes[0].agents[1]:", "twice")),
        ([agent("s", agents=["t"]), agent("t", agents=["s"])], ("nodes[1].agents[0]:", "s -> t -> s")),
        ([agent("a", review={"by": "a"})], ("nodes[0].review.by:", "a -> a")),
        ([agent("a", review={"by": "p"}), agent("p", steps=["b"]), agent("b")], ("nodes[0].review.by:", "pipeline")),
        ([agent("a", review={"by": "b", "max_round": 1}), agent("b")], ("nodes[0].review.max_round:", "'max_rounds'")),
        ([agent("a", sticky=True)], ("nodes[0].sticky:", "supervisor")),
        ([agent("a", limits={"model_calls": True})], ("nodes[0].limits.model_calls:", "true should be a number")),
        ([agent("a", limits={"tokens": 0})], ("nodes[0].limits.tokens:", "0 should be greater")),
        ([agent("a", tools=["b"]), agent("b")], ("nodes[0].tools[0]:", "an agent")),
        ([agent("a", tools=["crm.*"])], ("nodes[0].tools[0]:", "MCP server 'crm'")),
        ([agent("a", guardrails={"input": [{"type": "patern"}]})], ("nodes[0].guardrails.input[0].type:", "'pattern'")),
        (
            [agent("a", guardrails={"input": [{"type": "pattern", "mach": "x"}]})],
            ("nodes[0].guardrails.input[0].mach:", "'match'"),
        ),
        (
            [agent("s", agents=["a"], routes=[{"match": "x", "to": "b"}]), agent("a"), agent("b")],
            ("nodes[0].routes[0].to:", "not one of"),
        ),
        (
            [agent("s", agents=["a"], routes=[{"match": "(", "to": "a"}]), agent("a")],
            ("nodes[0].routes[0].match:", "regular expression"),
        ),
        (
            [agent("s", agents=["a"], routes=[{"match": "\bpay", "to": "a"}]), agent("a")],
            ("nodes[0].routes[0].match:", "word boundary"),
        ),
        ([agent("p", steps=[{"each": "x", "agent": "a"}]), agent("a")], ("nodes[0].steps[0]:", "first step")),
        ([agent("p", steps=["a", {"each": "x", "agnt": "a"}]), agent("a")], ("nodes[0].steps[1].agnt:", "'agent'")),
        ([agent("p", steps=["a", {"each": "x", "agent": "a"}]), agent("a")], ("nodes[0].steps[1].each:", "tools.json")),
        ([agent("p", steps=[["a"], {"each": "x", "agent": "a"}]), agent("a")], ("nodes[0].steps[1].each:", "several")),
        ([agent("p", steps=[[]])], ("nodes[0].steps[0]:", "empty")),
    ],
)
def test_one_mistake_in_nodes_is_one_problem(tmp_path, nodes, expected):
    assert_reported(problems(tmp_path, nodes), (f"nodes.json: {expected[0]}", *expected[1:]))


def test_an_id_under_the_wrong_key_hides_nothing(tmp_path):
    nodes = [agent("s", agents=["a", "zzz"]), {"name": "a", "type": "react_agent"}]
    expected = [("nodes.json: nodes[1].name:",), ("nodes.json: nodes[1].id:",), ("nodes.json: nodes[0].agents[1]:",)]
    assert_reported(problems(tmp_path, nodes), *expected)


def test_a_bad_item_hides_nothing_about_its_neighbours(tmp_path):
    rails = {"input": [{"type": "pattern", "match": "x", "mesage": "no"}, {"type": "function", "path": "own.code.f"}]}
    assert_reported(
        problems(tmp_path, [agent("a", guardrails=rails, review={"by": "zzz", "rounds": 1})]),
        ("nodes.json: nodes[0].guardrails.input[0].mesage:",),
        ("nodes.json: nodes[0].guardrails.input[1].path:",),
        ("nodes.json: nodes[0].review.rounds:",),
        ("nodes.json: nodes[0].review.by:",),
    )


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ({"name": "pay", "function_pth": "own.code.pay"}, (".function_pth:", "'function_path'")),
        ({"name": "pay"}, (":", "prompt tool")),
        ({**PAY, "builtin": "sql"}, (":", "both")),
        ({**PAY, "options": {"x": 1}}, (".options:", "builtin")),
        ({"name": "pay", "builtin": "sqll"}, (".builtin:", "'sql'")),
        ({"name": "pay", "builtin": "memory", "options": {"zzz": 1}}, (".options.zzz:", "unknown")),
        ({**PAY, "function_path": "own.code.pai"}, (".function_path:", "'pay'")),
        ({**PAY, "function_path": "own/code.py"}, (".function_path:", "import path")),
        ({**PAY, "function_path": "own.code.__name__"}, (".function_path:", "not a function")),
        ({**PAY, "input_schema": {"amount": "intger"}}, (".input_schema.amount:", "'integer'")),
        ({**PAY, "input_schema": {"amout": "integer"}}, (".input_schema.amout:", "'amount'")),
        ({**PAY, "input_schema": {"note": "string"}}, (".input_schema:", "lacks 'amount'")),
        ({**PAY, "input_schema": {"type": "object", "properties": {"amount": {}}}}, (".input_schema:", "optional")),
        ({**PAY, "output_schema": {"type": "strng"}}, (".output_schema.type:", "'string'")),
        ({**PAY, "output_schema": {"type": "object", "requried": []}}, (".output_schema.requried:", "'required'")),
        ({**PAY, "output_schema": {"required": "x"}}, (".output_schema.required:", "array")),
        ({**PAY, "output_schema": {"$ref": "http://127.0.0.1:9/s"}}, (".output_schema.$ref:", "never fetched")),
        ({**PAY, "output_schema": {"$ref": "#/$defs/x"}}, (".output_schema.$ref:", "nothing")),
        ({**PAY, "output_schema": {"pattern": "("}}, (".output_schema.pattern:", "regular expression")),
        ({**PAY, "approval": "maybe"}, (".approval:", "true or false")),
        ({**PAY, "approval": {"when": {"amount": {"minimum": 1}}}}, (".approval.when.amount:", "unknown key")),
        ({**PAY, "approval": {"when": {"required": ["amout"]}}}, (".approval.when.required[0]:", "'amount'")),
        (
            {**PAY, "approval": {"when": {"properties": {"amount": {"type": "string"}}}}},
            (".approval.when.properties.amount:", "no call"),
        ),
    ],
)
def test_one_mistake_in_a_tool_is_one_problem(tmp_path, tool, expected):
    found = problems(tmp_path, [agent("a", tools=["pay"])], [tool], code=CODE)
    assert_reported(found, (f"tools.json: tools[0]{expected[0]}", *expected[1:]))


@pytest.mark.parametrize(
    ("entry", "word"),
    [
        ({"name": "a", "output_schema": {"structure": {"run": "string"}}}, "reserved"),
        ({"name": "a", "output_schema": {"type": "string"}}, "object"),
        ({"name": "a", "approval": True}, "nodes.json"),
        ({**PLAN, "name": "p"}, "last step"),
    ],
)
def test_an_agents_entry_is_checked(tmp_path, entry, word):
    found = problems(tmp_path, [agent("a"), agent("p", steps=[["a"]])], [entry])
    assert_reported(found, ("tools.json: tools[0].", word))


@pytest.mark.parametrize(
    ("server", "word"),
    [
        ({}, "needs"),
        ({"comand": "x"}, "'command'"),
        ({"url": "files"}, "http://"),
        ({"command": "x", "headers": {"a": "b"}}, "does not apply"),
        ({"command": "x", "tools": {"t": {"aproval": True}}}, "'approval'"),
    ],
)
def test_a_server_is_checked(tmp_path, server, word):
    found = problems(tmp_path, [agent("a", tools=["s.*"])], servers={"s": server})
    assert_reported(found, ("tools.json: mcp_servers.s", word))


def test_each_takes_a_list_from_the_end_of_the_previous_step(tmp_path):
    def team(field):
        return [agent("p", steps=["q", {"each": field, "agent": "b"}]), agent("q", steps=["a"]), agent("a"), agent("b")]

    assert load(tmp_path, team("tasks"), [PLAN]).config.nodes["p"].children == ["q", "b"]
    assert_reported(problems(tmp_path, team("title"), [PLAN]), ("nodes.json: nodes[0].steps[1].each:", "tasks"))


@pytest.mark.parametrize("line", ["raise KeyError('boom')", "import sys; sys.exit('boom')", "import boom"])
def test_a_module_that_raises_is_one_problem_with_its_cause(tmp_path, line):
    found = problems(tmp_path, tools=[PAY, {**PAY, "name": "other"}], code=f"x = 1\n{line}")
    assert_reported(found, ("tools.json: tools[0].function_path:", "boom", "own/code.py, line 2"))


def test_a_cost_limit_needs_every_price_below_it(tmp_path):
    nodes = [agent("s", agents=["a"], limits={"cost_usd": 1}), agent("a", review={"by": "r"}, tools=["t"]), agent("r")]
    models = {"defaults": {"model": "m", "price": {"input": 1, "output": 2}}, "t": {"model": "m-t"}}
    found = problems(tmp_path, nodes, [{"name": "t"}], {**models, "r": {"fallbacks": ["m-r"]}})
    assert_reported(found, *[("nodes.json: nodes[0].limits.cost_usd:", name) for name in ("'m-t'", "'m-r'")])


def test_an_agent_is_not_public_where_calling_it_would_skip_a_check(tmp_path):
    rails = {"input": [{"type": "pattern", "match": "x"}]}
    nodes = [
        agent("top", agents=["gated", "free", "shared"]),
        agent("gated", agents=["below", "open", "shared"], approval=True, review={"by": "critic"}),
        agent("line", steps=["step"], guardrails=rails, review={"by": "judge"}),
        agent("free", review={"by": "judge"}),
        agent("open", public=True),
        agent("shut", public=False),
        *map(agent, ("below", "shared", "step", "critic", "judge")),
    ]
    assert load(tmp_path, nodes).config.public == {"top", "line", "free", "open", "judge"}


def test_no_problem_shows_a_secret(tmp_path):
    secrets = ["hunter2", "31337", "sk-misplaced-0123456789", "literal-header-token", KEY]
    found = problems(
        tmp_path,
        [agent("a", tools=["${OPENAI_API_KEY}", secrets[3]], answer="x" * 70 + "${OPENAI_API_KEY}")],
        models={"a": {"apikey": secrets[2], "api_key": 31337, "headers": "hunter2", "max_tokens": "${OPENAI_API_KEY}"}},
        servers={"s": {"url": "http://127.0.0.1:9", "headers": {"X": f"Bearer {secrets[3]}"}, "zzz": 1}},
    )
    assert len(found) == 8
    assert [secret for secret in secrets if secret[:9] in "\n".join(found)] == []


def test_every_credential_is_a_secret(tmp_path):
    hosted = {"type": "mcp", "server_url": "http://127.0.0.1:9/?api_key=in-query", "authorization": "hosted"}
    config = load(
        tmp_path,
        [agent("token_counter")],
        [{"name": "db", "builtin": "sql", "options": {"url": "postgresql://u:p%40ss@127.0.0.1:9/d"}}],
        {"token_counter": {"api_key": "own", "headers": {"X": "Bearer header"}, "tools": [hosted], "model": "plain"}},
        {"s": {"command": "x", "args": ["--token", "flag"], "env": {"A_TOKEN": "env"}}},
    ).config
    assert config.secrets >= {KEY, "own", "header", "hosted", "in-query", "flag", "env", "p@ss"}
    assert "plain" not in config.secrets


def test_config_of_cookiecutter_agentic_ai_loads(tmp_path):
    answer = {"structure": {"output": "string", "explanation": "string"}}
    tools = [
        {
            "name": "a",
            "description": "A",
            "function_path": "gone.a",
            "input_schema": {"x": "?"},
            "output_schema": answer,
        },
        {"name": "find", "function_path": "own.code.find", "input_schema": {"query": "string", "context": "object"}},
        {"name": "mail", "input_schema": {"to": "list", "context": "string"}},
    ]
    mcp = {"type": "mcp", "server_label": "mail", "server_url": "http://127.0.0.1:9", "require_approval": "never"}
    entry = {"model": "${OPENAI_MODEL}", "tool_choice": "required"}
    models = {
        "a": {"model": "${OPENAI_MODEL}", "input_template": "{{ message }} {{ identifier }} {{ agent_output_schema }}"},
        "find": {**entry, "input_template": "{{ anything }}", "tools": [{"type": "web_search_preview"}]},
        "mail": {**entry, "input_template": "{{ to }} {{ context }} {{ expected_output_schema }}", "tools": [mcp]},
    }
    contents = {
        "nodes": {"nodes": [agent("a", tools=["find", "mail"])]},
        "tools": {"tools": tools},
        "openai_config": models,
    }
    blueprint = load(
        tmp_path,
        files={f"config/{name}.json": json.dumps({"version": "1.0", **content}) for name, content in contents.items()},
        code="def find(query, context): ...",
        env={"OPENAI_MODEL": "m", "OPENAI_BASE_URL": "http://127.0.0.1:9/v1"},
    )
    assert blueprint.config.output_schemas["a"].json["required"] == ["output", "explanation"]
    assert {name: spec.api for name, spec in blueprint.config.models.items()} == {
        "a": "chat",
        "find": "responses",
        "mail": "responses",
    }
    assert {name: tool.approval for name, tool in blueprint.toolbox.tools.items()} == {"find": False, "mail": True}


def test_a_team_deeper_than_the_call_stack_loads(tmp_path):
    nodes = [*(agent(f"n{level}", agents=[f"n{level + 1}"]) for level in range(1200)), agent("n1200")]
    nodes[600]["approval"] = True
    assert len(load(tmp_path, nodes).config.public) == 600


def test_loading_imports_no_heavy_package(tmp_path):
    write(tmp_path, [agent("a", tools=["pay", "s.*"])], [PAY], servers={"s": {"command": "x"}}, code=CODE)
    script = (
        "import sys, pathlib\n"
        "from teamwright.agents.blueprint import Settings, load_blueprint\n"
        "load_blueprint(Settings(root=pathlib.Path.cwd(), env={'OPENAI_API_KEY': 'k'}))\n"
        "print(sorted({'langchain_core', 'openai', 'mcp', 'sqlalchemy', 'fastapi', 'jsonschema'} & set(sys.modules)))"
    )
    env = {**os.environ, "PYTHONPATH": str(Path(teamwright.__file__).parents[1])}
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr


def test_any_value_anywhere_loads_or_is_a_problem(tmp_path):
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    rails = {"input": [{"type": "pattern", "match": "x"}, {"type": "function", "path": "own.code.pay"}]}
    valid = {
        "nodes": {
            "nodes": [
                agent("s", agents=["p"], routes=[{"match": "x", "to": "p"}], guardrails=rails, limits={"tokens": 1}),
                agent("p", steps=["a", {"each": "tasks", "agent": "b"}, ["a", "b"]]),
                agent("a", tools=["pay", "m.*", "t"], review={"by": "b"}, tool_filter="own.code.pay"),
                agent("b"),
            ]
        },
        "tools": {
            "tools": [PLAN, {**PAY, "input_schema": schema, "approval": {"when": schema}}, {"name": "t"}],
            "mcp_servers": {
                "m": {"command": "x", "args": ["y"], "env": {"A": "b"}, "tools": {"z": {"approval": True}}}
            },
        },
        "openai_config": {
            "defaults": {"model": "m", "fallbacks": ["n", {"model": "o"}], "prompt_file": "own/code.py"},
            "t": {"prompt": "{{ x }}", "tools": [{"type": "mcp"}], "headers": {"a": "b"}},
        },
    }
    junk = [
        None,
        True,
        -1,
        1e400,
        "",
        "a",
        "p",
        "${NO}",
        "\0",
        "\ud83d",
        "{{",
        [],
        [[]],
        [1],
        {},
        {"": {}},
        {"type": []},
    ]

    def slots(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            yield from slots(item) if isinstance(item, dict | list) else ()

    def attempt(config):
        return load(tmp_path, code=CODE, files={f"config/{k}.json": json.dumps(v) for k, v in config.items()})

    assert attempt(valid).config.public == {"s"}
    choose = random.Random(1).choice
    for _ in range(int(os.environ.get("ROUNDS", 300))):
        config = json.loads(json.dumps(valid))
        holder, key = choose(list(slots(config)))
        holder[key] = choose(junk)
        with suppress(ConfigError):
            attempt(config)


EXPIRING = {"approval": {"expires_seconds": 60}}
SPEC = {"openapi": "3.1.0", "paths": {"/pay": {"post": {"operationId": "pay"}}}}
API = {"apis": {"shop": {"spec": "shop.json", "base_url": "http://127.0.0.1:1", **EXPIRING}}}
PAYER = [agent("a", tools=["pay"])]


@pytest.mark.parametrize(
    ("expected", "config"),
    [
        (False, {"nodes": PAYER, "tools": [PAY | {"approval": {"by": ["staff"]}}]}),
        (True, {"nodes": PAYER, "tools": [PAY | EXPIRING]}),
        (True, {"nodes": PAYER, "tools": [{"name": "pay", "builtin": "wait"}]}),
        (True, {"nodes": [agent("a", agents=["b"]), agent("b", **EXPIRING)]}),
        (True, {"nodes": [agent("a", type="remote", url="http://127.0.0.1:1")]}),
        (True, {"servers": {"s": {"command": "serve", "tools": {"one": EXPIRING}}}}),
        (
            True,
            {
                "nodes": [agent("a", tools=["shop.pay"])],
                "files": {"config/tools.json": json.dumps(API), "shop.json": json.dumps(SPEC)},
            },
        ),
    ],
)
def test_each_way_to_wait_for_a_time_is_known(tmp_path, expected, config):
    assert load(tmp_path, code=CODE, **config).has_timed_waits is expected
