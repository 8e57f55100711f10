# ruff: noqa: F811
import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from teamwright.cli import logs
from teamwright.cli.log_files import LogReader
from teamwright.errors import ModelError
from teamwright.models.base import Reply
from teamwright.testing import TeamClient, call, say
from tests.support.command_line import looking_up, paying, shop, team  # noqa: F401
from tests.support.configs import agent
from tests.support.rendering import CHECKOUT

NASTY = "[bold]x[/bold] \x1b]0;title\x07 \x1b[2J \x9b \u202e \r é"


def assert_only_text(text):
    assert "[bold]x[/bold]" in text
    assert not set(text) & set("\x1b\x07\x9b\u202e\r")


@contextmanager
def process(shop, *arguments, options=(), **env):
    """The real command, from an unrelated folder."""
    command = [sys.executable, *options, CHECKOUT / "src" / "teamwright", "--project", shop.root, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    env = {**os.environ, "OPENAI_MODEL": "offline", **env}
    with subprocess.Popen(command, cwd=shop.root.parent, env=env, encoding="utf-8", **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def read_until(stream, text):
    seen = ""
    while text not in seen:
        line = stream.readline()
        assert line, seen
        seen += line
    return seen


def test_check_says_what_it_found_without_the_heavy_imports(shop):
    with process(shop, "check", options=["-X", "importtime"]) as child:
        out, err = child.communicate()
    assert (child.returncode, out.splitlines()[0]) == (0, "No problems: 3 agents, 4 tools.")
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert "typer" in imported and not imported & {"langchain_core", "openai", "mcp", "sqlalchemy", "fastapi"}


def test_check_reports_the_environment_and_the_config_together(shop):
    shop.configure(team(research={"tools": ["lokup"]}))
    os.environ |= {"PORT": "eighty", "DATABASE_URL": "mysql://localhost/shop"}
    ran = shop.run("check")
    assert ran.code == 1 and "3 problems" in ran.err
    assert all(word in ran.err for word in ("PORT", "'mysql' is not supported", "Did you mean 'lookup'"))


def test_check_notes_roles_that_no_key_has(shop):
    os.environ |= {"API_KEYS": "sam:sam-secret", "ROLES": "sam:staff,sma:admin"}
    ran = shop.run("check")
    assert ran.code == 0 and "roles to 'sma'" in ran.out and "'sam'" not in ran.out


def test_ask_puts_only_the_answer_on_stdout(shop):
    script = looking_up()
    script["research"][0] = Reply("Let me look.", calls=[call("lookup", item="tea")])
    shop.script(script)
    ran = shop.run("ask", "How", "much?")
    assert (ran.code, ran.out) == (0, "It costs 5.\n")
    assert "boss -> research: Do it." in ran.err and 'research calls lookup {"item":"tea"}' in ran.err
    assert shop.model.prompts[0].messages[0].text == "How much?"


def test_a_terminal_gets_the_text_as_it_comes_and_only_once(shop, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True, raising=False)
    script = looking_up()
    script["research"][0] = Reply("Let me look.", calls=[call("lookup", item="tea")])
    shop.script(script)
    assert shop.run("ask", "How much?").out == "Let me look.\nIt costs 5.\n"


def test_ask_passes_on_the_agent_the_thread_and_images(shop, tmp_path):
    (tmp_path / "a.png").write_bytes(b"png")
    model = shop.script({"research": [say("One."), say("Two.")]})
    shop.run("ask", "-", "--agent", "research", "--thread", "t", "--image", tmp_path / "a.png", stdin="First\nline")
    assert shop.run("ask", "Second", "-a", "research", "--thread", "t", "--json").json["output"] == "Two."
    assert model.prompts[0].messages[0].images == ["data:image/png;base64,cG5n"]
    assert [message.text for message in model.prompts[1].history] == ["First\nline", "One."]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", "Hi", "--agent", "reserch"], "Did you mean 'research'"),
        (["ask", "Hi", "--image", "gone.png"], "cannot be read"),
        (["ask", " "], "message: it is empty"),
        (["runs", "show", "abc"], "There are no runs"),
        (["runs", "edit", "abc", "--arguments", "{"], "not JSON"),
    ],
)
def test_a_wrong_command_is_refused_with_its_cause(shop, arguments, cause):
    ran = shop.run(*arguments)
    assert ran.code == 2 and cause in ran.err and not ran.out


def test_ask_does_not_guess_between_top_agents(shop):
    shop.configure([agent("one"), agent("two")])
    assert "Choose from: one, two" in shop.run("ask", "Hi").err


def test_a_failed_run_exits_with_1(shop):
    def fail(_):
        raise ModelError("The model is down.")

    shop.script({"boss": [fail]})
    ran = shop.run("ask", "Hi")
    assert (ran.code, ran.out) == (1, "") and "model_error: The model is down." in ran.err


@pytest.mark.parametrize(
    ("typed", "effects", "told"),
    [
        ("Y\r\n", ["pay 10"], "R-10"),
        ("\na smaller amount\nr too much\n", [], "too much"),
        ('e {"amount": "x"}\ne {\nedit\n{"amount": 3}\n', ["pay 3"], "edited"),
    ],
)
def test_ask_takes_decisions_from_stdin(shop, typed, effects, told):
    model = shop.script(paying(10))
    ran = shop.run("ask", "Pay", stdin=typed)
    assert (ran.code, ran.out, shop.effects) == (0, "Done.\n", effects)
    assert told in model.prompts[-1].messages[-1].text


def test_at_the_end_of_input_the_run_stays_paused_and_the_printed_command_resumes_it(shop):
    shop.script(paying(1, 2))
    ran = shop.run("ask", "Pay", stdin="a\n")
    assert (ran.code, ran.out, len(shop.effects)) == (3, "", 1)
    command = ran.err.split()[-4:]
    resumed = shop.run(*command, "--by", "ops")
    assert (resumed.code, resumed.out, sorted(shop.effects)) == (0, "Done.\n", ["pay 1", "pay 2"])
    events = shop.run("runs", "show", command[2], "--json").json["events"]
    first, second = (event["by"] for event in events if event["type"] == "decision")
    assert first.startswith("cli") and second == "ops"
    assert "already decided" in shop.run(*command).err


def test_runs_decides_for_any_caller_and_never_guesses_which_approval(shop):
    env = {"DATABASE_URL": "", "API_KEYS": "other:0123456789"}
    with TeamClient(shop.script({"billing": paying(1, 2)["billing"][:1]}), root=shop.root, env=env) as client:
        client.http.headers["Authorization"] = "Bearer 0123456789"
        run = client.ask("billing", "Pay")["run"]
    assert "Several approvals are open" in shop.run("runs", "approve", run["id"]).err
    assert "wants to call pay" in shop.run("runs", "show", run["id"]).out
    shop.script({"billing": [say("Done.")]})
    assert shop.run("runs", "reject", run["id"], run["approvals"][0]["id"]).code == 3
    assert shop.run("runs", "edit", run["id"], "--arguments", '{"amount": 7}').out == "Done.\n"
    assert shop.effects == ["pay 7"]
    assert [reply["run"]["id"] for reply in shop.run("runs", "--caller", "other", "--json").json] == [run["id"]]


def test_runs_lists_and_cancels_with_no_key_and_a_broken_config(shop):
    assert shop.run("runs").err == "No runs.\n" and not (shop.root / "database").exists()
    done, paused = shop.ask(looking_up()), shop.ask(paying(10))
    del os.environ["OPENAI_API_KEY"]
    (shop.root / "config/nodes.json").write_text("{")
    listed = shop.run("runs", "list", "--status", "awaiting_approval").out
    assert paused in listed and done not in listed
    assert shop.run("runs", "cancel", paused).code == 0
    assert "cancelled" in shop.run("runs", "-n", "1").out
    assert "billing  cancelled" in shop.run("logs", "--run", paused).out
    assert "already completed" in shop.run("runs", "cancel", done).err


def test_ctrl_c_cancels_the_run(shop):
    async def interrupt(_):
        signal.raise_signal(signal.SIGINT)
        await asyncio.Event().wait()

    shop.script({"boss": [interrupt]})
    assert shop.run("ask", "Hi").code == 130
    assert shop.run("runs", "--json").json[0]["run"]["status"] == "cancelled"


def test_chat_keeps_a_thread_until_told_otherwise(shop):
    model = shop.script({"billing": [call("pay", amount=1), say("One."), say("Two."), say("Three.")]})
    ran = shop.run("chat", "--agent", "billing", stdin="Pay\na\n\nAgain\n/new\nFresh\n/exit\nUnread\n")
    assert (ran.code, ran.out) == (0, "One.\nTwo.\nThree.\n")
    earlier = [[said.text for said in prompt.history if said.role == "user"] for prompt in model.prompts]
    assert earlier == [[], [], ["Pay"], []]


def test_what_models_and_tools_write_stays_text(shop):
    shop.script(looking_up(NASTY, NASTY))
    ran = shop.run("ask", NASTY)
    run = shop.run("runs", "--json").json[0]["run"]
    assert run["message"] == NASTY
    for text in (ran.out, ran.err, *(shop.run(*c).out for c in (["runs"], ["runs", "show", run["id"]], ["logs"]))):
        assert_only_text(text)


def test_an_ascii_locale_loses_nothing(shop):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    with process(shop, "ask", "-a", "research", 'lookup the price of "thé"', **ascii_only) as child:
        out, err = child.communicate()
    assert child.returncode == 0, err
    assert shop.effects == ["lookup thé"] and r"th\xe9 costs 5" in out


def test_graph_escapes_what_mermaid_would_read(shop):
    del os.environ["OPENAI_API_KEY"]
    routes = [{"match": '"]|<b>', "to": "end"}]
    nodes = [agent("top", agents=["end", "line"], routes=routes), agent("end", tools=["pay"], review={"by": "_x_"})]
    shop.configure([*nodes, agent("line", steps=["end"]), agent("_x_")])
    assert [line.strip() for line in shop.run("graph").out.splitlines()] == [
        *("flowchart TD", 'a0{{"top"}}', 'a1["end"]', 'a2[["line"]]', 'a3["#95;x#95;"]', 't0(["pay (approval)"])'),
        *('a0 -->|"/#34;#93;#124;#60;b#62;/"| a1', "a0 --> a2", 'a1 -->|"review"| a3', "a1 -.- t0"),
        'a2 -->|"step 1"| a1',
    ]
    assert "pay" not in shop.run("graph", "--no-tools").out


def test_logs_filters(shop):
    shop.ask(looking_up("nothing"))
    second = shop.ask(looking_up("thé"))

    def found(*options):
        return [json.loads(line) for line in shop.run("logs", "--json", *options).out.splitlines()]

    assert [line["agent_name"] for line in found("--run", second)] == ["research", "research", "boss"]
    assert [line["request"] for line in found("--status", "error")] == [{"item": "nothing"}]
    assert [line["run_id"] for line in found("--grep", "THÉ") + found("--type", "tool", "-n", 1)] == [second] * 2


def log_line(number):
    line = {"type": "agent", "run_id": f"run{number}", "agent_name": "a", "status": "completed"}
    return json.dumps({**line, "end_time": f"2027-01-01T00:00:0{number}+00:00", "duration_seconds": 0}) + "\n"


def test_follow_misses_and_repeats_nothing_across_rotations(shop, monkeypatch):
    path = shop.root / "logs/agent_logs.jsonl"
    path.parent.mkdir()
    path.write_text(log_line(1) + "broken\n" + log_line(2) + log_line(3)[:9])

    def rotate_twice():
        with path.open("a") as file:
            file.write(log_line(3)[9:])
        path.rename(f"{path}.2")
        path.with_name(f"{path.name}.1").write_text(log_line(4))
        path.write_text(log_line(5))

    steps = iter([rotate_twice, lambda: None, lambda: signal.raise_signal(signal.SIGINT)])
    monkeypatch.setattr(logs, "time", type("Clock", (), {"sleep": lambda _: next(steps)()}))
    out = shop.run("logs", "--follow", "-n", 1).out
    assert [word for word in out.split() if word.startswith("run")] == ["run2", "run3", "run4", "run5"]
    assert [line["run_id"] for line in LogReader(path).last(3, bool)] == ["run3", "run4", "run5"]


def test_serve_reloads_and_keeps_the_last_good_config(shop):
    shop.configure(models={"boss": {"prompt_file": "prompts/boss.md"}}, files={"prompts/boss.md": "Lead."})
    with process(shop, "serve", "--port", "0", "--reload") as child:
        url = read_until(child.stderr, "Uvicorn running on").split("running on ")[1].split()[0]
        (shop.root / "prompts/boss.md").write_text("{{ broken")
        assert "invalid Jinja" in read_until(child.stderr, "Still serving the last good config.")
        assert len(httpx.get(f"{url}/api/agents", trust_env=False).json()["agents"]) == 3
        shop.configure([agent("solo")])
        read_until(child.stderr, "Reloaded the config.")
        assert [found["id"] for found in httpx.get(f"{url}/api/agents", trust_env=False).json()["agents"]] == ["solo"]


def test_a_worker_takes_over_a_dead_run_in_a_copied_store(shop):
    with process(shop, "ask", "-a", "billing", "hang") as child:
        read_until(child.stderr, "calls hang")
    assert "tw_runs: 1 row" in shop.run("copy-store", "sqlite:///database/teamwright.sqlite", "sqlite:///b.sqlite").out
    os.environ["DATABASE_URL"] = "sqlite:///b.sqlite"
    with process(shop, "worker") as child:
        while not (approvals := shop.run("runs", "--json").json[0]["run"]["approvals"]):
            assert child.poll() is None
            time.sleep(0.1)
    assert approvals[0]["kind"] == "unknown_outcome"


def test_runs_are_decided_cancelled_and_replayed_on_postgres(shop, postgres_url):
    os.environ["DATABASE_URL"] = postgres_url
    dropped, kept = shop.ask(paying(1)), shop.ask(paying(2))
    assert shop.run("runs", "cancel", dropped).code == 0
    assert (shop.run("runs", "approve", kept).out, shop.effects) == ("Done.\n", ["pay 2"])
    assert [reply["run"]["status"] for reply in shop.run("runs", "--json").json] == ["completed", "cancelled"]
    assert "No difference" in shop.run("replay", kept).out
