"""Who may call: keys, tokens, this machine, and other sites."""

import base64
import re
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import Request
from starlette.testclient import TestClient

from teamwright import open_to_end_users
from teamwright.errors import ConfigError
from teamwright.settings import Settings
from teamwright.testing import TeamClient
from tests.support.issuer import SIGNERS, bearer, publishing
from tests.support.replicas import Obedient, begin, ledger, make_project, reach

KEYS = "alice:alice-secret,bob:bob-secret"
# A hook takes a signature, as test_hooks.py shows.
OPEN = {("GET", "/api/health"), ("POST", "/api/hooks/{hook_id}")}
MCP = {"Accept": "application/json, text/event-stream"}


ALICE, BOB = bearer("alice-secret"), bearer("bob-secret")


def serving(root, **env):
    return TeamClient(Obedient(), root=make_project(root), env=env)


def operations(http):
    return [(verb.upper(), path) for path, verbs in http.get("/openapi.json").json()["paths"].items() for verb in verbs]


@pytest.fixture
def http(tmp_path):
    with serving(tmp_path, API_KEYS=KEYS) as team:

        @team.http.app.get("/own")
        @team.http.app.get("/console/own")
        async def own(request: Request):
            return request.state.caller

        yield team.http


def test_every_route_needs_a_key(http):
    routes = {*operations(http), ("POST", "/mcp"), ("GET", "/nowhere"), ("POST", "/api/health")} - OPEN
    assert {("GET", "/metrics"), ("GET", "/own"), ("POST", "/v1/chat/completions")} < routes
    for verb, path in routes:
        for headers in ({}, bearer("alice-secre"), bearer("alice"), bearer(""), {"Authorization": "Basic bob-secret"}):
            response = http.request(verb, re.sub(r"\{\w+\}", "x", path), headers=headers)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), (verb, path)
            assert response.json()["error"]["code"] == "unauthorized"
    assert [http.get(path).status_code for path in ("/", "/console/main.js", "/docs", "/api/health")] == [200] * 4
    assert [http.get("/own", headers=key).json() for key in (ALICE, BOB)] == ["alice", "bob"]


def test_no_route_shows_or_changes_another_callers_run(http, tmp_path):
    path = begin(http, "note pay", headers=ALICE)
    run = reach(http, path, "awaiting_approval", headers=ALICE)
    ids = {"run_id": run["id"], "thread_id": run["thread_id"], "approval_id": run["approvals"][0]["id"]}
    for verb, route in operations(http):
        if "{run_id}" in route or "{thread_id}" in route:
            body = {"rating": "up"} if route.endswith("feedback") else {"decision": "approve"}
            response = http.request(verb, route.format(**ids, name="x", number=1), headers=BOB, json=body)
            assert response.status_code == 404, route
        elif verb == "GET" and "{" not in route:
            text = http.get(route, headers=BOB).text
            assert run["id"] not in text and "alice" not in text, route
    assert http.get(f"{path}/events", headers=BOB | {"Accept": "text/event-stream"}).status_code == 404
    body = {"agent_name": "clerk", "message": "note", "thread_id": run["thread_id"]}
    assert http.post("/api/agent", json=body, headers=BOB).status_code == 200
    assert http.get(path, headers=ALICE).json()["run"] == run
    assert ledger(tmp_path) == ["note", "note"]


def test_runs_through_other_protocols_belong_to_their_caller(http):
    messages = [{"id": "1", "role": "user", "content": "note"}]
    call = {"name": "clerk", "arguments": {"message": "note"}}
    for path, body in {
        "/mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call},
        "/v1/chat/completions": {"model": "clerk", "messages": messages},
        "/ag-ui/clerk": {"threadId": "t", "runId": "r", "messages": messages},
    }.items():
        assert http.post(path, json=body, headers=BOB | MCP).status_code == 200, path
    assert [len(http.get("/api/runs", headers=key).json()["runs"]) for key in (ALICE, BOB)] == [0, 3]


def test_without_keys_only_this_machine_is_served(tmp_path):
    with serving(tmp_path) as team:
        assert team.http.get("/api/agents").json()["caller"] == "local"
        for headers in (
            {"Host": "team.example"},
            {"X-Forwarded-For": "127.0.0.1"},
            {"Forwarded": "for=127.0.0.1"},
            {"Origin": "https://site.example"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert team.http.get("/api/agents", headers=headers).status_code == 403, headers
        far = TestClient(team.http.app, "http://127.0.0.1", client=("192.0.2.1", 1))
        assert far.get("/api/agents").status_code == 403


@pytest.mark.parametrize(("origins", "allowed"), [("", None), ("https://App.example/", "https://app.example")])
def test_cors_is_closed_unless_set(tmp_path, origins, allowed):
    with serving(tmp_path, API_KEYS=KEYS, CORS_ORIGINS=origins) as team:
        for origin, expected in (("https://app.example", allowed), ("https://other.example", None)):
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            for response in (
                team.http.options("/api/agent", headers=asking),
                team.http.get("/api/runs", headers=asking),
            ):
                assert response.headers.get("Access-Control-Allow-Origin") == expected


@pytest.fixture
def issuer():
    with publishing() as issuer:
        yield issuer


@pytest.fixture
def who(tmp_path, issuer, monkeypatch):
    """The caller that the server sees, or the status with which it refuses."""
    monkeypatch.setattr("teamwright.api.identity.REFETCH_SECONDS", 1000)
    with serving(tmp_path, API_KEYS=KEYS, OIDC_ISSUER=issuer.url, OIDC_AUDIENCE="team") as team:

        def who(headers, path="/api/agents"):
            response = team.http.get(path, headers=headers)
            return response.json()["caller"] if response.status_code == 200 else response.status_code

        yield who


def test_a_subject_is_never_a_keys_name_or_local(who, issuer):
    assert [who(issuer.token(algorithm)) for algorithm in SIGNERS] == ["oidc:alice"] * 3
    assert who(issuer.token(sub="local", aud=["other", "team"])) == "oidc:local"
    assert who(ALICE) == "alice"
    assert who(issuer.token(), "/metrics") == 403
    assert issuer.fetches == 1


@pytest.mark.filterwarnings("error::jwt.warnings.RemovedInPyjwt3Warning")
def test_an_rsa_key_signs_in_any_way_unless_it_names_one(who, issuer):
    issuer.keys.append(issuer.jwk("RS256", "named") | {"alg": "RS256"})
    signers = [("PS384", "RS256"), ("RS256", "named"), ("PS384", "named")]
    assert [who(issuer.token(*signer, key=SIGNERS["RS256"])) for signer in signers] == ["oidc:alice", "oidc:alice", 401]


@pytest.mark.parametrize(
    ("name", "claims", "roles"),
    [
        ("roles", {"roles": ["staff", "*", 7]}, ["staff"]),
        ("scope", {"scope": "staff * admin"}, ["admin", "staff"]),
        ("resource_access.my.app.roles", {"resource_access": {"my.app": {"roles": ["staff"]}}}, ["staff"]),
        ("https://shop.example/roles", {"https://shop.example/roles": ["staff"]}, ["staff"]),
        ("roles", {"roles": {"admin": False}}, []),
        ("", {"roles": ["admin"]}, []),
    ],
)
def test_a_claim_gives_roles_and_the_rest_describes_the_user(tmp_path, issuer, name, claims, roles):
    with serving(tmp_path, OIDC_ISSUER=issuer.url, OIDC_AUDIENCE="team", OIDC_ROLES_CLAIM=name) as team:

        @team.http.app.get("/own")
        @open_to_end_users
        async def own(request: Request):
            return sorted(request.state.caller.roles), dict(request.state.caller.user)

        seen = team.http.get("/own", headers=issuer.token(**claims, id="bob", huge=2**70)).json()
    assert seen == [roles, {**claims, "sub": "alice", "id": "alice"}]


def test_a_cognito_access_token_must_be_for_this_app(who, issuer):
    access = {"aud": None, "token_use": "access", "client_id": "team"}
    assert who(issuer.token(**access)) == "oidc:alice"
    assert who(issuer.token(**access | {"aud": "team", "client_id": "other"})) == "oidc:alice"
    for change in (
        *({"client_id": client} for client in (None, "other", "team2", {"team": 1})),
        *({"aud": audience} for audience in ("other", "teams", "", [])),
        *({"token_use": use} for use in (None, "id")),
        {"iss": "https://other.example"},
    ):
        assert who(issuer.token(**access | change)) == 401, change


def test_bad_tokens_are_refused(who, issuer):
    secret = b"published, so anybody could sign with it"
    issuer.keys.append({"kty": "oct", "kid": "HS256", "k": base64.urlsafe_b64encode(secret).decode()})
    deep = base64.urlsafe_b64encode(b"[" * 6000).decode()
    for number, token in enumerate(
        [
            *(issuer.token(exp=exp) for exp in (None, time.time() - 100, "soon", float("inf"), [1])),
            *(issuer.token(sub=sub) for sub in (None, "", 7, "a\0b", "\ud83d", "a\nb", "x" * 256)),
            issuer.token(nbf=time.time() + 1000),
            issuer.token(aud="other"),
            issuer.token(aud=None),
            issuer.token(iss=issuer.url[:-1]),
            issuer.token(iss=None),
            issuer.token("none", kid="RS256"),
            issuer.token("HS256", key=secret),
            issuer.token("HS256", kid="RS256", key=secret),
            issuer.token("ES256", kid="RS256"),
            issuer.token("ES256", key=ec.generate_private_key(ec.SECP256R1())),
            *map(bearer, ["a.b.c", "..", f"{deep}.e30.e30"]),
        ]
    ):
        assert who(token) == 401, number
    assert who(issuer.token()) == "oidc:alice"


def test_keys_rotate_and_unknown_ones_cause_no_flood_of_fetches(who, issuer, monkeypatch):
    assert who(issuer.token()) == "oidc:alice"
    assert {who(issuer.token(kid=f"new{number}")) for number in range(20)} == {401}
    assert issuer.fetches == 1
    monkeypatch.setattr("teamwright.api.identity.REFETCH_SECONDS", -1)
    issuer.keys = [issuer.jwk("ES256", "new")]
    assert who(issuer.token("ES256", "new")) == "oidc:alice"
    assert who(issuer.token()) == 401
    monkeypatch.setattr("teamwright.api.identity.FRESH_SECONDS", -1)
    issuer.keys = [issuer.jwk("EdDSA")]
    assert who(issuer.token("ES256", "new")) == 401


def test_the_last_keys_serve_while_the_issuer_is_down(who, issuer, monkeypatch):
    monkeypatch.setattr("teamwright.api.identity.REFETCH_SECONDS", -1)
    monkeypatch.setattr("teamwright.api.identity.FRESH_SECONDS", -1)
    for down, expected in ((True, 503), (False, "oidc:alice"), (True, "oidc:alice"), (True, "oidc:alice")):
        issuer.down = down
        assert who(issuer.token()) == expected


def test_with_only_an_issuer_this_machine_needs_a_token_too(tmp_path, issuer):
    env = {"OIDC_ISSUER": "https://login.example", "OIDC_AUDIENCE": "team", "OIDC_JWKS_URL": f"{issuer.url}/keys"}
    with serving(tmp_path, **env) as team:
        assert team.http.get("/api/runs").status_code == 401
        assert team.http.get("/api/runs", headers=issuer.token(iss=env["OIDC_ISSUER"])).status_code == 200


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"OIDC_ISSUER": "https://login.example"}, "OIDC_AUDIENCE: set it with OIDC_ISSUER"),
        ({"OIDC_ISSUER": "login.example", "OIDC_AUDIENCE": "a"}, "OIDC_ISSUER: it is not a URL"),
        ({"API_KEYS": "only-a-secret"}, "API_KEYS: entry 1 is not NAME:SECRET"),
        ({"ROLES": "sam:*"}, r"ROLES: '\*' is not a role"),
        ({"CORS_ORIGINS": "app.example"}, "CORS_ORIGINS: 'app.example' is not an origin"),
        ({"RATE_LIMIT": "100"}, "RATE_LIMIT: '100' is not a rate"),
        ({"RATE_LIMIT": "0/minute"}, "RATE_LIMIT: '0/minute' is not a rate"),
    ],
)
def test_a_setting_that_cannot_work_is_named(tmp_path, env, said):
    with pytest.raises(ConfigError, match=said):
        Settings.load(tmp_path, env)
