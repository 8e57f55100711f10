"""Erasing a caller, or one of the people for whom it asks."""

import json
import logging
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from concurrent_log_handler import ConcurrentRotatingFileHandler
from sqlalchemy import event, select

from teamwright.observe.log_erasure import remove_lines
from teamwright.store.records import digest
from teamwright.store.tables import due, metadata, notes, summaries
from teamwright.testing import SUMMARY_AGENT, ScriptedModel, call, say
from tests.support import triggers
from tests.support.configs import agent
from tests.support.ledger_tools import RAN
from tests.support.teams import begin, echo, serve, until

pytest_plugins = ["tests.support.databases"]
NODES = [agent("a", tools=["memory", "lookup", "pay", "hang"])]
TOOLS = {"memory": {"builtin": "memory"}, "lookup": {"cache_seconds": 600}}
CAT = "import sys; [sys.stdout.buffer.write(open(name, 'rb').read()) for name in sys.argv[1:]]"


class Obedient:
    """Calls the tool that the message names, with the rest of the message."""

    async def reply(self, prompt, listener=None):
        if len(prompt.messages) > 1:
            return echo(prompt)
        tool, _, text = prompt.messages[0].text.partition(" ")
        arguments = {"memory": {"key": "k", "text": text}, "lookup": {"key": text}, "pay": {"amount": 1}}
        reply = say("")
        reply.calls = [call(tool, **arguments.get(tool, {}))]
        return reply


@pytest.fixture
def team(tmp_path, database_url):
    with serve(tmp_path, NODES, Obedient(), TOOLS, DATABASE_URL=database_url, LOG_DIR=str(tmp_path / "logs")) as served:
        yield served


def kept(team):
    """All the text in the database's rows and files, and in the logs."""
    with team.runtime.store.database.engine.connect() as connection:
        rows = [connection.execute(table.select()).all() for table in metadata.sorted_tables]
    # Closing a file of SQLite's would drop the locks that this process has on it.
    files = [str(file) for file in team.runtime.settings.root.rglob("*") if file.is_file()]
    copied = subprocess.run([sys.executable, "-c", CAT, *files], capture_output=True, check=True).stdout
    return str([[tuple(row) for row in table] for table in rows]) + copied.decode("latin-1")


def talk(client, word, **body):
    """Leaves the word in a deleted thread, a memory, a cached result, a decision and feedback."""
    gone = client.ask("a", f"memory {word}", **body)["run"]
    assert client.http.delete(f"/api/threads/{gone['thread_id']}").is_success
    run = client.ask("a", f"lookup {word}", **body)["run"]
    assert client.http.post(f"/api/runs/{run['id']}/feedback", json={"rating": "down", "comment": word}).is_success


def test_a_caller_is_erased_and_no_other(team):
    name = "user:shop:a/b:c?d"
    ann, bob = team.as_caller(name), team.as_caller("user:shop:a")
    talk(ann, "Larkspur", identifier="home")
    talk(bob, "Foxglove", identifier="home")
    begin(ann, "a", "hang Larkspur")
    until(lambda: ("hang", None) in RAN)
    assert "Larkspur" in kept(team)
    path = f"/api/callers/{quote(name)}"
    assert [c.http.delete(path).status_code for c in (ann, bob, team.as_caller("shop2"))] == [403] * 3
    erased = team.as_caller("shop").http.delete(path).json()
    assert erased == {"threads": 2, "runs": 2, "notes": 2, "log_lines": 6}
    until(lambda: ("hang", "stopped") in RAN)
    assert "Larkspur" not in kept(team)
    assert "Foxglove" in bob.ask("a", "memory", identifier="home")["output"]
    assert "Foxglove" in (team.runtime.settings.log_dir / "tool_logs.jsonl").read_text(encoding="utf-8")
    assert {row["caller"]: row["runs"] for row in team.http.get("/api/usage").json()["usage"]}[name] == 3


def test_no_statement_is_built_for_each_thread(team):
    built = []
    for threads in (1, 10):
        for number in range(threads):
            team.ask("a", "lookup key", identifier="ann", thread_id=f"t{number}")
        built.append(statements := set())
        note = lambda connection, statement, *_, seen=statements: seen.add(statement)  # noqa: E731
        event.listen(team.runtime.store.database.engine, "before_execute", note)
        assert team.http.delete("/api/callers/local", params={"identifier": "ann"}).json()["threads"] == threads
        event.remove(team.runtime.store.database.engine, "before_execute", note)
    # Housekeeping may run a few of its own meanwhile.
    assert 10 < len(built[1]) < len(built[0]) + 9


@pytest.mark.parametrize("field", ["identifier", "user_id"])
def test_a_key_erases_one_of_its_own_customers(team, field):
    shop = team.as_caller("shop")
    for who, word in (("17", "Larkspur"), ("18", "Foxglove")):
        body = {"identifier": who} if field == "identifier" else {"user": {"id": int(who)}}
        talk(shop, word, **body)
        shop.decide(shop.ask("a", "pay", **body), "reject", reason=word)
    assert shop.http.delete("/api/callers/shop").status_code == 403
    assert team.as_caller("other").http.delete("/api/callers/shop", params={field: "17"}).status_code == 403
    assert shop.http.delete("/api/callers/shop", params={field: "17"}).json()["notes"] == 2
    left = kept(team)
    assert "Larkspur" not in left and "Foxglove" in left
    assert [row["comment"] for row in shop.http.get("/api/feedback").json()["feedback"]] == ["Foxglove"]


@pytest.mark.parametrize("query", ["identifier=", "identifer=17", "identifier=1&user_id=1"])
def test_a_slip_does_not_erase_the_whole_caller(team, query):
    team.ask("a", "lookup x")
    assert team.http.delete(f"/api/callers/local?{query}").status_code == 422
    assert len(team.http.get("/api/runs").json()["runs"]) == 1


def test_what_format_0001_kept_is_erased_too(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.sqlite", isolation_level=None)) as database:
        database.executescript((Path(__file__).parents[1] / "store/formats/0001.sql").read_text(encoding="utf-8"))
        database.execute("PRAGMA secure_delete=OFF")
        owners = {"Known": ("local", "customer-017"), "Orphan": ("local", "lost"), "Others": ("bob", "lost")}
        for word, owner in {**owners, "Deleted" * 2000: ("local", "x")}.items():
            row = digest("memory", *owner), digest("k"), json.dumps(["k", f"{word}-word"])
            database.execute("INSERT INTO tw_notes VALUES (?, ?, NULL, ?)", row)
        database.execute("DELETE FROM tw_notes WHERE value LIKE '%Deleted%'")
    assert b"DeletedDeleted" in (tmp_path / "old.sqlite").read_bytes()
    with serve(tmp_path, NODES, Obedient(), TOOLS, DATABASE_URL="sqlite:///old.sqlite") as team:
        assert "DeletedDeleted" not in kept(team)
        assert team.http.delete("/api/callers/local").json()["runs"] == 3
        assert "Known-word" not in kept(team)
        assert team.ask("a", "memory", identifier="lost")["output"] == '{"memories":{}}'
        assert "Others-word" in team.as_caller("bob").ask("a", "memory", identifier="lost")["output"]
        team.http.delete("/api/callers/bob")
        assert "-word" not in kept(team)


def test_lines_go_from_rotated_logs_and_a_writer_loses_none(tmp_path):
    log = ConcurrentRotatingFileHandler(tmp_path / "agent_logs.jsonl", maxBytes=40_000, backupCount=5)

    def write(caller, number):
        log.handle(logging.makeLogRecord({"msg": json.dumps({"caller": caller, "number": number})}))

    for number in range(1000):
        write("ann", number)
        write("bob", number)
    writer = threading.Thread(target=lambda: [write("bob", number) for number in range(1000, 4000)])
    writer.start()
    removed = remove_lines(tmp_path, "ann", lambda line: line["caller"] == "ann")
    writer.join()
    log.close()
    lines = [json.loads(line) for file in tmp_path.glob("agent_logs*") for line in file.read_bytes().splitlines()]
    assert removed == 1000 and sorted(line["number"] for line in lines) == list(range(4000))


def test_summaries_whole_results_doubts_and_unsent_notifications_are_erased(tmp_path, database_url):
    nodes = [agent("a", tools=["repeat", "lose"])]
    calls = [call("repeat", text="Larkspur ", times=20_000), call("lose")]
    script = {"a": [calls, *[say("Larkspur " * 150)] * 4], SUMMARY_AGENT: [say("Of Larkspur.")]}
    with triggers.receiver(503) as down:
        triggers.write(tmp_path, nodes, notify=[{"url": down.url, "on": ["completed"]}])
        (tmp_path / "config/openai_config.json").write_text('{"defaults": {"history_tokens": 1000}}')
        with triggers.server(tmp_path, ScriptedModel(script), DATABASE_URL=database_url) as team:

            def count(column):
                with team.runtime.store.database.engine.connect() as connection:
                    return len(connection.execute(select(column).where(column.is_not(None))).all())

            for _ in range(4):
                team.as_caller("user:shop:6").ask("a", "Larkspur", thread_id="t")
            until(lambda: count(summaries.c.body))
            assert (count(notes.c.caller), count(due.c.run_id)) == (2, 4)
            assert team.http.delete("/api/callers/user:shop:6").is_success
            assert "Larkspur" not in kept(team) and count(notes.c.caller) == 0
