"""Limits on a caller's rate and on a request's body."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamwright.api import forms
from teamwright.api.bodies import JsonGauge
from teamwright.errors import RequestError, TooLarge
from teamwright.testing import TeamClient
from tests.support.replicas import Obedient, begin, free_port, make_project

JSON = {"Content-Type": "application/json"}


def serving(root, **env):
    return TeamClient(Obedient(), root=make_project(root), env=env)


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("limits")) as team:
        yield team.http


@pytest.mark.parametrize("redis_is_down", [False, True])
def test_each_caller_has_a_rate_of_their_own(tmp_path, redis_is_down, caplog):
    redis = {"REDIS_URL": f"redis://127.0.0.1:{free_port()}"} if redis_is_down else {}
    with serving(tmp_path, API_KEYS="a:one,a:two,b:three", RATE_LIMIT="100/second; 3/hour", **redis) as team:
        keys = ["one", "wrong", "two", "one", "three", "two"]
        replies = [team.http.get("/api/runs", headers={"Authorization": f"Bearer {key}"}) for key in keys]
        assert team.http.get("/api/health").status_code == 200
    assert [reply.status_code for reply in replies] == [200, 401, 200, 200, 200, 429]
    assert 3000 < int(replies[-1].headers["Retry-After"]) <= 3600
    assert replies[-1].json()["error"]["code"] == "rate_limited"
    assert caplog.text.count("Redis failed") == redis_is_down


def test_runs_in_flight_are_limited(tmp_path):
    with serving(tmp_path, MAX_RUNS_IN_FLIGHT="1") as team:
        begin(team.http, "hold")
        refused = team.http.post("/api/runs", json={"agent_name": "clerk", "message": "note"})
        (tmp_path / "release").touch()
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")


@pytest.mark.parametrize("media_type", ["application/json", "text/plain"])
def test_a_large_body_is_refused_with_or_without_its_length(tmp_path, media_type):
    body = json.dumps({"agent_name": "clerk", "message": "x" * 2000}).encode()
    with serving(tmp_path, MAX_BODY_BYTES="1000") as team:
        for content in (body, iter([body[:900], body[900:]])):
            response = team.http.post("/api/agent", content=content, headers={"Content-Type": media_type})
            assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


@pytest.mark.parametrize("path", ["/api/agent", "/v1/chat/completions", "/mcp", "/ag-ui", "/api/markdown"])
@pytest.mark.parametrize(("unit", "status"), [(b"{},", 413), (b"0,", 413), (b'""', 413), (b"[", 413), (b"]", 422)])
def test_a_flood_of_tiny_values_is_refused_in_little_memory(http, path, unit, status):
    body = b'{"images":[' + unit * (24_000_000 // len(unit))
    tracemalloc.start()
    response = http.post(path, content=body, headers=JSON)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert response.status_code == status
    assert peak < len(body) * 1.5


def test_deep_nesting_and_utf16_are_refused_by_name(http):
    deep = http.post("/api/agent", content=b'{"message":' + b"[" * 101 + b"]" * 101 + b"}", headers=JSON)
    assert (deep.status_code, deep.json()["error"]["message"]) == (422, "The body is nested more than 100 levels deep.")
    wide = http.post("/api/agent", content='{"message": "a"}'.encode("utf-16"), headers=JSON)
    assert wide.status_code == 422 and "UTF-16" in wide.text


def test_thousands_of_bad_items_get_a_short_answer(http):
    response = http.post("/api/agent", json={"agent_name": "clerk", "message": "a", "images": ["x"] * 19_000})
    assert response.status_code == 422 and len(response.text) < 1000


def test_json_inside_a_message_is_only_text(http):
    response = http.post("/api/agent", json={"agent_name": "clerk", "message": "note\n" + '[{,"\\' * 39_000})
    assert response.json()["output"] == "done"


def weight(value):
    items = list(value.values()) if isinstance(value, dict) else value
    return max(1, len(items)) + sum(map(weight, items)) if isinstance(items, list) else 0


TEXT = st.text('\\"[]{},é')
VALUES = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=12)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(VALUES), st.integers(1, 9))
def test_values_are_counted_alike_wherever_the_body_is_cut(value, size):
    body = json.dumps(value).encode()

    def refusal(most):
        gauge = JsonGauge(most)
        try:
            for start in range(0, len(body), size):
                gauge.feed(body[start : start + size])
        except RequestError as error:
            return type(error)

    assert (refusal(weight(value)), refusal(weight(value) - 1)) == (None, TooLarge)


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize(
    "value",
    [b"NaN", b"1e400", b"9" * 30, b"9" * 5000, b'"\\ud83d"', b'"\xff"', b'1,"x":2', b"0.1"],
    ids=lambda value: str(value[:40]),
)
def test_a_body_is_read_alike_with_and_without_an_idempotency_key(http, mark, value):
    """Only a request with one is always read by FastAPI."""
    body = mark + b'{"agent_name":"clerk","message":"note","user":{"x":%s}}' % value
    keyed = JSON | {"Idempotency-Key": str(hash(body))}
    replies = [http.post("/api/agent", content=body, headers=headers) for headers in (JSON, keyed)]
    plain, by_fastapi = ((reply.status_code, reply.json().get("error")) for reply in replies)
    assert plain == by_fastapi and plain[0] in (200, 422)


def test_reading_a_body_keeps_none_of_its_values():
    tracemalloc.start()
    for number in range(3000):
        assert forms._valid(b'{"agent_name":"clerk","message":"note","thread_id":"%032d"}' % number)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 50_000
