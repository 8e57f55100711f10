"""Every block of config in the manual loads, once what it refers to is there."""

import json
import re

import pytest

from teamwright.api.protocols.ag_ui import RunAgentInput, Verdict
from teamwright.evals.loading import load_cases
from teamwright.settings import Settings
from teamwright.testing import ScriptedModel, TeamClient, call
from tests.support.configs import agent, load, write
from tests.support.docs_pages import BLOCKS, TUTORIAL
from tests.toolbox.openapi.shop import NUMBER, TEXT, operation, parameter, spec, thing

PAY = {"name": "pay", "function_path": "own.code.pay", "approval": True}
VARIABLES = {"HOOK_SECRET": "whsec_c2VjcmV0", "SLACK_WEBHOOK_URL": "https://example.com/slack"}
VARIABLES |= {"FILES_TOKEN": "f", "CRM_TOKEN": "c", "SHOP_TOKEN": "s", "ANTHROPIC_API_KEY": "a"}
REFUND = operation("createRefund", parameter("customer"), body=thing(customer=TEXT, amount=NUMBER))
SHOP = spec({"/refunds": {"post": REFUND}})


def kind(block):
    """Which config file a block is, or is one entry of; None if it is something else."""
    data = json.loads(block.text)
    if "nodes" in data or {"id", "type"} <= set(data):
        return "nodes"
    if isinstance(data.get("tools"), list) or "name" in data:
        return "tools"
    return "models" if "run" not in data and all(isinstance(entry, dict) for entry in data.values()) else None


JSON = [block for block in BLOCKS if block.language == "json" and block.page != TUTORIAL]
CONFIG = list(filter(kind, JSON))


def whole(block):
    data, name = json.loads(block.text), kind(block)
    return {"models": data} if name == "models" else data if name in data else {name: [data]}


def with_neighbours(block):
    """The block, with the other config files that its section shows."""
    beside = [other for other in CONFIG if (other.page, other.section) == (block.page, block.section)]
    files = {"nodes": [], "tools": [], "models": {}, "mcp_servers": {}}
    for other in [*(other for other in beside if kind(other) != kind(block)), block]:
        files |= whole(other)
    files["mcp_servers"] |= files.pop("mcpServers", {})
    return files


def add_what_it_refers_to(nodes, tools, models, mcp_servers, apis=()):
    nodes += [agent(f"user_of_{name}", tools=[f"{name}.*"]) for name in apis]
    for name, entry in models.items():
        if entry.get("tools") and name not in [tool["name"] for tool in tools]:
            tools.append({"name": name, "description": "A prompt tool."})
    for name in [name for node in nodes for name in node.get("tools", ())]:
        if name.partition(".")[0] in apis:
            continue
        if "." in name:
            mcp_servers.setdefault(name.partition(".")[0], {"command": "python"})
        elif name not in [tool["name"] for tool in tools]:
            tools.append({"name": name, "function_path": f"tools.stubs.{name}"})
    answering = [tool["name"] for tool in tools if set(tool) == {"name", "output_schema"}]
    prompted = models.keys() - {"defaults", *(tool["name"] for tool in tools)}
    for name in {*answering, *prompted} - {node["id"] for node in nodes}:
        nodes.append(agent(name))
    nodes[:] = nodes or [agent("anyone")]


def modules(page, files):
    """Each function comes from the page's own Python if it is shown there, and else is a stub."""
    shown = [block.text for block in BLOCKS if block.page == page and block.language == "python"]
    schemas = {tool.get("function_path"): tool.get("input_schema", {}) for tool in files["tools"]}
    sources = {}
    for path in dict.fromkeys(re.findall(r'"(tools\.[\w.]+)"', json.dumps(files))):
        module, _, name = path.rpartition(".")
        stub = f"def {name}({', '.join(schemas.get(path, ()))}): ...\n"
        defines = rf"def {name}\(|\n{name} = "
        file = module.replace(".", "/") + ".py"
        sources[file] = sources.get(file, "") + next((code for code in shown if re.search(defines, code)), stub)
    return sources


@pytest.mark.parametrize("block", CONFIG, ids=str)
def test_a_config_block_loads(block, tmp_path):
    files = with_neighbours(block)
    triggers = {key: files.pop(key) for key in ("schedules", "hooks", "notify") if key in files}
    add_what_it_refers_to(**files)
    beside = [other for other in BLOCKS if (other.page, other.section) == (block.page, block.section)]
    written = modules(block.page, files) | {other.file: other.text for other in beside if other.language == "markdown"}
    written["config/nodes.json"] = json.dumps({"nodes": files["nodes"], **triggers})
    if "apis" in files:
        written |= {"config/tools.json": block.text, "specs/shop.yaml": json.dumps(SHOP)}
    config = load(
        tmp_path, files["nodes"], files["tools"], files["models"], files["mcp_servers"], files=written, env=VARIABLES
    ).config
    assert set(config.nodes) == {node["id"] for node in files["nodes"]}
    assert set(config.mcp_servers) == set(files["mcp_servers"])


def ag_ui_resume(block, root):
    (entry,) = RunAgentInput.model_validate_json(block.text).resume
    assert Verdict.model_validate(entry.payload).approved


def eval_cases(block, root):
    tools = [{"name": name, "function_path": f"own.code.{name}"} for name in ("order_history", "refund")]
    nodes = [agent("boss", agents=["customer_agent"]), agent("customer_agent", tools=["order_history", "refund"])]
    code = "def order_history(customer_id: int): ...\ndef refund(): ..."
    blueprint = load(root, nodes, tools, code=code, files={"evals/cases.json": block.text})
    assert len(load_cases([root / "evals"], blueprint, Settings(root=root, env={}))) == 2


def paused_reply(block, root):
    (approval,) = json.loads(block.text)["run"]["approvals"]
    write(root, [agent("billing", tools=["pay"])], [PAY], code="def pay(amount: int): ...")
    with TeamClient(ScriptedModel({"billing": [call("pay", amount=250)]}), root=root) as team:
        run = team.ask("billing", "Pay 250.")["run"]
    assert run["status"] == json.loads(block.text)["run"]["status"]
    assert run["approvals"] == [approval | {name: run["approvals"][0][name] for name in ("id", "call_id")}]


OTHERS = {
    ("durability.md", "Ask a person first"): paused_reply,
    ("clients.md", "Approvals as interrupts"): ag_ui_resume,
    ("evals.md", "Score the team"): eval_cases,
}


@pytest.mark.parametrize("block", [block for block in JSON if not kind(block)], ids=str)
def test_other_json_is_accepted(block, tmp_path):
    assert (block.page, block.section) in OTHERS, f"Add a check of {block} to OTHERS."
    OTHERS[block.page, block.section](block, tmp_path)
