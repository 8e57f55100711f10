"""Settings from the environment and `.env`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from teamwright.budgets import Budget
from teamwright.callers import EVERY_ROLE
from teamwright.environment import CURRENT, Project, read_project, real_environment
from teamwright.errors import ConfigError, Problem
from teamwright.project import find_root
from teamwright.rates import parse_rates
from teamwright.secrets import secrets_in

PROJECT_ROOT: Path
"""The folder of the project whose code is asking. Elsewhere, that of the process's own project."""

Commas = Annotated[list[str], BeforeValidator(lambda text: [part.strip() for part in text.split(",") if part.strip()])]
Words = Annotated[list[str], BeforeValidator(lambda text: re.findall(r"[^\s,\"]+", text))]
Protocol = Literal["openai", "mcp", "ag-ui", "a2a"]


def __getattr__(name: str) -> Path:
    if name != "PROJECT_ROOT":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    project = CURRENT.get()
    return project.root if project else find_root()


def _web_url(text: str) -> str:
    if not re.fullmatch(r"https?://[^/\s]+\S*", text):
        raise ValueError("it is not a URL that starts with https:// or http://")
    return text


def _origin(text: str) -> str:
    """As a browser sends it."""
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\s]+", origin := text.lower().rstrip("/")):
        raise ValueError(f"'{text}' is not an origin such as https://app.example.com")
    return origin


def _pairs(text: str, form: str) -> Iterator[tuple[str, str]]:
    for number, entry in enumerate(filter(str.strip, text.split(",")), 1):
        name, _, value = (part.strip() for part in entry.partition(":"))
        if not name or not value:
            raise ValueError(f"entry {number} is not {form}")
        yield name, value


WebUrl = Annotated[str, AfterValidator(_web_url)]


class Settings(BaseModel):
    """Each field but `root` and `env` is read from the variable of the same name in capitals."""

    model_config = ConfigDict(frozen=True)

    root: Path
    env: dict[str, str] = Field(repr=False)
    _dotenv: dict[str, str] = PrivateAttr(default_factory=dict)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    public_url: WebUrl | None = Field(None, description="Where people reach the server, for links. Default: HOST:PORT.")
    database_url: str = Field(
        "sqlite:///database/teamwright.sqlite", repr=False, description="SQLite for one machine, or `postgresql://…`."
    )
    log_dir: Path = Field(Path("logs"), description="The folder of the JSONL logs.")
    api_keys: dict[str, str] = Field({}, repr=False, description="`alice:SECRET,bob:SECRET`. The name is the caller.")
    roles: dict[str, list[str]] = Field({}, description="Roles of keys, such as `sam:staff,sam:admin`.")
    oidc_issuer: WebUrl | None = Field(None, description="Accept JWTs whose `iss` is exactly this.")
    oidc_audience: str = Field("", validate_default=True, description="Their `aud`, or Cognito's client id. Required.")
    oidc_jwks_url: WebUrl | None = Field(None, description="The issuer's keys. Default: found by OIDC discovery.")
    oidc_roles_claim: str | None = Field(
        None, description="The claim that holds a JWT's roles, such as `roles` or `realm_access.roles`."
    )
    oidc_scopes: Words = Field([], description="The scopes that MCP hosts should ask the issuer for, comma-separated.")
    rate_limit: str = Field("120000/minute", description="Requests per caller, such as `20/second;5000/day`, or `off`.")
    budget_usd: str | None = Field(None, description="What one caller may spend, such as `5/day` or `100/month`.")
    redis_url: str | None = Field(
        None, repr=False, description="Where processes share their counts for the rate limit."
    )
    otel_exporter_otlp_endpoint: WebUrl | None = Field(None, description="Send OpenTelemetry spans here, over HTTP.")
    cors_origins: Commas = Field([], description="Origins of other sites that may call the API, comma-separated.")
    protocols: list[Protocol] = Field(
        "openai,mcp,ag-ui,a2a", validate_default=True, description="Those served beside `/api`, or `none`."
    )
    retention_days: float | None = Field(None, gt=0, description="Delete threads idle for this long. Default: never.")
    shutdown_seconds: float = Field(25, ge=0, description="How long running tools may take to finish on SIGTERM.")
    accept_only: bool = Field(False, description="With PostgreSQL: leave every run that is not streamed to workers.")
    fire_schedules: bool = Field(True, description="`false` keeps this server from firing schedules.")
    send_notifications: bool = Field(True, description="`false` keeps this process from storing or sending any.")
    max_body_bytes: int = Field(25_000_000, gt=0, description="The largest request body.")
    max_json_values: int = Field(20_000, gt=0, description="The most values in a JSON body.")
    max_message_chars: int = Field(200_000, gt=0, description="The longest message.")
    max_images: int = Field(10, ge=0, description="The most images in one request.")
    max_files: int = Field(10, ge=0, description="The most files in one request.")
    read_files_seconds: float = Field(30, gt=0, description="How long the files of one request may take to read.")
    max_runs_in_flight: int = Field(2000, gt=0, description="The most runs that one process works on at once.")
    max_runs_per_user: int = Field(5, gt=0, description="The most runs that one end user has at work at once.")
    max_queued_runs: int = Field(10_000, gt=0, description="With `ACCEPT_ONLY`: the most runs that wait for a worker.")

    @field_validator("api_keys", mode="before")
    @classmethod
    def _parse_keys(cls, text: str) -> dict[str, str]:
        """Maps each secret to its caller. A caller may have several, to rotate them."""
        keys: dict[str, str] = {}
        for name, secret in _pairs(text, "NAME:SECRET"):
            if keys.setdefault(secret, name) != name:
                raise ValueError(f"'{name}' and '{keys[secret]}' have the same secret")
        if not keys:
            raise ValueError("it holds no NAME:SECRET entry")
        return keys

    @field_validator("roles", mode="before")
    @classmethod
    def _parse_roles(cls, text: str) -> dict[str, list[str]]:
        roles: dict[str, list[str]] = {}
        for name, role in _pairs(text, "NAME:ROLE"):
            if role == EVERY_ROLE:
                raise ValueError(f"'{role}' is not a role. Give '{name}' each of its roles by name")
            roles.setdefault(name, []).append(role)
        return roles

    @field_validator("protocols", mode="before")
    @classmethod
    def _parse_protocols(cls, text: str) -> list[str]:
        return [] if text.lower() == "none" else text.lower().replace(",", " ").split()

    @field_validator("cors_origins")
    @classmethod
    def _parse_origins(cls, origins: list[str]) -> list[str]:
        return [_origin(origin) for origin in origins]

    @field_validator("oidc_audience")
    @classmethod
    def _goes_with_issuer(cls, audience: str, info: ValidationInfo) -> str:
        if info.data.get("oidc_issuer") and not audience:
            raise ValueError("set it with OIDC_ISSUER, or tokens meant for the issuer's other apps would work here")
        return audience

    @field_validator("rate_limit")
    @classmethod
    def _parse_rates(cls, text: str) -> str:
        parse_rates(text)
        return text.lower()

    @field_validator("budget_usd")
    @classmethod
    def _parse_budget(cls, text: str) -> str:
        Budget.parse(text)
        return text

    @classmethod
    def load(cls, root: Path | str | None = None, overrides: Mapping[str, str] | None = None) -> Self:
        """Reads `root/.env` into the process's environment, where tools can see it too. Real variables win."""
        project = read_project(find_root(root))
        env = {**project.dotenv, **real_environment(), **(overrides or {})}
        given: dict[str, Any] = {name: text for name in cls.model_fields if (text := env.get(name.upper(), "").strip())}
        try:
            settings = cls.model_validate({**given, "root": project.root, "env": env})
        except ValidationError as error:
            causes = [(str(e["loc"][0]).upper(), e["msg"].removeprefix("Value error, ")) for e in error.errors()]
            raise ConfigError([Problem("environment", *cause) for cause in causes]) from None
        settings._dotenv = project.dotenv
        project.export_if_alone()
        return settings

    @property
    def project(self) -> Project:
        return Project(self.root, self._dotenv)

    @property
    def address(self) -> str:
        host = "localhost" if self.host in ("0.0.0.0", "::", "::1") else self.host
        return (self.public_url or f"http://{host}:{self.port}").rstrip("/")

    @property
    def budget(self) -> Budget | None:
        return Budget.parse(self.budget_usd) if self.budget_usd else None

    @property
    def secrets(self) -> set[str]:
        """It includes the values that were overridden, since a tool can still come upon them."""
        sources = [self.env, self._dotenv, real_environment()]
        callers = [entry for source in sources for entry in source.get("API_KEYS", "").split(",")]
        return secrets_in(sources) | {entry.partition(":")[2].strip() for entry in callers}


def scratch_env(folder: Path) -> dict[str, str]:
    """Overrides for a test or an eval: its data goes in `folder`, and it touches no service that `.env` names."""
    names = [*map(str.upper, Settings.model_fields.keys() - {"root", "env"}), "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
    own = {"DATABASE_URL": f"sqlite:///{folder / 'teamwright.sqlite'}", "LOG_DIR": str(folder / "logs")}
    return dict.fromkeys(names, "") | own | {"FIRE_SCHEDULES": "false", "SEND_NOTIFICATIONS": "false"}
