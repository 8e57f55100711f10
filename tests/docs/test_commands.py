"""Runs the manual's commands and Python in a rendered `store` project, with the offline model."""

import base64
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import httpx
import pytest

from teamwright.cli.main import main
from tests.support.docs_pages import BLOCKS, SHELLS, TUTORIAL, Shell, assert_shows, reader_environment

pytestmark = pytest.mark.skipif(not (shutil.which("bash") and shutil.which("curl")), reason="needs bash and curl")

COMMANDS_NOT_RUN = {
    r"make |python -m pytest -n": "It runs these tests, or installs packages",
    r".*pip install|python3 -m venv": "It needs a package index",
    r"python -m benchmarks\.": "It takes minutes, on an idle machine",
    r"pytest$": "starters/test_starters.py runs it in each starter",
    r"docker |curl .*/api/agents .*Bearer": "It needs a Docker engine",
    r"export |RATE_LIMIT=|REDIS_URL=": "It only sets a variable",
    r".*uvicorn .*0\.0\.0\.0": "It listens on every interface, with a database that the reader supplies",
    r"python -m teamwright (serve|worker|logs --follow)": "It runs until stopped",
    r"python -m teamwright copy-store .*USER:PASSWORD": "It needs the reader's PostgreSQL",
    r"python web/main\.py": "It runs until stopped. The README's form of it starts the server of these tests",
}
BLOCKS_NOT_RUN = {
    ("deployment.md", "Metrics", "yaml"): "Prometheus's own config",
    ("widget.md", "Put the chat on your own site", "html"): "It needs a browser",
    ("widget.md", "Renew the token", "html"): "It needs a browser and the reader's back end",
}
# Python runs here. test_config.py loads the other two.
FILES = ("python", "json", "markdown")
MAKE_DEMO = "create-teamwright demo --starter store"
SERVE_DEMO = "OPENAI_MODEL=offline python demo/web/main.py"
CLI = "python -m teamwright "
PATIENT = {"timeout": 120, "trust_env": False}
ADDRESS = re.compile(r"(?:127\.0\.0\.1|localhost):8000")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def listed(block):
    return [key for key in BLOCKS_NOT_RUN if key == (block.page, block.section, block.language)]


def excused(command):
    return [pattern for pattern in COMMANDS_NOT_RUN if re.match(pattern, command)]


OTHERS = [block for block in BLOCKS if block.page != TUTORIAL and not listed(block)]
COMMANDS = [(block, *command) for block in OTHERS if block.language in SHELLS for command in block.commands()]
TO_RUN = [entry for entry in COMMANDS if not excused(entry[1]) and entry[1] not in (MAKE_DEMO, SERVE_DEMO)]


def cases(chosen):
    return pytest.mark.parametrize(
        ("command", "shown"),
        [
            pytest.param(command, shown, id=f"{block} {command[:60]}")
            for block, command, shown in TO_RUN
            if chosen(command)
        ],
    )


def test_every_block_is_run_or_has_a_reason():
    assert [str(block) for block in OTHERS if block.language not in (*SHELLS, *FILES)] == []
    assert {key for block in BLOCKS for key in listed(block)} == set(BLOCKS_NOT_RUN)
    assert {pattern for _, command, _ in COMMANDS for pattern in excused(command)} == set(COMMANDS_NOT_RUN)
    assert {MAKE_DEMO, SERVE_DEMO} <= {command for _, command, _ in COMMANDS}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("manual"))
    shell.run(MAKE_DEMO)
    return shell.folder / "demo"


@pytest.fixture(scope="module")
def served(project, tmp_path_factory):
    root = shutil.copytree(project, tmp_path_factory.mktemp("served") / "demo")
    add_refunds(root)
    return root


@pytest.fixture(scope="module")
def address(served):
    """Of the server, which the README's command starts on a free port."""
    setting, _, *arguments = SERVE_DEMO.split()
    env = reader_environment() | dict([setting.split("=")]) | {"PORT": "0"}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, *arguments], cwd=served.parent, env=env, **pipes) as server:
        try:
            printed = ""
            while not (found := re.search(r"running on http://(\S+)", printed)):
                line = server.stderr.readline()
                assert line, printed
                printed += line
            yield found[1]
        finally:
            server.kill()


@cases(lambda command: command.startswith("curl "))
def test_a_request_is_answered(command, shown, project, address):
    assert ADDRESS.search(command), "Only requests to the local server can be run."
    command = ADDRESS.sub(address, command)
    status = "completed"
    if "RUN_ID" in command:
        body = {"agent_name": "supervisor_agent", "message": "Refund 12."}
        command, status = with_ids(command, httpx.post(f"http://{address}/api/agent", json=body, **PATIENT).json()), ""
    output = Shell(project).run(command)
    assert_shows(output, shown)
    if re.search(r"/api/(agent|runs)\b|/ag-ui", command):
        assert f'"status":"{status}' in output
    elif "/api/tokens" in command:
        assert '"token":"' in output
    else:
        assert "error" not in json.loads(output)


@cases(lambda command: not command.startswith(("curl ", CLI)))
def test_a_shell_command_succeeds(command, shown, project, tmp_path):
    assert command.startswith(("cp ", "create-teamwright ")), "Run it here, or add it to COMMANDS_NOT_RUN."
    copy = shutil.copytree(project, tmp_path / "my_team")
    folder = copy if command.startswith("cp ") else tmp_path if "--upgrade" in command else copy / "tests"
    assert_shows(Shell(folder).run(command), shown)


@pytest.mark.parametrize("block", [block for block in OTHERS if block.language == "python"], ids=str)
def test_python_runs(block, project, request):
    code = block.text
    if ADDRESS.search(code):
        code = ADDRESS.sub(request.getfixturevalue("address"), code)
    is_test = "def test_" in code
    file = f"tests/test_block_{block.line}.py" if is_test else f"block_{block.line}.py"
    (project / file).write_text(code, encoding="utf-8")
    output = Shell(project, OPENAI_MODEL="offline").run(f"{'pytest' if is_test else 'python'} {file}")
    (project / file).unlink()
    assert "print(" not in code or "offline stand-in" in output


@pytest.fixture
def cli(project, tmp_path, monkeypatch, capsys):
    """Runs `python -m teamwright` in this process, since a new one spends seconds on imports."""
    root = shutil.copytree(project, tmp_path / "demo", ignore=shutil.ignore_patterns("teamwright*", "*.jsonl"))
    (root / "chart.png").write_bytes(base64.b64decode(PIXEL))
    (root / "question.txt").write_text("Which products are low on stock?", encoding="utf-8")
    monkeypatch.chdir(root)
    monkeypatch.setattr(os, "environ", reader_environment() | {"OPENAI_MODEL": "offline"})
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(command, code=0):
        command, sign, file = re.fullmatch(r"(.*?)(?: ([<>]) (\S+))?", command.removeprefix(CLI)).groups()
        monkeypatch.setattr(sys, "stdin", io.StringIO((root / file).read_text("utf-8") if sign == "<" else ""))
        with pytest.raises(SystemExit) as ended:
            main(["--project", str(root), *shlex.split(command)])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.out + printed.err
        return printed.out

    return run


def with_ids(command, paused):
    return command.replace("RUN_ID", paused["run"]["id"]).replace("APPROVAL_ID", paused["run"]["approvals"][0]["id"])


def add_refunds(root):
    """The tool that the pages' approvals and eval cases speak of, and cases that the offline model can pass."""
    (root / "tools/refunds.py").write_text('def refund(amount: int) -> str:\n    "Gives a refund."\n    return "R-1"\n')
    tools, nodes = (json.loads((root / f"config/{name}.json").read_bytes()) for name in ("tools", "nodes"))
    tools["tools"].append({"name": "refund", "function_path": "tools.refunds.refund", "approval": True})
    nodes["nodes"][0]["tools"] = ["refund"]
    case = {"name": "refund", "message": "Refund 12.", "results": {"refund": "R-1"}, "expect": {"approvals": "refund"}}
    (root / "evals/store.json").unlink()
    for name, content in {"config/tools": tools, "config/nodes": nodes, "evals/sales": {"cases": [case]}}.items():
        (root / f"{name}.json").write_text(json.dumps(content))


@cases(lambda command: command.startswith(CLI))
def test_a_teamwright_command_succeeds(command, shown, cli, tmp_path):
    if "RUN_ID" in command or " eval" in command:
        add_refunds(tmp_path / "demo")
    if "RUN_ID" in command:
        command = with_ids(command, json.loads(cli("ask --json 'Refund 12.'", code=3)))
    if "--compare" in command:
        cli(command.replace("--compare", "--save"))
    if command.endswith(" check"):
        os.environ |= {"OPENAI_MODEL": "", "OPENAI_API_KEY": "sk-never-sent"}
    assert_shows(cli(command), shown)
