"""tools.json: tools, agents' output schemas, MCP servers and APIs."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, Tag

from teamwright.config.base import OBJECT_OR_PLAIN, Amount, By, Count, Expiry, Name, NonBlank, Positive, Roles, Spec
from teamwright.config.schema import Schema


class ApprovalRule(Spec):
    """Which calls need approval, and who decides."""

    when: dict[str, Any] | None = Field(
        default=None, description="A JSON Schema. If set, only a call whose arguments satisfy it needs approval."
    )
    by: By = None
    expires_seconds: Expiry = None


Approval = Annotated[Annotated[bool, Tag("<plain>")] | Annotated[ApprovalRule, Tag("<object>")], OBJECT_OR_PLAIN]


class ToolPolicy(Spec):
    """How calls are run. A key that one tool of an MCP server or an API leaves out takes the shared value."""

    approval: Approval | None = Field(
        default=None,
        description="Whether a person approves each call. "
        "If unset: false for your functions, and true for other tools unless they are known to only read.",
    )
    idempotent: bool | None = Field(
        default=None,
        description="Whether a call is safe to run again after a crash or timeout. If unset: as `read_only`.",
    )
    read_only: bool | None = Field(
        default=None,
        description="Whether the tool changes nothing. It is then `idempotent`, and an eval really runs it. "
        "If unset: false for your functions, and true for other tools that are known to only read.",
    )
    timeout_seconds: Positive | None = Field(default=None, description="How long a call may take. If unset: 60.")
    cache_seconds: Amount | None = Field(
        default=None,
        description="How long to reuse a result for the same caller, user and identifier, if it needs no approval. "
        "That of an MCP server or an API covers only its read-only tools.",
    )
    return_direct: bool | None = Field(
        default=None,
        description="Whether the result of a lone successful call is the agent's answer, with no further model call.",
    )
    allow: Roles | None = Field(
        default=None, description="Roles. The runs of a caller with none of them are not offered it, and cannot run it."
    )
    bind: dict[str, Any] = Field(
        default={},
        description='Arguments that the model neither sees nor sets, such as `{"customer_id": "{{ user.id }}"}`. '
        "A dotted name binds a field. If a value is absent or empty, the call does not run.",
    )


def condition_of(approval: bool | ApprovalRule | None) -> dict[str, Any] | None:
    return approval.when if isinstance(approval, ApprovalRule) else None


def approval_needed(approval: bool | ApprovalRule) -> bool | Schema:
    condition = condition_of(approval)
    return bool(approval) if condition is None else Schema(condition)


class ToolSpec(ToolPolicy):
    """A function, built-in or prompt tool, or an agent's output schema."""

    name: Name = Field(description="The name that the model sees, or an agent's id to give it an `output_schema`.")
    description: str = Field(default="", description="What the model is told. If unset: the function's docstring.")
    function_path: NonBlank | None = Field(
        default=None, description="The import path of a sync or async function or a LangChain tool."
    )
    builtin: NonBlank | None = Field(default=None, description="A tool of the built-in library, instead of a function.")
    options: dict[str, Any] = Field(default={}, description="The built-in tool's settings.")
    input_schema: dict[str, Any] | None = Field(
        default=None, description="The arguments, as shorthand or a JSON Schema. If unset: from the signature."
    )
    output_schema: dict[str, Any] | None = Field(
        default=None, description='The result, as `{"structure": shorthand}` or a JSON Schema.'
    )
    timeout_seconds: Positive = Field(default=60, description="How long a call may take.")
    max_result_chars: Count = Field(
        default=50_000, description="The model gets the start of a longer result, and `read_result` for the rest."
    )

    @property
    def is_prompt(self) -> bool:
        return self.function_path is None and self.builtin is None


class ToolGroup(ToolPolicy):
    """What MCP servers and APIs share."""

    headers: dict[str, str] = Field(default={}, repr=False, description="Headers for each HTTP request.")
    timeout_seconds: Positive = Field(default=60, description="How long a call may take.")
    tools: dict[str, ToolPolicy] = Field(
        default={}, description="Settings for single tools, by its own names for them."
    )
    include_tools: list[str] | None = Field(default=None, description="If set, agents get only these of its tools.")
    exclude_tools: list[str] = Field(default=[], description="Tools that no agent gets.")

    def allowed(self, tool: str) -> list[str] | None:
        """The roles that may use one of its tools, or None if every caller may."""
        own = self.tools.get(tool)
        return own.allow if own and own.allow else self.allow

    def includes(self, tool: str) -> bool:
        return tool not in self.exclude_tools and (self.include_tools is None or tool in self.include_tools)


class OAuth(Spec):
    """How to sign in to an MCP server. A `client_secret` without a `redirect_uri` needs no person."""

    client_id: NonBlank | None = Field(
        default=None, description="A client that you registered. If unset: `login` registers one."
    )
    client_secret: NonBlank | None = Field(default=None, repr=False, description="That client's secret.")
    issuer: NonBlank | None = Field(
        default=None, description="The authorization server. Required with `client_id`, which is sent nowhere else."
    )
    scopes: list[NonBlank] | None = Field(
        default=None, description="The scopes to ask for. If unset: the server's defaults."
    )
    redirect_uri: NonBlank | None = Field(
        default=None,
        description="That client's loopback address for `login`, such as `http://127.0.0.1:8765/callback`.",
    )

    @property
    def needs_person(self) -> bool:
        return not self.client_secret or bool(self.redirect_uri)


class McpServer(ToolGroup):
    """An MCP server, started by `command` or reached at `url`."""

    type: Literal["stdio", "http", "sse"] | None = Field(
        default=None, description="The transport. If unset, a `url` is tried as streamable HTTP, and then as SSE."
    )
    disabled: bool = Field(default=False, description="Whether the server is left out, with all its tools.")
    command: NonBlank | None = Field(default=None, description="The program to start, for stdio.")
    args: list[str] = Field(default=[], description="The program's arguments.")
    env: dict[str, str] = Field(default={}, repr=False, description="Variables for the program.")
    cwd: NonBlank | None = Field(default=None, description="The program's folder. If unset: the project's.")
    url: NonBlank | None = Field(default=None, repr=False, description="The endpoint, for HTTP or SSE.")
    oauth: OAuth | None = Field(default=None, description="Sign in to the server. With `{}`, a person runs `login`.")


class Api(ToolGroup):
    """An HTTP API, whose OpenAPI spec gives its tools."""

    spec: NonBlank = Field(description="The file of an OpenAPI 3 spec, in JSON or YAML.")
    base_url: NonBlank | None = Field(
        default=None, repr=False, description="Where every request goes. If unset: the spec's first server."
    )
    query: dict[str, str] = Field(default={}, repr=False, description="Query parameters for each request.")
    max_bytes: Count = Field(default=2_000_000, description="The largest reply that is read.")


def split_listed(name: str, servers: Iterable[str]) -> tuple[str, str]:
    """The server and the tool in `server.tool`. Either may hold dots, so the longest known server is taken."""
    fitting = [server for server in servers if f"{name}.".startswith(f"{server}.")]
    server = max(fitting, key=len, default=name.partition(".")[0])
    return server, name[len(server) + 1 :]
