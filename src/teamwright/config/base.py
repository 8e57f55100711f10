"""The building blocks of the config's models."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    WithJsonSchema,
)

NAME = re.compile(r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
DAY = 86_400
YEAR = 366 * DAY
RESERVED_NAMES = ("final_answer", "hand_back", "defaults")
NO_WEB_URL = "should be a URL that starts with http:// or https://"


class Spec(BaseModel):
    # Numbers and booleans may be written as text, which is how a `${VAR}` delivers them.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be empty")
    return text


def is_web_url(text: str, *, may_pick_port: bool = False) -> bool:
    """Port 0 is no address to call, but lets a listener pick a free one."""
    try:
        parts = urlsplit(text)
        return bool(re.fullmatch(r"(?i)https?://\S+", text) and parts.hostname and (parts.port != 0 or may_pick_port))
    except ValueError:  # The port is no number, or a bracket is not closed.
        return False


def _web_url(text: str) -> str:
    if not is_web_url(text):
        raise ValueError(NO_WEB_URL)
    return text


def _regex(flags: int) -> PlainValidator:
    def compiled(value: Any) -> re.Pattern[str]:
        if not isinstance(value, str) or not value:
            raise ValueError("should be a regular expression")
        if "\b" in value:
            raise ValueError(r"holds a backspace: in JSON, a word boundary is written \\b")
        try:
            return re.compile(value, flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"is not a valid regular expression ({error})") from None

    return PlainValidator(compiled)


NotBoolean = BeforeValidator(_not_boolean)
Count = Annotated[int, Field(gt=0), NotBoolean]
Whole = Annotated[int, Field(ge=0), NotBoolean]
Positive = Annotated[float, Field(gt=0), NotBoolean]
Amount = Annotated[float, Field(ge=0), NotBoolean]
NonBlank = Annotated[str, AfterValidator(_not_blank)]
WebUrl = Annotated[str, AfterValidator(_web_url)]
Roles = Annotated[list[NonBlank], Field(min_length=1)]
# Names are checked with the references, so that a bad one does not also break everything that points to it.
Name = Annotated[str, WithJsonSchema({"type": "string", "pattern": NAME.pattern})]
By = Annotated[
    list[NonBlank] | None,
    Field(
        min_length=1,
        description="The roles whose holders decide, but never on their own requests. With `requester` among them, "
        "whoever asked may too. If unset: a trusted caller decides its own, and an `approver` those of others.",
    ),
]
Expiry = Annotated[
    Annotated[Positive, Field(le=YEAR)] | None,
    Field(description="How long an approval stays open. It is then rejected. If unset: for ever."),
]
# Picks one branch of a union, so that a bad value gets one error and not one for each branch.
OBJECT_OR_PLAIN = Discriminator(lambda value: "<object>" if isinstance(value, dict | Spec) else "<plain>")
Regex = Annotated[re.Pattern[str], _regex(re.IGNORECASE), WithJsonSchema({"type": "string"})]
