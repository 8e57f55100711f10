"""The real config, server, tools and database, with only the model scripted."""

import io
import json
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from teamwright.testing import ScriptedModel, TeamClient, call, delegate, say
from tools.analyst.people import SAMPLE
from tools.database import query

PEOPLE = json.loads(SAMPLE.read_text("utf-8"))["results"]
BY_COUNTRY = "SELECT country, count(*) AS people FROM person GROUP BY country"


@pytest.fixture(autouse=True)
def local_data(monkeypatch):
    """Set to nothing, so that `.env` cannot lead a test to your database."""
    monkeypatch.setenv("ANALYST_DATABASE_URL", "")
    monkeypatch.setenv("PEOPLE_API_URL", "")


@pytest.fixture
def own_database(tmp_path, monkeypatch):
    file = tmp_path / "own.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.executescript("CREATE TABLE sale (region, total); INSERT INTO sale VALUES ('North', 2.5), (NULL, 4);")
    monkeypatch.setenv("ANALYST_DATABASE_URL", f"sqlite:///{file}")
    return file


@pytest.fixture
def people_api(monkeypatch):
    """Stands in for randomuser.me. Tests set its `reply` and read its `paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(server.reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        monkeypatch.setenv("PEOPLE_API_URL", f"http://127.0.0.1:{server.server_port}/api/")
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def results_of(agent, *calls):
    """Has one agent make the calls in turn."""
    with TeamClient(ScriptedModel({agent: [*calls, say("Done.")]})) as team:
        return team.tool_results(team.ask(agent, "Go."))


def drawn(team, result):
    """The numbers in a chart, by label."""
    picture = Image.open(io.BytesIO(team.http.get(result["result"]["url"]).content))
    assert picture.format == "PNG"
    chart = json.loads(picture.info["Description"])
    return dict(zip(chart["labels"], chart["series"][0]["values"], strict=True))


def test_one_request_loads_counts_and_draws():
    model = ScriptedModel(
        {
            "supervisor_agent": [delegate("extractor"), delegate("analyzer"), delegate("visualizer"), say("Drawn.")],
            "extractor": [call("load_people", count=30), say("Added 30.")],
            "analyzer": [call("describe_schema"), call("run_sql", query=BY_COUNTRY), say("Counted.")],
            "visualizer": [call("chart_query", query=BY_COUNTRY), say("Here it is.")],
        }
    )
    expected = Counter(person["location"]["country"] for person in PEOPLE[:30])
    with TeamClient(model) as team:
        reply = team.ask("supervisor_agent", "Load 30 people and chart them by country.")
        _, schema, counted, chart = team.tool_results(reply)
        assert drawn(team, chart) == expected
    assert reply["output"] == "Drawn."
    assert "person(" in schema["result"]["schema"]
    assert dict(counted["result"]["rows"]) == expected
    assert query("SELECT name, country, gender FROM person ORDER BY id") == [
        {"name": f"Person {number:03}", "country": person["location"]["country"], "gender": person["gender"]}
        for number, person in enumerate(PEOPLE[:30], 1)
    ]


def test_loading_again_adds_other_people_until_the_sample_runs_out():
    results = results_of("extractor", *(call("load_people", count=200) for _ in range(3)))
    assert [result["result"]["inserted"] for result in results] == [200, 100, 0]
    assert ["note" in result["result"] for result in results] == [False, True, True]
    assert query("SELECT count(DISTINCT name) AS people FROM person") == [{"people": 300}]


def test_people_come_from_the_api_if_one_is_set(people_api):
    people_api.reply = {"results": [PEOPLE[0] | {"location": {"country": "Côte d'Ivoire"}}]}
    results_of("extractor", call("load_people", count=1))
    assert people_api.paths == ["/api/?results=1"]
    assert query("SELECT name, country FROM person") == [{"name": "Person 001", "country": "Côte d'Ivoire"}]


def test_a_reply_in_another_format_adds_nobody(people_api):
    people_api.reply = {"results": [PEOPLE[0], PEOPLE[1] | {"location": {}}]}
    (result,) = results_of("extractor", call("load_people"))
    assert "results.1.location.country" in result["result"]
    assert query("SELECT * FROM person") == []


def test_the_analyzer_reads_its_error_and_corrects_the_query():
    def correct(prompt):
        assert "no such column: nation" in prompt.messages[-1].text
        return call("run_sql", query=BY_COUNTRY)

    results = results_of("analyzer", call("run_sql", query="SELECT nation FROM person"), correct)
    assert [result["status"] for result in results] == ["error", "ok"]


@pytest.mark.parametrize(("agent", "tool"), [("analyzer", "run_sql"), ("visualizer", "chart_query")])
def test_queries_cannot_write(own_database, agent, tool):
    before = own_database.read_bytes()
    (result,) = results_of(agent, call(tool, query="DELETE FROM sale RETURNING *"))
    assert result["status"] == "error"
    assert own_database.read_bytes() == before


def test_one_setting_points_the_team_at_your_database(own_database):
    before = own_database.read_bytes()
    with TeamClient(
        ScriptedModel({"visualizer": [call("chart_query", query="SELECT * FROM sale"), say("Ok.")]})
    ) as team:
        (chart,) = team.tool_results(team.ask("visualizer", "Chart sales."))
        assert drawn(team, chart) == {"North": 2.5, "(none)": 4}
    assert own_database.read_bytes() == before


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_your_database_is_written_only_with_approval(own_database, decision):
    before = own_database.read_bytes()
    model = ScriptedModel({"extractor": [call("load_people"), call("load_people_with_approval"), say("Done.")]})
    with TeamClient(model) as team:
        reply = team.ask("extractor", "Load people.")
        assert own_database.read_bytes() == before
        team.decide(reply, decision)
    assert (b"Person 050" in own_database.read_bytes()) == (decision == "approve")


def test_what_cannot_be_charted_is_explained():
    problems = {
        BY_COUNTRY: "no rows",
        "SELECT 1": "a column of labels",
        "SELECT 1, 'text' AS word": "'word' does not",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 201) SELECT i, i FROM n": "too long",
    }
    results = results_of("visualizer", *(call("chart_query", query=sql) for sql in problems))
    for result, problem in zip(results, problems.values(), strict=True):
        assert problem in result["result"]


def test_the_offline_stand_in_uses_all_three_agents():
    with TeamClient() as team:
        reply = team.ask("supervisor_agent", "Load 50 people, then count them by country, then draw a bar chart.")
        _, counted, chart = team.tool_results(reply)
        expected = Counter(person["location"]["country"] for person in PEOPLE[:50])
        assert drawn(team, chart) == dict(counted["result"]["rows"]) == expected


@pytest.mark.parametrize("question", ["Who is the oldest person?", "How many people live in Norway?", "Delete people"])
def test_the_offline_stand_in_runs_nothing_for_what_it_cannot_answer(question):
    with TeamClient() as team:
        assert team.tool_results(team.ask("supervisor_agent", question)) == []
