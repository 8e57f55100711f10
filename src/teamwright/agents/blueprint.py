"""Everything that the graphs are built from, loaded and checked in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from teamwright.agents.extensions import (
    load_graph,
    load_guardrails,
    load_learned_routes,
    load_middleware,
    load_tool_filter,
)
from teamwright.agents.guardrails import AgentGuardrails
from teamwright.config.config import Config
from teamwright.config.draft import MODELS, Draft, read_draft
from teamwright.config.loading import check_draft
from teamwright.config.merging import CONNECTION
from teamwright.config.model_entries import ModelEntries
from teamwright.config.nodes import ModerationGuard
from teamwright.config.prompts import PromptTemplate
from teamwright.config.report import Report
from teamwright.config.skills import Skill, load_skills
from teamwright.config.team import at_or_below
from teamwright.config.tools import ApprovalRule
from teamwright.context import ToolFilter
from teamwright.environment import Project
from teamwright.log_redaction import OUTPUT
from teamwright.models.checks import model_problems, moderation_problem
from teamwright.models.prices import is_priced
from teamwright.settings import Settings
from teamwright.store.records import CHARS_PER_TOKEN
from teamwright.toolbox.assembly import Assembler
from teamwright.toolbox.imports import Importer
from teamwright.toolbox.toolbox import Toolbox
from teamwright.toolbox.waiting import Sleeps

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langgraph.pregel import Pregel


@dataclass(frozen=True)
class Blueprint:
    """Each mapping is by name, and holds only the agents and tools that have one."""

    project: Project
    config: Config
    toolbox: Toolbox
    prompts: dict[str, PromptTemplate]
    skills: dict[str, dict[str, Skill]]
    tool_filters: dict[str, ToolFilter]
    middleware: "dict[str, list[AgentMiddleware[Any, Any, Any]]]"
    guardrails: dict[str, AgentGuardrails]
    graphs: "dict[str, Pregel[Any, Any, Any, Any]]"
    learned_routes: dict[str, Callable[[str], str | None]]
    """Gives the worker for a task, if it is sure."""

    @property
    def history_size(self) -> int:
        """The largest budget for earlier turns that any agent has, in characters."""
        return CHARS_PER_TOKEN * self.config.history_tokens

    @property
    def has_timed_waits(self) -> bool:
        """Whether a run can sleep, or an approval expire. An MCP server's tools are not known until it is asked."""
        policies = [one for server in self.config.mcp_servers.values() for one in (server, *server.tools.values())]
        return (
            any(isinstance(policy.approval, ApprovalRule) and policy.approval.expires_seconds for policy in policies)
            or any(tool.approval_seconds or isinstance(tool.waits, Sleeps) for tool in self.toolbox.tools.values())
            or any(node.approval_seconds or node.type == "remote" for node in self.config.nodes.values())
        )


def load_blueprint(settings: Settings, *, check_models: bool = True, read_routes: bool = True) -> Blueprint:
    """Raises one `ConfigError` with every problem. Without `check_models`, keys, packages and prices are not needed."""
    with settings.project.loading():
        return _load(settings, check_models, read_routes)


def _load(settings: Settings, check_models: bool, read_routes: bool) -> Blueprint:
    report = Report(settings.secrets)
    draft = read_draft(settings, report)
    # The project's modules may log as they are imported.
    OUTPUT.hide(report.secrets)
    models = ModelEntries(draft, settings)
    config = check_draft(draft, models)
    importer = Importer(settings.root)
    tools = Assembler(draft, models, importer, settings.root).tools()
    if draft.apis:
        from teamwright.toolbox.openapi.tools import with_apis

        config, operations = with_apis(draft, config, settings.root)
        tools |= operations
    nodes = draft.nodes.items()
    blueprint = Blueprint(
        project=settings.project,
        config=config,
        toolbox=Toolbox(config, tools, settings.root),
        prompts=models.prompts,
        skills={name: skills for name, node in nodes if (skills := load_skills(node, settings.root))},
        tool_filters={name: found for name, node in nodes if (found := load_tool_filter(node, importer))},
        middleware={name: stack for name, node in nodes if (stack := load_middleware(node, importer))},
        guardrails={name: rails for name, node in nodes if (rails := load_guardrails(node, importer))},
        graphs={name: graph for name, node in nodes if (graph := load_graph(node, importer))},
        learned_routes={
            name: pick for name, node in nodes if read_routes and (pick := load_learned_routes(node, settings.root))
        },
    )
    if check_models and MODELS not in draft.incomplete:
        sound = [name for name in config.models if _is_sound(draft, name)]
        _check_models(draft, config, sound, settings)
        _check_prices(draft, config, sound, settings)
        if settings.budget:
            _check_embedding_prices(draft, blueprint)
        _check_moderation(draft, config, sound, settings)
    report.raise_problems()
    return blueprint


def _is_sound(draft: Draft, name: str) -> bool:
    """Whether the model is the one that was meant, so that a problem with it is not another's echo."""
    entries = [draft.models[key] for key in ("defaults", name) if key in draft.models]
    return not any(
        key in entry.lost or entry.place / key in draft.report.explained for entry in entries for key in CONNECTION
    )


def _check_models(draft: Draft, config: Config, names: list[str], settings: Settings) -> None:
    """A problem that many entries share, such as a missing key, is reported once."""
    affected: dict[str, list[str]] = {}
    for name in names:
        for problem in model_problems(config.models[name], settings):
            affected.setdefault(problem, []).append(name)
    for problem, shared_by in affected.items():
        more = f" and {len(shared_by) - 3} more" if len(shared_by) > 3 else ""
        (draft.report.file(MODELS) / (", ".join(shared_by[:3]) + more)).problem(problem)


def _check_moderation(draft: Draft, config: Config, names: list[str], settings: Settings) -> None:
    for agent, entry in draft.nodes.items():
        rails = entry.spec.guardrails
        if not rails or not any(isinstance(guard, ModerationGuard) for guard in (*rails.input, *rails.output)):
            continue
        asker = first_with_model(config, agent)
        if asker in names and (problem := moderation_problem(config.models[asker], settings.env)):
            (entry.place / "guardrails").problem(problem)


def first_with_model(config: Config, agent: str) -> str:
    """A pipeline asks the server of its first step. The loop is bounded, since a faulty config may hold a cycle."""
    for _ in config.nodes:
        node = config.nodes.get(agent)
        if agent in config.models or not node or not node.children:
            break
        agent = node.children[0]
    return agent


def _check_prices(draft: Draft, config: Config, names: list[str], settings: Settings) -> None:
    capped = [
        (entry.place / "limits" / "cost_usd", [agent])
        for agent, entry in draft.nodes.items()
        if entry.spec.limits.cost_usd is not None
    ]
    if settings.budget:
        capped.append((draft.report.file("environment") / "BUDGET_USD", list(config.nodes)))
    for place, tops in capped:
        agents = at_or_below(config.nodes, tops)
        users = agents.union(*(config.nodes[name].tools for name in agents))
        unpriced: dict[str, str] = {}
        for name in filter(users.__contains__, names):
            for spec in (config.models[name], *config.models[name].fallbacks):
                if spec.model and not is_priced(spec):
                    unpriced.setdefault(spec.model, name)
        for model, name in unpriced.items():
            place.problem(
                f"cannot be enforced: the model '{model}' of '{name}' has no known price. "
                f'In {MODELS}, give it "price": {{"input": ..., "output": ...}} in USD per million tokens.'
            )


def _check_embedding_prices(draft: Draft, blueprint: Blueprint) -> None:
    listed = {name for node in blueprint.config.nodes.values() for name in node.tools}
    for name, tool in blueprint.toolbox.tools.items():
        if name in listed and tool.embedding_model and not is_priced(tool.embedding_model):
            (draft.report.file("environment") / "BUDGET_USD").problem(
                f"cannot be enforced: the model '{tool.embedding_model.model}' of '{name}' has no known price. "
                'In its "embeddings", give it "price": {"input": ..., "output": 0} in USD per million tokens.'
            )
