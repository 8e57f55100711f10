"""What stands beside `nodes`: schedules and hooks that start runs, and receivers that hear of them."""

import base64
import time
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, WithJsonSchema

from teamwright.callers import HOOK_PREFIX, SCHEDULE_PREFIX, Caller
from teamwright.config.base import Name, NonBlank, Spec, WebUrl
from teamwright.config.prompts import PromptTemplate
from teamwright.errors import nearest
from teamwright.events import SETTLED, RunStatus

STATUSES = [status for status in get_args(RunStatus) if status in SETTLED]


def firings(cron: str, timezone: str, after: float) -> Iterator[float]:
    """A time of day that the clocks skip fires once they have moved, and one that they repeat fires the first time."""
    from cronsim import CronSim

    # CronSim keeps those rules only for five fields, so the seconds are added here.
    start = datetime.fromtimestamp(after - 60, ZoneInfo(timezone))
    seconds = sorted(CronSim(cron, start).seconds)
    for minute in CronSim(" ".join(cron.split()[-5:]), start):
        # The times increase, though several that were skipped may fall on one minute.
        for at in (minute.timestamp() + second for second in seconds):
            if at > after:
                after = at
                yield at


def _cron(text: str) -> str:
    from cronsim import CronSimError

    try:
        next(firings(text, "UTC", time.time()))
    except CronSimError as error:
        raise ValueError(f"is not a cron expression such as '0 9 * * MON-FRI' ({str(error).lower()})") from None
    except StopIteration:
        raise ValueError("names a date that never comes") from None
    return text


def _timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        hint = nearest(name, available_timezones())
        example = hint.rstrip("?") if hint.startswith("Did") else "Write one such as 'Europe/Paris'"
        raise ValueError(f"is not a time zone. {example}") from None
    return name


def _status(name: str) -> str:
    if name not in STATUSES:
        raise ValueError(f"is not a status in which a run waits or ends. Choose from: {', '.join(STATUSES)}")
    return name


def is_standard_secret(secret: str) -> bool:
    try:
        key = secret.removeprefix("whsec_").rstrip("=")
        return bool(base64.b64decode(key + "=" * (-len(key) % 4), validate=True))
    except ValueError:
        return False


class Trigger(Spec):
    """What schedules and hooks share."""

    id: Name = Field(description="Its name. The caller of its runs is `schedule:ID` or `hook:ID`.")
    agent: str = Field(description="The agent to ask. It need not be `public`.")
    roles: list[NonBlank] = Field(default=[], description="The roles of its runs, for agents and tools with `allow`.")


class Schedule(Trigger):
    """Starts a run at set times."""

    cron: Annotated[str, AfterValidator(_cron)] = Field(description="Five fields, or six with seconds first.")
    timezone: Annotated[str, AfterValidator(_timezone)] = Field(
        default="UTC", description="The zone of those times, such as `Europe/Paris`."
    )
    message: NonBlank = Field(description="What the agent is asked.")

    @property
    def caller(self) -> Caller:
        return Caller(SCHEDULE_PREFIX + self.id, self.roles)


class Hook(Trigger):
    """Starts a run from a signed request to `POST /api/hooks/ID`."""

    secret: NonBlank = Field(repr=False, description="What the sender signs with.")
    signature: Literal["standard", "github", "stripe"] = Field(default="standard", description="How it signs.")
    message: NonBlank = Field(description="Jinja over `payload`. If it comes out empty, no run starts.")

    @property
    def caller(self) -> Caller:
        return Caller(HOOK_PREFIX + self.id, self.roles)

    @cached_property
    def template(self) -> PromptTemplate:
        return PromptTemplate(self.message)


class Receiver(Spec):
    """An address that is told when a run waits or ends."""

    url: WebUrl = Field(repr=False, description="Where to POST.")
    secret: NonBlank | None = Field(default=None, repr=False, description="Signs each request: `whsec_` and base64.")
    on: list[Annotated[str, AfterValidator(_status), WithJsonSchema({"type": "string", "enum": STATUSES})]] = Field(
        min_length=1, description="The statuses to tell of."
    )
    agents: list[str] | None = Field(
        default=None, min_length=1, description="Tell only of runs that were asked of these agents. Default: all."
    )
    format: Literal["standard", "slack"] = Field(
        default="standard", description="Standard Webhooks, or a message for a Slack incoming webhook."
    )

    def hears_of(self, agent: str, status: str | None) -> bool:
        return status in self.on and (self.agents is None or agent in self.agents)
