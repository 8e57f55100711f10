"""Checks the entries of tools.json that need no import: agents' output schemas and MCP servers."""

import re
from typing import Any

from teamwright.config.declared import check_schema, field_names, output_schema
from teamwright.config.draft import Draft
from teamwright.config.entries import Entry, check_url
from teamwright.config.report import Place
from teamwright.config.schema import Schema
from teamwright.config.tools import McpServer, OAuth, ToolGroup, ToolPolicy, ToolSpec, condition_of

ANSWER_KEYS = {"name", "description", "function_path", "input_schema", "output_schema"}
REPLY_FIELDS = ("run", "error")
CALLER_TEMPLATE = re.compile(r"\{\{-?\s*(user|caller|identifier)\b")


def answer_schemas(draft: Draft) -> dict[str, Schema]:
    schemas = {name: _answer_schema(entry, draft) for name, entry in draft.answers.items()}
    return {name: Schema(schema) for name, schema in schemas.items() if schema is not None}


def _answer_schema(entry: Entry[ToolSpec], draft: Draft) -> dict[str, Any] | None:
    spec, place = entry.spec, entry.place / "output_schema"
    for key in sorted(spec.model_fields_set - ANSWER_KEYS):
        fix = "Set 'approval' in nodes.json" if key == "approval" else "Remove the key"
        (entry.place / key).problem(
            f"'{spec.name}' is an agent, so this entry only gives its output_schema. {fix}, or rename the tool."
        )
    if spec.output_schema is None:
        return None
    # A pipeline's schema goes to the agent of its last step.
    if not isinstance(draft.last_steps(spec.name)[-1], str):
        place.problem(f"the last step of '{spec.name}' gives several answers. Add a step of one agent to join them.")
        return None
    schema = output_schema(spec.output_schema, place, closed=True)
    if schema is None:
        return None
    if schema.get("type", "object") != "object" or not schema.get("properties"):
        place.problem('an agent\'s answer must be an object with fields, such as {"structure": {"output": "string"}}.')
        return None
    for name in REPLY_FIELDS:
        if name in field_names(schema):
            place.problem(f"the field '{name}' is reserved, because replies have one. Rename it.")
    return {"type": "object", **schema}


def check_server(entry: Entry[McpServer]) -> None:
    server, place = entry.spec, entry.place
    if server.command and server.url:
        place.problem("has both 'command' and 'url'. Keep one.")
    elif server.command or server.url:
        transport, foreign = ("command", ["headers", "oauth"]) if server.command else ("url", ["args", "env", "cwd"])
        for key in foreign:
            if getattr(server, key):
                (place / key).problem(f"does not apply to a server with a '{transport}'.")
        if server.type and (server.type == "stdio") != bool(server.command):
            (place / "type").problem(f"'{server.type}' does not apply to a server with a '{transport}'.")
    elif entry.lost.isdisjoint(("command", "url")):
        place.problem("needs a 'command' to start or a 'url' to reach.")
    check_url(server.url, place / "url")
    if server.oauth:
        _check_oauth(server.oauth, place / "oauth")
        if "authorization" in map(str.lower, server.headers):
            (place / "oauth").problem("would replace the Authorization in 'headers'. Keep one.")
    check_policies(server, place)


def _check_oauth(oauth: OAuth, place: Place) -> None:
    if oauth.client_secret and not oauth.client_id:
        place.problem("has a 'client_secret', so it needs a 'client_id'.")
    if oauth.client_id and not oauth.issuer:
        place.problem("needs the 'issuer' that the client is registered with, so that its secret goes nowhere else.")
    check_url(oauth.issuer, place / "issuer")
    check_url(oauth.redirect_uri, place / "redirect_uri", may_pick_port=True)


def check_policies(group: ToolGroup, place: Place) -> None:
    check_policy(group, place)
    check_no_templates(group.model_dump(exclude=set(ToolPolicy.model_fields) | {"tools"}), place)
    for name, policy in group.tools.items():
        check_policy(policy, place / "tools" / name)


def check_policy(policy: ToolPolicy, place: Place) -> dict[str, Any] | None:
    """Returns the condition of its approval, if it has a sound one."""
    if policy.read_only and policy.idempotent is False:
        (place / "idempotent").problem("is false, but a 'read_only' tool is always safe to repeat. Remove one of them.")
    if policy.bind:
        # Jinja is imported only where there are templates.
        from teamwright.config.bound_values import check_values

        check_values(policy.bind, place / "bind")
    condition = condition_of(policy.approval)
    return condition if condition is not None and check_schema(condition, place / "approval" / "when") else None


def check_no_templates(value: Any, place: Place) -> None:
    """Taken as plain text, `{{ user.id }}` in a header or a folder's name would make all users one."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_no_templates(item, place / key)
    elif isinstance(value, str) and CALLER_TEMPLATE.search(value):
        place.problem("is not a template, so it would be the same for every user. Only 'bind' gives a tool the user.")
