"""Settings from the environment and `.env`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from dotenv import load_dotenv
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from teamwright.errors import ConfigError, Problem

PROJECT_ROOT = Path(__file__).resolve().parent.parent
SECRET_NAME = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIAL|AUTHORIZATION", re.IGNORECASE)
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")

Commas = Annotated[list[str], BeforeValidator(lambda text: [part.strip() for part in text.split(",") if part.strip()])]


class Settings(BaseModel):
    """Each field but `root` and `env` is read from the variable of the same name in capitals."""

    model_config = ConfigDict(frozen=True)

    root: Path
    env: dict[str, str] = Field(repr=False)

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    database_url: str = Field(
        "sqlite:///database/teamwright.sqlite", repr=False, description="SQLite for one machine, or `postgresql://…`."
    )
    log_dir: Path = Field(Path("logs"), description="The folder of the JSONL logs.")
    api_keys: dict[str, str] = Field({}, repr=False, description="`alice:SECRET,bob:SECRET`. The name is the caller.")
    cors_origins: Commas = Field([], description="Origins of other sites that may call the API, comma-separated.")
    retention_days: float | None = Field(None, gt=0, description="Delete threads idle for this long. Default: never.")
    shutdown_seconds: float = Field(25, ge=0, description="How long running tools may take to finish on SIGTERM.")
    accept_only: bool = Field(False, description="With PostgreSQL: leave every run that is not streamed to workers.")
    max_body_bytes: int = Field(25_000_000, gt=0, description="The largest request body.")
    max_message_chars: int = Field(200_000, gt=0, description="The longest message.")
    max_images: int = Field(10, ge=0, description="The most images in one request.")
    max_runs_in_flight: int = Field(2000, gt=0, description="The most runs that one process works on at once.")

    @field_validator("api_keys", mode="before")
    @classmethod
    def _parse_keys(cls, text: str) -> dict[str, str]:
        """Maps each secret to its caller. A caller may have several, to rotate them."""
        keys: dict[str, str] = {}
        for number, entry in enumerate(filter(str.strip, text.split(",")), 1):
            name, _, secret = (part.strip() for part in entry.partition(":"))
            if not name or not secret:
                raise ValueError(f"entry {number} is not NAME:SECRET")
            if keys.setdefault(secret, name) != name:
                raise ValueError(f"'{name}' and '{keys[secret]}' have the same secret")
        if not keys:
            raise ValueError("it holds no NAME:SECRET entry")
        return keys

    @classmethod
    def load(cls, root: Path = PROJECT_ROOT, overrides: Mapping[str, str] | None = None) -> Self:
        """Reads `root/.env` into the process's environment, where tools can see it too. Real variables win."""
        root = root.resolve()
        try:
            load_dotenv(root / ".env", encoding="utf-8-sig")
        except (UnicodeDecodeError, ValueError, OSError) as error:
            raise ConfigError([Problem(".env", "", f"cannot be read ({error}). Save it as UTF-8.")]) from None
        env = {**os.environ, **(overrides or {})}
        given: dict[str, Any] = {name: text for name in cls.model_fields if (text := env.get(name.upper(), "").strip())}
        try:
            return cls.model_validate({**given, "root": root, "env": env})
        except ValidationError as error:
            problems = [Problem("environment", str(e["loc"][0]).upper(), e["msg"]) for e in error.errors()]
            raise ConfigError(problems) from None

    @property
    def secrets(self) -> set[str]:
        named = {value for name, value in self.env.items() if SECRET_NAME.search(name)}
        in_urls = {password for value in self.env.values() for password in URL_PASSWORD.findall(value)}
        return {*named, *in_urls, *self.api_keys}
