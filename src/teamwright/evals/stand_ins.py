"""A team in which the record stands in for all that lies outside the process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.caches import InMemoryCache
from langchain_core.globals import get_llm_cache, set_llm_cache

from teamwright.agents.base import Team
from teamwright.agents.blueprint import Blueprint
from teamwright.agents.guardrails import AgentGuardrails, Guardrail
from teamwright.agents.team import build_team
from teamwright.config.schema import Schema
from teamwright.config.tools import ToolPolicy, approval_needed, split_listed
from teamwright.context import ToolContext
from teamwright.errors import RunError
from teamwright.evals.differences import as_written, digests, is_behaviour
from teamwright.evals.pace import Pace
from teamwright.evals.recording import Recording
from teamwright.events import Approval, Message, ToolCall, ToolResult
from teamwright.models.base import Listener, Model, Prompt, Reply
from teamwright.models.factory import Models
from teamwright.settings import Settings
from teamwright.text import Json, parse_object
from teamwright.toolbox.base import Tool
from teamwright.toolbox.groups import may_name_tool_of, tool_name
from teamwright.toolbox.policies import last_set
from teamwright.toolbox.toolbox import Toolbox


class Recorded:
    """The model and the tools of a replay."""

    def __init__(self, recording: Recording) -> None:
        self.events = {event.key: event for event in recording.events}
        self.pace = Pace(filter(is_behaviour, recording.events))

    async def reply(self, prompt: Prompt, listener: Listener | None = None) -> Reply:
        await self.pace.wait(prompt.key)
        said = self.events.get(prompt.key)
        if not isinstance(said, Message):
            return Reply()  # The journal stops the branch, as it does at any event that is not in the record.
        finish: Any = said.finish
        return Reply(said.text, said.reasoning, said.calls, finish, said.usage, said.model or "")

    def learned_worker(self, agent: str, task: str) -> str | None:
        """The file may have been learned again since."""
        said = [e for e in self.events.values() if isinstance(e, Message) and (e.agent, e.via) == (agent, "learned")]
        return next((e.calls[0].name for e in said if parse_object(e.calls[0].arguments)["task"] == task), None)

    def intercept(self, tool: Tool) -> Tool:
        """Today's output schema and size limit still apply to the recorded result."""

        async def run(arguments: dict[str, Any], context: ToolContext) -> Any:
            key = context.runtime.key
            await self.pace.wait(key)
            return result.result if isinstance(result := self.events.get(key), ToolResult) else None

        return replace(tool, run=run, cache_seconds=None, timeout_seconds=3600)


def stand_in_team(blueprint: Blueprint, settings: Settings, recorded: Recorded) -> Team:
    config = blueprint.config
    # Time cannot be replayed. A run that ran out of it ends where its record does.
    nodes = {
        name: node.model_copy(update={"limits": node.limits.model_copy(update={"seconds": None})})
        for name, node in config.nodes.items()
    }
    guardrails = {
        name: AgentGuardrails([*map(_unasked, rails.input)], [*map(_unasked, rails.output)])
        for name, rails in blueprint.guardrails.items()
    }
    toolbox = _RecordedToolbox(blueprint, settings, recorded)
    closed = replace(blueprint, config=replace(config, nodes=nodes), toolbox=toolbox, guardrails=guardrails)
    learned = {name: partial(recorded.learned_worker, name) for name, node in nodes.items() if node.learned_routes}
    team = build_team(replace(closed, learned_routes={**learned}), settings, recorded, recorded.intercept)
    team.models = _RecordedModels(settings, recorded)
    return team


@contextmanager
def no_langchain_calls() -> Iterator[None]:
    """Middleware may hold a model of its own. LangChain asks its cache before it calls one."""
    earlier = get_llm_cache()
    set_llm_cache(_Refusal())
    try:
        yield
    finally:
        set_llm_cache(earlier)


class _Refusal(InMemoryCache):
    def lookup(self, prompt: str, llm_string: str) -> Any:
        raise RunError("Middleware called a model of its own, whose replies are not recorded.")


class _Unasked:
    """In place of a guardrail that may call a service. The journal puts in the recorded verdict."""

    pattern = None
    hides = None

    async def check(self, values: Sequence[Any]) -> str | None:
        return None


def _unasked(guard: Guardrail) -> Guardrail:
    return guard if guard.pattern else _Unasked()


class _RecordedModels(Models):
    """For the calls that bypass an agent's own model."""

    def __init__(self, settings: Settings, recorded: Recorded) -> None:
        super().__init__(settings)
        self._recorded = recorded

    def model(self, spec: object) -> Model:
        return self._recorded

    def wrap(self, chat_model: object) -> Model:
        return self._recorded


class _RecordedToolbox(Toolbox):
    """Starts no MCP server. Their tools are those that the record shows and today's config still allows."""

    def __init__(self, blueprint: Blueprint, settings: Settings, recorded: Recorded) -> None:
        super().__init__(blueprint.config, blueprint.toolbox.tools, settings.root)
        self._events = list(recorded.events.values())
        self._by_agent: dict[str, tuple[Tool, ...]] = {}

    async def tools_for(self, agent_id: str) -> tuple[Tool, ...]:
        if agent_id not in self._by_agent:
            listed = self._config.nodes[agent_id].tools
            own = [self.tools[name] for name in listed if name in self.tools]
            remote = [tool for name in listed if name not in self.tools for tool in self._remote(agent_id, name)]
            self._by_agent[agent_id] = (*own, *{tool.name: tool for tool in remote}.values())
        return self._by_agent[agent_id]

    def _remote(self, agent: str, listed: str) -> list[Tool]:
        server, wanted = split_listed(listed, self._config.mcp_servers)
        if wanted != "*":
            return [self._tool(server, tool_name(server, wanted))]
        events = [event for event in self._events if event.agent == agent]
        seen = {name for event in events if isinstance(event, Message) for name in digests(event)}
        seen |= {event.tool for event in events if isinstance(event, ToolCall | Approval)}
        names = sorted(seen - self.tools.keys() - self._config.nodes.keys())
        return [self._tool(server, name) for name in names if may_name_tool_of(server, name)]

    def _tool(self, server: str, name: str) -> Tool:
        spec = self._config.mcp_servers[server]
        own = next((policy for tool, policy in spec.tools.items() if tool_name(server, tool) == name), ToolPolicy())
        calls = [event for event in self._events if isinstance(event, Approval | ToolCall) and event.tool == name]
        asked = any(isinstance(call, Approval) and call.kind == "tool" for call in calls)
        started = [call for call in calls if isinstance(call, ToolCall)]
        refused = [e for e in self._events if isinstance(e, ToolResult) and e.tool == name and e.status == "invalid"]
        policies = spec, own
        return Tool(
            name,
            "",
            _RecordedSchema(refused, self._readings(calls)),
            _never,
            approval=approval_needed(last_set("approval", policies, asked)),
            idempotent=last_set("idempotent", policies, any(call.idempotent for call in started)),
            read_only=any(call.read_only for call in started),
            return_direct=last_set("return_direct", policies, False),
            allow=last_set("allow", policies),
        )

    def _readings(self, calls: Sequence[Approval | ToolCall]) -> list[tuple[Json, Json]]:
        """Each call's arguments as the model wrote them, and as the server's schema first had them read."""
        written = {call.id: call.arguments for e in self._events if isinstance(e, Message) for call in e.calls}
        read = {c.call_id: as_written(c) if isinstance(c, Approval) else c.arguments for c in reversed(calls)}
        return [(parse_object(written[id]), arguments) for id, arguments in read.items() if id in written]


class _RecordedSchema(Schema):
    """Refuses the arguments that the server's schema refused, and reads the others as it did."""

    def __init__(self, refused: list[ToolResult], readings: list[tuple[Json, Json]]) -> None:
        super().__init__({"type": "object"})
        self._refused, self._readings = refused, readings

    def read(self, written: Json) -> tuple[Json, str | None]:
        value = next((read for given, read in self._readings if given == written), written)
        return value, self.problem(value)

    def problem(self, value: Any) -> str | None:
        said = next((str(result.result) for result in self._refused if result.arguments == value), None)
        return said and said.removeprefix("The call did not run. ")


async def _never(arguments: dict[str, Any], context: ToolContext) -> Any:
    raise AssertionError("A replay intercepts every tool.")
