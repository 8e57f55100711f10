"""A feature that a team does not configure costs it no import and no query."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import teamwright
from tests.support.configs import agent
from tests.support.teams import write

# It has a process of its own, since other tests import everything.
PROGRAM = """
import gc, json, sys
from sqlalchemy import Pool, event
from teamwright.config.models import ModelSpec
from teamwright.models.prices import metered
from teamwright.testing import ScriptedModel, TeamClient, call, delegate, say

statements = []
event.listen(Pool, "connect", lambda connection, _: connection.set_trace_callback(statements.append))
script = {"boss": [delegate("a", final=True)] * 3, "a": [call("lookup", key="bill"), say("Done.")] * 3}
turns = []
with TeamClient(model := ScriptedModel(script), root=sys.argv[1]) as team:
    gc.disable()
    for _ in range(2):
        start = len(statements)
        assert team.ask("boss", "Look it up.", identifier="sam")["output"] == "Done."
        turns.append(statements[start:])
    streamed = team.http.post("/api/agent", json={"agent_name": "boss", "message": "Look it up.", "stream": True})
    assert '"delta"' in streamed.text
model.prompts.clear()  # They refer to their runs.

cost = metered(ModelSpec(model="gpt-4o-mini"), 100, 10).cost_usd
kept = {name: sum(type(one).__name__ == name for one in gc.get_objects()) for name in ("Run", "ModelInfo")}
modules = list(sys.modules)

# What was left out is whole for code that wants it.
import langgraph.runtime, langgraph_sdk.auth.types, langsmith.types.run_select_field
assert langgraph_sdk.get_client and langgraph_sdk.auth.types.BaseUser is langgraph.runtime.BaseUser
assert langsmith.types.Run and langsmith.types.run_select_field.RunSelectField
print(json.dumps(dict(modules=modules, turns=turns, cost=cost, kept=kept)))
"""
UNUSED_PACKAGES = """a2a ag_ui alembic bs4 cronsim jinja2 jsonschema jwt langchain langchain_openai
limits lxml markdown_it mcp numpy openai openpyxl procrastinate prometheus_client psycopg pypdf regex snowballstemmer
standardwebhooks typer yaml"""
# LangGraph's imports would bring these.
UNUSED_BY_LANGGRAPH = "httpx langgraph_sdk langsmith.types pygments rich"
UNUSED_FEATURES = """agents.graph agents.middleware agents.remote api.identity api.signatures cli evals models.langchain
observe.spans routing runs.triggers.notifications runs.uploads search toolbox.mcp toolbox.openapi"""
# These come with the clock, and not with a request: due work, runs of dead processes, metrics and expired notes.
CHORES = re.compile(r".*min\(tw_due|SELECT tw_runs.id, tw_runs.owner|.*tw_notes.*('counters'|expires_at <)")
TABLE = re.compile(r"\btw_\w+")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    write(root := tmp_path_factory.mktemp("plain"), [agent("boss", agents=["a"]), agent("a", tools=["lookup"])])
    checkout = Path(__file__).parents[1]
    paths = f"import sys; sys.path[:0] = {[str(checkout), str(Path(teamwright.__file__).parents[1])]}"
    ran = subprocess.run([sys.executable, "-c", paths + PROGRAM, root], capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def kinds_of(statements):
    own = [" ".join(sql.split()) for sql in statements if TABLE.search(sql)]
    return {f"{sql.split()[0]} {TABLE.search(sql)[0]}" for sql in own if not CHORES.match(sql)}


def test_it_imports_no_optional_package_or_feature(served):
    unused = {*UNUSED_PACKAGES.split(), *(f"teamwright.{name}" for name in UNUSED_FEATURES.split())}
    assert unused & set(served["modules"]) == set()


def test_it_imports_only_what_langgraph_uses(served):
    assert set(UNUSED_BY_LANGGRAPH.split()) & set(served["modules"]) == set()


def test_a_turn_runs_only_the_statements_that_every_team_needs(served):
    first, second = map(kinds_of, served["turns"])
    assert first == {"INSERT tw_threads", "INSERT tw_runs", "INSERT tw_events", "INSERT tw_usage", "UPDATE tw_runs"}
    assert second - first == {"UPDATE tw_threads", "SELECT tw_runs", "SELECT tw_summaries", "SELECT tw_files"}


def test_a_finished_run_is_freed_without_a_collection(served):
    assert served["kept"]["Run"] == 0


def test_only_the_prices_of_its_own_models_are_kept(served):
    assert served["cost"] > 0
    assert served["kept"]["ModelInfo"] == 1
