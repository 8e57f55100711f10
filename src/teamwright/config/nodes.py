"""nodes.json: the agents and how they work together."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from teamwright.config.base import (
    OBJECT_OR_PLAIN,
    By,
    Count,
    Expiry,
    Name,
    NonBlank,
    Positive,
    Regex,
    Roles,
    Spec,
    WebUrl,
)


class Each(Spec):
    """A pipeline step that runs an agent once for each item of a list, all at the same time."""

    each: str = Field(description="A list field in the previous step's answer.")
    agent: str = Field(description="The agent that gets each item as its task.")


class RouteRule(Spec):
    """Sends a matching message to an agent without the supervisor's model call."""

    match: Regex = Field(description="A regular expression, searched for anywhere in the message, in any case.")
    to: str = Field(description="One of the supervisor's `agents`.")


class ReviewSpec(Spec):
    """Another agent accepts the answer or sends it back with feedback."""

    by: str = Field(description="The reviewer: any agent but a pipeline.")
    max_rounds: Count = Field(default=2, description="How often the answer may be sent back.")


class Limits(Spec):
    """An agent's limits, counted across pauses."""

    model_calls: Count | None = Field(default=None, description="The most model calls. A run gets 25 if unset.")
    tool_calls: Count | None = Field(default=None, description="The most tool calls.")
    seconds: Positive | None = Field(default=None, description="The most time, not counting pauses.")
    tokens: Count | None = Field(default=None, description="The most input and output tokens together.")
    cost_usd: Positive | None = Field(default=None, description="The highest cost. Every model must have a price.")


class ModerationGuard(Spec):
    """Blocks text that OpenAI's moderation flags, or cannot check."""

    type: Literal["moderation"] = Field(description="The kind of guardrail.")


Hides = Annotated[
    bool | None,
    Field(
        description="Output checks: true if it hides text, and false if it only demands something of an answer. "
        "If unset: the runtime guesses."
    ),
]


class PatternGuard(Spec):
    """Blocks text that matches a regular expression."""

    type: Literal["pattern"] = Field(description="The kind of guardrail.")
    match: Regex = Field(description="A regular expression, searched for anywhere in the text, in any case.")
    message: NonBlank | None = Field(default=None, description="The reason that the caller is given.")
    hides: Hides = None


class FunctionGuard(Spec):
    """Blocks text for which your function returns `False` or a reason."""

    type: Literal["function"] = Field(description="The kind of guardrail.")
    path: NonBlank = Field(description="The import path of a sync or async function that takes the text.")
    args: dict[str, Any] = Field(default={}, description="Keyword arguments for the function.")
    hides: Hides = None


GuardSpec = Annotated[ModerationGuard | PatternGuard | FunctionGuard, Field(discriminator="type")]


class Guardrails(Spec):
    """Checks on what an agent is asked and what it answers. They run in order."""

    input: list[GuardSpec] = Field(default=[], description="Checks on what the agent is asked.")
    output: list[GuardSpec] = Field(default=[], description="Checks on the agent's answer.")


class MiddlewareSpec(Spec):
    """A LangChain `AgentMiddleware` with arguments."""

    path: NonBlank = Field(description="The import path of a middleware class, a factory or an instance.")
    args: dict[str, Any] = Field(default={}, description="Keyword arguments for the class or factory.")


def _shape(value: Any) -> str:
    return "<list>" if isinstance(value, list) else "<object>" if isinstance(value, dict | Spec) else "<text>"


Step = Annotated[
    Annotated[str, Tag("<text>")]
    | Annotated[list[str], Field(min_length=1), Tag("<list>")]
    | Annotated[Each, Tag("<object>")],
    Discriminator(_shape),
]
Middleware = Annotated[
    Annotated[NonBlank, Tag("<plain>")] | Annotated[MiddlewareSpec, Tag("<object>")], OBJECT_OR_PLAIN
]


def step_agents(step: str | list[str] | Each) -> list[str]:
    return [step] if isinstance(step, str) else [step.agent] if isinstance(step, Each) else step


class NodeApproval(Spec):
    """Who decides on delegations to an agent, and on whatever a graph agent puts to a person."""

    by: By = None
    expires_seconds: Expiry = None


Approval = Annotated[Annotated[bool, Tag("<plain>")] | Annotated[NodeApproval, Tag("<object>")], OBJECT_OR_PLAIN]


class Node(Spec):
    """An agent."""

    id: Name = Field(description="The agent's name in requests, config and logs.")
    type: Literal["supervisor", "react_agent", "pipeline", "graph", "remote"] = Field(
        description="A supervisor delegates, a ReAct agent uses tools, a pipeline runs fixed steps, "
        "a graph is your own LangGraph graph, and a remote is an A2A agent on another server."
    )
    description: str = Field(default="", description="What the agent is for. Its supervisor's model routes by this.")
    agents: list[str] = Field(default=[], description="Supervisors: the agents to delegate to, of any type.")
    steps: list[Step] = Field(
        default=[], description="Pipelines: each step is an agent, a list of agents that run together, or a fan-out."
    )
    graph_path: NonBlank | None = Field(
        default=None, description="Graphs: the import path of a LangGraph graph whose state has `messages`."
    )
    url: WebUrl | None = Field(
        default=None, repr=False, description="Remotes: the address of an A2A agent, or of its card."
    )
    headers: dict[str, str] = Field(
        default={}, repr=False, description="Remotes: headers for each request. They go only to the host of `url`."
    )
    idempotent: bool = Field(
        default=False,
        description="Graphs and remotes: work that a crash cut off may be repeated without approval.",
    )
    read_only: bool = Field(
        default=False, description="Graphs and remotes: it changes nothing, so it is `idempotent`, and evals run it."
    )
    tools: list[str] = Field(
        default=[], description="Names from tools.json, or `server.tool` or `server.*` for an MCP server or an API."
    )
    answer: Literal["auto", "compose", "forward"] = Field(
        default="auto",
        description="Supervisors. `auto`: the model may pass a lone agent's answer on unchanged. "
        "`compose`: the supervisor always writes the answer. `forward`: a lone delegation is always final.",
    )
    routes: list[RouteRule] = Field(default=[], description="Supervisors: rules tried in order before the model.")
    sticky: bool = Field(
        default=False,
        description="Supervisors: a follow-up goes to the agent that last answered, which can hand it back.",
    )
    learned_routes: NonBlank | None = Field(
        default=None, description="Supervisors: the file that `learn-routes` saved."
    )
    hand_back: bool = Field(
        default=True, description="Whether the agent's model may tell a supervisor that a request is not its job."
    )
    context: Literal["conversation", "task"] = Field(
        default="conversation",
        description="Whether a worker sees the conversation and its task, or the task alone.",
    )
    review: ReviewSpec | None = Field(default=None, description="Another agent reviews each answer.")
    approval: Approval = Field(default=False, description="A person approves each delegation to this agent.")
    limits: Limits = Field(default_factory=Limits, description="Limits on the agent and all the agents below it.")
    public: bool | None = Field(
        default=None,
        description="Whether clients may ask the agent directly. "
        "If unset: true, unless that would get around an `approval` or `guardrails`.",
    )
    allow: Roles | None = Field(
        default=None, description="Roles. To a caller with none of them, the agent does not exist."
    )
    tool_filter: NonBlank | None = Field(
        default=None, description="The import path of a function that narrows the tools by the state of the run."
    )
    tool_search: bool | None = Field(
        default=None,
        description="Offer only the tools that fit the task, and `find_tools`. If unset: true above 50 tools.",
    )
    skills: list[NonBlank] = Field(default=[], description="Folders that hold Agent Skills, each as `NAME/SKILL.md`.")
    examples: list[str] = Field(default=[], description="Questions for the console to offer.")
    guardrails: Guardrails | None = Field(default=None, description="Checks on input and output.")
    middleware: list[Middleware] = Field(default=[], description="LangChain middleware, outermost first.")

    @property
    def has_model(self) -> bool:
        """Whether it has an entry in openai_config.json, or takes the defaults there."""
        return self.type in ("supervisor", "react_agent")

    @property
    def is_opaque(self) -> bool:
        """Whether it acts by other means than the team's tools, so that only `read_only` says what it may do."""
        return self.type in ("graph", "remote")

    @property
    def approval_by(self) -> list[str]:
        return (self.approval.by or []) if isinstance(self.approval, NodeApproval) else []

    @property
    def approval_seconds(self) -> float | None:
        return self.approval.expires_seconds if isinstance(self.approval, NodeApproval) else None

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.read_only

    @property
    def children(self) -> list[str]:
        """The agents that it delegates to, each once."""
        return list(dict.fromkeys([*self.agents, *(agent for step in self.steps for agent in step_agents(step))]))

    @property
    def callees(self) -> list[str]:
        """Its children and its reviewer."""
        return [*self.children, self.review.by] if self.review else self.children


def callers_of(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    callers: dict[str, list[str]] = {}
    for name, node in nodes.items():
        for callee in node.callees:
            callers.setdefault(callee, []).append(name)
    return callers
