"""Routes that describe the team, its health and its metrics."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from teamwright.api.responses import json_response
from teamwright.callers import ADMIN, Caller
from teamwright.config.config import Config
from teamwright.config.nodes import Node
from teamwright.config.tools import split_listed
from teamwright.errors import Forbidden
from teamwright.runs.end_users import sees_little
from teamwright.runs.runtime import Runtime
from teamwright.text import Json
from teamwright.toolbox.base import Tool

SHOWN = {"id", "type", "description", "steps", "tools", "approval", "review", "examples"}
SHOWN_TO_END_USERS = ("id", "type", "description", "examples", "public", "output_schema")
REFUSED_CONFIG = "The changed config was refused. The server's output says why."


def _monitored_by(caller: Caller, config: Config) -> Config:
    """The part of the team that health and metrics may name. An admin reads any run, and so knows all of it."""
    return config if caller.has_role(ADMIN) else config.seen_by(caller)


def _agent(node: Node, config: Config) -> Json:
    model, schema = config.models.get(node.id), config.output_schemas.get(node.id)
    return {
        **node.model_dump(include=SHOWN),
        "public": node.id in config.public,
        "agents": node.children,
        "model": model.model if model else None,
        "output_schema": schema.json if schema else None,
    }


def _tool(tool: Tool) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "approval": tool.approval if isinstance(tool.approval, bool) else {"when": tool.approval.json},
        "idempotent": tool.idempotent,
        "read_only": tool.read_only,
        "input_schema": tool.parameters.json,
    }


def _for_end_user(described: Json) -> Json:
    """It keeps the shape, with nothing of how the team works."""
    blank: Json = {"steps": [], "tools": [], "agents": [], "approval": False, "review": None, "model": None}
    agents = [{name: one[name] for name in SHOWN_TO_END_USERS} | blank for one in described["agents"] if one["public"]]
    shown = {name: described[name] for name in ("project", "offline", "caller", "roles")}
    return shown | {"end_user": True, "config_error": None, "agents": agents, "tools": []}


def _state(problem: str | None) -> Json:
    return {"status": "down", "error": problem} if problem else {"status": "ok"}


def about_routes(runtime: Runtime) -> APIRouter:
    router = APIRouter(tags=["team"])

    @router.get("/api/agents", response_model=dict[str, Any])
    async def list_agents(request: Request) -> Response:
        """Agents, tools and topology. An end user gets only the agents that they can ask."""
        blueprint = runtime.team.blueprint
        config = blueprint.config.seen_by(request.state.caller)
        knows_all = _monitored_by(request.state.caller, blueprint.config) is blueprint.config
        described: Json = {
            "project": runtime.settings.root.name,
            "offline": any(spec.offline for spec in blueprint.config.models.values()),
            "config_error": runtime.config_error if knows_all else runtime.config_error and REFUSED_CONFIG,
            "caller": request.state.caller,
            "roles": sorted(request.state.caller.roles),
            "agents": [_agent(node, config) for node in config.nodes.values()],
            "tools": [_tool(tool) for tool in blueprint.toolbox.tools.values() if tool.name in config.tools],
        }
        if sees_little(request.state.caller, request.state.caller):
            described = _for_end_user(described)
        return json_response(runtime.team.redact.certain.value(described))

    @router.get("/api/health", response_model=dict[str, str], openapi_extra={"security": []})
    async def health() -> Response:
        """Liveness. It needs no key and touches nothing else."""
        return json_response({"status": "ok"})

    @router.get("/api/health/dependencies", response_model=dict[str, Any])
    async def dependencies(request: Request) -> Response:
        """Readiness: 503 unless the database takes writes. A model or MCP server that is down is only `degraded`."""
        if request.state.caller.is_end_user:
            raise Forbidden("This shows how the whole service is doing, so it needs one of API_KEYS.")
        team = runtime.team
        database, models, servers = await asyncio.gather(
            runtime.store.health.problem(),
            team.models.health(team.blueprint.config.models.values()),
            team.blueprint.toolbox.health(),
        )
        refusing = team.blueprint.toolbox.refusing()
        receivers = await runtime.notifier.health() if runtime.notifier and not database else {}
        degraded = any(receivers.values()) or any(models.values()) or any(servers.values()) or bool(refusing)
        if (config := _monitored_by(request.state.caller, team.blueprint.config)) is not team.blueprint.config:
            listed = {split_listed(tool, servers)[0] for node in config.nodes.values() for tool in node.tools}
            servers = {name: problem for name, problem in servers.items() if name in listed}
            refusing = {name: problem for name, problem in refusing.items() if name in config.tools}
        report = {
            "status": "down" if database else "degraded" if degraded else "ok",
            "database": _state(database),
            "models": {name: _state(problem) for name, problem in models.items()},
            "mcp_servers": {name: _state(problem) for name, problem in servers.items()},
            "tools": {name: _state(problem) for name, problem in refusing.items()},
        }
        if receivers:
            report["notify"] = {name: _state(problem) for name, problem in receivers.items()}
        return json_response(team.redact.value(report), 503 if database else 200)

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics(request: Request) -> Response:
        """Prometheus metrics of every process that shares the database. They name no caller."""
        if request.state.caller.is_end_user:
            raise Forbidden("Metrics show the whole service's use and cost, so they need one of API_KEYS.")
        waiting = await runtime.notifier.waiting() if runtime.notifier else 0
        whole = runtime.team.blueprint.config
        seen = _monitored_by(request.state.caller, whole)
        known = {} if seen is whole else {"agent": seen.nodes.keys(), "tool": seen.tools.keys()}
        return Response(await runtime.metrics.exposition(waiting, known), media_type="text/plain; version=0.0.4")

    return router
