"""openai_config.json: models and prompts."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from teamwright.config.base import Amount, Count, NonBlank, Positive, Spec, Whole

DEFAULT_MODEL = "gpt-6-luna"
OFFLINE = "offline"
OPENAI_PROVIDERS = ("openai", "azure_openai")


def without_mcp_servers(value: Any) -> Any:
    """`options` can name MCP servers too: in OpenAI's `tools`, and in Anthropic's `mcp_servers`."""
    if isinstance(value, dict):
        return {key: without_mcp_servers(item) for key, item in value.items() if key != "mcp_servers"}
    if isinstance(value, list):
        return [item for item in value if not (isinstance(item, dict) and str(item.get("type")).startswith("mcp"))]
    return value


class Price(Spec):
    """What a model costs, in US dollars per million tokens."""

    input: Amount = Field(description="The price of input tokens.")
    output: Amount = Field(description="The price of output tokens.")


Stop = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]


class ModelOptions(Spec):
    """A model and how to call it. As a fallback, it takes what it leaves out from its entry."""

    model: NonBlank = Field(default=DEFAULT_MODEL, description="The model's name. `OPENAI_MODEL` replaces the default.")
    provider: NonBlank = Field(default="openai", description="Any provider that LangChain's `init_chat_model` knows.")
    base_url: str | None = Field(default=None, description="The model server. If unset: `OPENAI_BASE_URL`.")
    api_key: str | None = Field(
        default=None, repr=False, description="If unset: `OPENAI_API_KEY`, which never goes to another server."
    )
    api: Literal["chat", "responses"] | None = Field(
        default=None,
        description="OpenAI's API to use. If unset: `responses` at OpenAI, and elsewhere `chat` unless the model or "
        "its hosted tools need `responses`.",
    )
    temperature: Amount | None = Field(default=None, description="Sent only if set.")
    top_p: Annotated[Amount, Field(le=1)] | None = Field(default=None, description="Sent only if set.")
    stop: Stop | None = Field(default=None, description="Stop sequences. Sent only if set.")
    max_tokens: Count | None = Field(default=None, description="The most tokens in one reply.")
    reasoning_effort: NonBlank | None = Field(
        default=None, description="Such as `low` or `high`, if the model takes it."
    )
    vision: bool = Field(default=True, description="If false, the model is told of each image in place of seeing it.")
    timeout_seconds: Positive = Field(default=120, description="How long one request may take.")
    max_retries: Whole = Field(default=2, description="How often a failed request is sent again.")
    history_tokens: Whole = Field(default=16_000, description="The budget for a thread's earlier turns.")
    headers: dict[str, str] = Field(default={}, repr=False, description="Headers for each request.")
    options: dict[str, Any] = Field(
        default={}, repr=False, description="Extra request fields or, for other providers, constructor arguments."
    )
    price: Price | None = Field(default=None, description="For a model whose price is not known.")
    tools: list[dict[str, Any]] = Field(
        default=[], repr=False, description="Tools that the provider runs: `web_search`, `file_search`, `mcp`."
    )
    tool_choice: str | dict[str, Any] | None = Field(default=None, description="Such as `required`.")


Fallback = Annotated[
    ModelOptions,
    BeforeValidator(
        lambda value: {"model": value} if isinstance(value, str) else value, json_schema_input_type=str | ModelOptions
    ),
]


class ModelEntry(ModelOptions):
    """The entry of an agent or a tool, or `defaults`."""

    fallbacks: list[Fallback] = Field(default=[], description="Models to try in turn if this one fails.")
    prompt: str | None = Field(default=None, description="The prompt, as a Jinja template.")
    input_template: str | None = Field(default=None, description="Another spelling of `prompt`.")
    prompt_file: NonBlank | None = Field(
        default=None, description="A UTF-8 file that holds it, from the project's folder."
    )


class ModelSpec(ModelOptions):
    """An entry merged with `defaults` and the environment."""

    api: Literal["chat", "responses"] = "responses"
    either_api: bool = False
    """The config leaves the API open, so the model's name and the server's answers decide."""
    fallbacks: list["ModelSpec"] = Field(default=[])
    prompt: str | None = None
    """The template's source. `Blueprint.prompts` has it ready to render."""

    @property
    def acts(self) -> bool:
        """Whether a call can change something outside, through a hosted MCP tool."""
        return any(without_mcp_servers(given) != given for given in (self.tools, self.options) if given)

    @property
    def speaks_openai(self) -> bool:
        return self.provider in OPENAI_PROVIDERS

    @property
    def offline(self) -> bool:
        return self.model == OFFLINE
