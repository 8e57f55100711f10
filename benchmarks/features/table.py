"""The features: for each, its team, its job, its usual size and the interfaces that reach it."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.bill import WORDS
from benchmarks.exchange import Json
from benchmarks.features import jobs
from benchmarks.features.interfaces import COMMAND, EVERY
from benchmarks.features.jobs import SHIPPED, Job, asks, calls
from benchmarks.features.script import Script
from benchmarks.project import TeamConfig
from benchmarks.team import SUPERVISOR
from teamwright.routing.features import BUCKETS
from teamwright.routing.router import Choice, Router

FAR_SIDE = "${FAR_SIDE}"
OWN = ("API", "Python", COMMAND)
"""The interfaces that have more than messages."""


def team(*tools: Json, node: Json | None = None, models: Json | None = None, **more: Any) -> TeamConfig:
    """One agent with these tools, unless `node` makes it something else."""
    agent = {"id": SUPERVISOR, "type": "react_agent", "limits": {"model_calls": 100}}
    agent |= {"tools": [tool["name"] for tool in tools]} if tools else {}
    config = TeamConfig([agent | (node or {})], list(tools), {"defaults": {"api": "chat", **(models or {})}}, **more)
    config.modules = [Path(__file__).with_name("shop.py")]
    return config


def tool(name: str, function: str = "look_up", **policy: object) -> Json:
    return {"name": name, "function_path": f"tools.shop.{function}", **policy}


def builtin(name: str, **options: object) -> Json:
    return {"name": name, "builtin": name, "options": options}


def prose(seed: int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words))


def many_tools(size: int) -> TeamConfig:
    return team(*(tool(f"tool_{n}", description=prose(n, 20)) for n in range(size)), tool("walrus"))


def skills(size: int) -> TeamConfig:
    text = "---\nname: s{0}\ndescription: {1}\n---\n{2} It {3}."
    files = {f"data/s{n}/SKILL.md": text.format(n, prose(n, 20), prose(n, 500), SHIPPED) for n in range(size)}
    return team(node={"skills": ["data"]}, files=files)


def routes(size: int) -> TeamConfig:
    """Every request is sent to the first worker, which alone has the tool."""
    workers = [f"desk_{n}" for n in range(size)]
    choices = [Choice(to=name, weights=bytes([name == workers[0]]) * BUCKETS) for name in workers]
    learned = Router(
        supervisor=SUPERVISOR, agents=workers, threshold=0, scale=1, rarity=b"\1" * BUCKETS, choices=choices
    )
    config = team(node={"type": "supervisor", "agents": workers, "learned_routes": "data/routes.json"})
    config.nodes += [
        {"id": name, "type": "react_agent", "description": "Helps.", "tools": ["order"]} for name in workers
    ]
    config.tools, config.files = [tool("order")], {"data/routes.json": learned.model_dump_json()}
    return config


def documents(size: int, **options: object) -> TeamConfig:
    files = {f"data/{n}.txt": prose(n, 110) for n in range(size - 1)} | {"data/it.txt": f"It {SHIPPED}, the walrus"}
    return team(builtin("documents", folder="data", **options), files=files)


def api(size: int) -> TeamConfig:
    def shape(depth: int) -> Json:
        fields = {f"field_{n}": {"type": "string", "description": prose(n, 20)} for n in range(10)}
        return {"type": "object", "properties": fields | ({"more": shape(depth - 1)} if depth else {})}

    body = {"content": {"application/json": {"schema": shape(3)}}}
    body["content"]["application/json"]["schema"]["properties"]["key"] = {"type": "string"}
    names = ["walrus", *(f"order_{n}" for n in range(1, size))]
    paths = {
        f"/orders/{n}": {"post": {"operationId": name, "summary": prose(n, 20), "requestBody": body}}
        for n, name in enumerate(names)
    }
    shop = {"spec": "data/spec.json", "base_url": FAR_SIDE, "approval": False}
    files = {"data/spec.json": json.dumps({"openapi": "3.1.0", "paths": paths})}
    return team(node={"tools": ["shop.*"]}, beside_tools={"apis": {"shop": shop}}, files=files)


def schedules(size: int) -> TeamConfig:
    each = {"cron": "* * * * * *", "agent": SUPERVISOR, "message": jobs.SCHEDULED.message}
    return team(beside_nodes={"schedules": [{"id": f"s{n}", **each} for n in range(size)]})


def receivers(size: int) -> TeamConfig:
    return team(
        beside_nodes={"notify": [{"url": f"{FAR_SIDE}/notified/{n}", "on": ["completed"]} for n in range(size)]}
    )


@dataclass(frozen=True)
class Feature:
    size: int
    unit: str
    team: TeamConfig | Callable[[int], TeamConfig]
    job: Job
    interfaces: Sequence[str] = EVERY
    env: dict[str, str] = field(default_factory=dict)

    def team_for(self, size: int) -> TeamConfig:
        return self.team(size) if callable(self.team) else self.team


def without(*names: str) -> list[str]:
    return [name for name in EVERY if name not in names]


HOOK = {"id": "in", "agent": SUPERVISOR, "signature": "github", "secret": jobs.HOOK_SECRET}
VECTORS = {"model": "vectors", "base_url": FAR_SIDE}
REMOTE = {"type": "remote", "url": f"{FAR_SIDE}/a2a/{SUPERVISOR}"}
ANSWERS = asks(lambda size: Script(words=size))
SEARCHES = asks(lambda _: Script([("documents", {"query": "the parcel of the walrus"})], SHIPPED))

FEATURES = {
    "plain": Feature(200, "words", team(), ANSWERS),
    "end-user": Feature(
        3, "calls", team(tool("own_order", bind={"key": "{{ user.id }}"})), jobs.as_end_user, without(COMMAND)
    ),
    "budget": Feature(
        3,
        "calls",
        team(tool("order"), models={"price": {"input": 1, "output": 4}}),
        asks(lambda size: calls("order", size)),
        env={"BUDGET_USD": "1000/day"},
    ),
    "graph-agent": Feature(
        5, "steps", team(node={"type": "graph", "graph_path": "tools.shop.graph"}), jobs.graph_steps
    ),
    "questions": Feature(
        2,
        "questions",
        team(builtin("ask_user")),
        asks(lambda size: Script([("ask_user", {"question": "Colour $N?"})], "Teal", size, size), reply="Teal"),
    ),
    "timers": Feature(2, "sleeps", team(builtin("wait")), jobs.sleeps, OWN),
    "approvals": Feature(10, "approvals", team(tool("refund", approval=True)), jobs.approves, (*OWN, "AG-UI")),
    "summaries": Feature(
        10, "turns", team(models={"history_tokens": 1500}), jobs.long_thread, without("Chat", "Graph")
    ),
    "branches": Feature(5, "turns", team(), jobs.branch, ["Responses"]),
    "read-result": Feature(
        100,
        "kB",
        team(tool("export", "export")),
        asks(
            lambda size: Script(
                [("export", {"lines": size * 24}), ("read_result", {"call_id": "$CALL", "query": "walrus"})], SHIPPED
            )
        ),
    ),
    "tool-search": Feature(60, "tools", many_tools, asks(lambda _: calls("walrus", 1))),
    "skills": Feature(10, "skills", skills, asks(lambda _: Script([("load_skill", {"name": "s1"})], SHIPPED))),
    "routes": Feature(5, "workers", routes, asks(lambda _: calls("order", 1))),
    "documents": Feature(140, "files", documents, SEARCHES),
    "vectors": Feature(140, "files", lambda size: documents(size, embeddings=VECTORS), SEARCHES),
    "text-file": Feature(20, "kB", team(), jobs.attaches("note.txt"), without("MCP")),
    "docx-file": Feature(20, "kB", team(), jobs.attaches("note.docx"), without("MCP")),
    "openapi": Feature(
        60, "operations", api, asks(lambda _: Script([("shop__walrus", {"body": {"key": "7"}})], SHIPPED))
    ),
    "remote": Feature(200, "words", team(node=REMOTE), ANSWERS),
    "schedules": Feature(2, "schedules", schedules, jobs.firing, ("API", COMMAND)),
    "hooks": Feature(
        10, "kB", team(beside_nodes={"hooks": [HOOK | {"message": "{{ payload.message }}"}]}), jobs.hook, ["API"]
    ),
    "notify": Feature(1, "receivers", receivers, jobs.notifies, OWN),
    "feedback": Feature(10, "runs", team(), jobs.rates, OWN),
    "erasure": Feature(10, "runs", team(), jobs.erases, OWN),
}
