"""What every type of agent is given, and what it must provide."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from teamwright.agents.blueprint import Blueprint
from teamwright.agents.gate import Gate
from teamwright.agents.lean_langgraph import Pregel
from teamwright.agents.spending import Spending
from teamwright.budgets import Budget
from teamwright.callers import Caller
from teamwright.config.config import Config
from teamwright.config.nodes import Node
from teamwright.config.schema import Schema
from teamwright.events import Answer, CallInDoubt, Status, Via
from teamwright.journal import keys
from teamwright.journal.state import Scope
from teamwright.journal.steps import Journal, Play
from teamwright.models.base import ChatMessage, Model
from teamwright.models.factory import Models
from teamwright.secrets import Redactor
from teamwright.store.records import Attachments, Exchange, PastCall, RunRecord, digest
from teamwright.store.store import Store
from teamwright.toolbox.base import Tool

if TYPE_CHECKING:
    from teamwright.agents.remote.client import Remote

Graph = Pregel[Any, Any, Any, Any]
InputFilter = Callable[["Invocation", str], Awaitable[str]]


class Declined(Exception):
    """A person rejected a delegation. The message is for the model that is nearest above it."""


class Agent(Protocol):
    """A type of agent. Approval, guardrails, limits and review are applied around it, in `invocation`."""

    node: Node
    rewrites: bool
    """It can change what a model at or below it wrote, so clients must not see the original."""

    @property
    def graph(self) -> Graph | None:
        """The graph that it runs, if it has one. A drawing of the team shows it inside the agent's node."""

    async def work(self, invocation: "Invocation", revision: "Revision | None") -> "Draft":
        """Answers the task or, if a reviewer has sent the answer back, goes on from the last draft."""


@dataclass(frozen=True)
class Draft:
    answer: Answer
    invocation: "Invocation"
    """As the agent left it. Its reviewer must not see what its middleware took out."""
    progress: Any = None
    """Whatever the agent needs to go on from here."""


@dataclass(frozen=True)
class Revision:
    number: int
    draft: Draft
    feedback: str


@dataclass
class Team:
    blueprint: Blueprint
    agents: dict[str, Agent]
    models: Models
    model_for: Callable[[str], Model]
    """By the name of an agent or a tool."""
    intercept: Callable[[Tool], Tool] | None
    redact: Redactor
    history_size: int
    """The largest budget for earlier turns that any agent has, in characters."""
    budget: Budget | None = None
    remotes: dict[str, "Remote"] = field(default_factory=dict)
    """The connections of the remote agents."""
    input_filters: dict[str, "InputFilter"] = field(default_factory=dict)
    """By agent, its middleware that may take something out of what the user says."""


@dataclass(frozen=True)
class Run:
    """What all the agents of a run share. It is rebuilt on every resume; only the journal lasts."""

    record: RunRecord
    given: Attachments
    history: list[Exchange]
    team: Team
    play: Play
    store: Store
    reserved: Counter[str] = field(default_factory=Counter)
    """Model calls in flight, by agent, for the agent and all below it."""
    streamed: set[str] = field(default_factory=set)
    """The agents whose text has gone to clients as it was written."""
    artifact_names: dict[str, object] = field(default_factory=dict)
    image_urls: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """By scope, the tools' images in its latest prompt, so that each is read and shrunk once."""
    cleared_files: dict[tuple[str, str, int], bool] = field(default_factory=dict)
    """By scope, run and number: whether an earlier file has passed the input guardrails there."""
    filtered: dict[tuple[str, str], str] = field(default_factory=dict)
    """By agent and text, what its input filter has left, so that a file is filtered once for all its pages."""
    gates: dict[str, Gate] = field(default_factory=dict)
    """The output guardrails that have been at work, by agent. The run's error must pass them."""
    recorded_unsettled: Sequence[tuple[str, dict[str, Any]]] = ()
    """For `replay`, which has no earlier runs to read: the calls of theirs that this one must not repeat."""
    recorded_doubts: Mapping[str, list[CallInDoubt]] = field(default_factory=dict)
    """For `replay` too: by call id, the calls of ended runs that it might have repeated."""
    summarisers: dict[int, tuple["Invocation", Model | None]] = field(default_factory=dict)
    """By history budget, who writes a summary if one is due after the run, and the model if it is not its own."""

    @cached_property
    def spending(self) -> Spending:
        return Spending(self.record, self.play, self.store.database, self.team.blueprint.config, self.team.budget)

    @cached_property
    def who(self) -> Caller:
        return self.record.who

    @cached_property
    def config(self) -> Config:
        """The team as it exists for this run's caller."""
        return self.team.blueprint.config.seen_by(self.who)

    @property
    def user(self) -> dict[str, Any]:
        """A new copy each time, so that no code can change what other code is told."""
        return deepcopy(dict(self.who.user))

    def space(self, kind: str) -> str:
        """Where the memories or the cached results of this caller, identifier and user are kept."""
        return digest(kind, self.record.caller, self.record.identifier, *self.who.sent_for)

    @property
    def images(self) -> Sequence[str]:
        """The run's images or, failing that, the latest in the thread."""
        own = [*self.given.images, *(part.as_image for part in self.given.files if part.answer and part.is_image)]
        return own or next((turn.images for turn in self.history if turn.images), ())


@dataclass(frozen=True)
class Invocation:
    """One agent, asked to do one task."""

    run: Run
    agent: Agent
    scope: str
    task: str
    message: str
    history: list[Exchange]
    """The user's message and the earlier turns, as the guardrails and middleware above this agent have left them."""
    parent: "Invocation | None" = None
    final: bool = True
    """The answer goes to the client unchanged."""
    schema: Schema | None = None
    via: Via | None = None
    """How its parent came to choose it."""
    gate: Gate | None = None
    """The output guardrails of this agent and of those above it."""
    earlier: Sequence[Scope] = ()
    """What was done before a reviewer here or above sent an answer back."""
    objection: str | None = None
    """The answer that its reviewer last sent back, with the feedback. A supervisor's workers see it."""
    attached: str = ""
    """What follows `message` of the request's files, as the middleware above this agent has left it."""
    file_names: Mapping[str, str] = field(default_factory=dict)
    """What that middleware has made of each file's name."""

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.run.play, self.id, self.scope, self.gate)

    @cached_property
    def history_messages(self) -> dict[tuple[str, ...], list[ChatMessage]]:
        """What `history.messages` has made so far."""
        return {}

    @cached_property
    def past_calls(self) -> list[PastCall]:
        """Its own, in the earlier turns that it sees."""
        turns = self.history if self.sees_conversation else ()
        return [call for turn in turns for call in turn.calls if call.agent == self.id]

    @cached_property
    def id(self) -> str:
        return self.agent.node.id

    @cached_property
    def node(self) -> Node:
        """Without the workers, routes and tools that do not exist for the caller."""
        return self.run.config.nodes[self.id]

    @cached_property
    def team(self) -> Team:
        return self.run.team

    @property
    def sees_conversation(self) -> bool:
        return self.parent is None or self.node.context == "conversation"

    @property
    def may_hand_back(self) -> bool:
        """The same however a supervisor chose it, so that its tools do not change from turn to turn."""
        return self.via not in (None, "pipeline", "review") and self.run.config.can_hand_back(self.id)

    @property
    def rewritten(self) -> bool:
        return any(level.agent.rewrites for level in self.lineage())

    @property
    def hidden(self) -> bool:
        """Clients may not see what this agent writes as it is."""
        return self.gate is not None or self.rewritten

    async def record_retry(self, cause: str, wait: float) -> None:
        """Says that a model call is being tried again."""
        retry = Status(status="running", reason="retry", cause=self.team.redact(cause), wait_seconds=round(wait, 3))
        retry.withheld = self.rewritten
        await self.journal.record(keys.unique(), retry)

    def lineage(self) -> tuple["Invocation", ...]:
        return (self, *self.parent.lineage()) if self.parent else (self,)
