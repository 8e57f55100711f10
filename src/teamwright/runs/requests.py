"""What a caller may ask of the runtime, through any interface."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError, model_validator

from teamwright.budgets import parse_day
from teamwright.callers import LOCAL, LONGEST_ID, Caller
from teamwright.config.config import Config
from teamwright.config.schema import dotted
from teamwright.errors import NotFound, RequestError, nearest
from teamwright.events import DecisionKind
from teamwright.text import check_storable, clean, shorten
from teamwright.typed import Rating

LOCAL_CALLER = Caller(LOCAL)
"""Python's default caller. It has no roles, whatever `ROLES` gives to a key of that name."""
THREAD_ID = r"^[A-Za-z0-9_][A-Za-z0-9_.:@-]{0,127}$"
IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/]+={0,2}|https?://[!-~]{1,8000}")
MOST_CLIENT_TURNS = 2000
FILE_ALONE = "[A file.]"
M = TypeVar("M", bound=BaseModel)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _image(url: str) -> str:
    if not IMAGE.fullmatch(url):
        raise ValueError("an image is a `data:image/…;base64,…` URL or an http(s) URL")
    return url


def check_user(user: dict[str, Any]) -> dict[str, Any]:
    """Raises ValueError unless the attributes can be kept with a run, and their `id`, if any, can name someone."""
    try:
        orjson.dumps(check_storable(user))
    except TypeError as error:
        raise ValueError(f"it cannot be stored as JSON: {error}") from None
    if "id" in user:
        name = str(user["id"]) if type(user["id"]) in (str, int) else ""
        if not name.strip() or len(name) > LONGEST_ID or not name.isprintable():
            raise ValueError(f"its `id` must be a whole number, or 1 to {LONGEST_ID} printable characters")
    return user


StorableText = Annotated[str, AfterValidator(check_storable)]
User = Annotated[dict[str, Any], AfterValidator(check_user)]


def as_sent(file: Any) -> Any:
    """In Python, a file may also be a `Path`, or have bytes as its `data`. No JSON can be either."""
    if isinstance(file, Path):
        try:
            file = {"name": file.name, "data": file.read_bytes()}
        except OSError as error:
            raise ValueError(f"'{file}' cannot be read ({error.strerror})") from None
    if isinstance(file, dict) and isinstance(file.get("data"), bytes):
        return {**file, "data": base64.b64encode(file["data"]).decode()}
    return file


class SentFile(BaseModel):
    name: Annotated[str, Field(max_length=1000), AfterValidator(clean)]
    data: StorableText = Field(description="The content in base64, or as a `data:` URL.", repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_python(cls, file: Any) -> Any:
        return as_sent(file)


class Ask(BaseModel):
    """A message for an agent."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    agent_name: Annotated[StorableText, Field(max_length=200)]
    message: Annotated[StorableText, AfterValidator(_not_blank)]
    identifier: Annotated[StorableText, Field(max_length=1000)] | None = Field(
        default=None, description="Your own name for a conversation, such as an end user's id."
    )
    thread_id: Annotated[str, Field(pattern=THREAD_ID)] | None = Field(
        default=None, description="The conversation to go on with. An id that is not in use starts one."
    )
    question_id: Annotated[StorableText, Field(max_length=200)] | None = Field(
        default=None, description="The question that this message answers. If it is not open, the message is refused."
    )
    images: Annotated[list[Annotated[str, AfterValidator(_image)]], Field(fail_fast=True)] = []
    files: Annotated[list[SentFile], Field(fail_fast=True)] = []
    user: User | None = Field(
        default=None, description='Who this is for, such as `{"id": "17"}`. Only a trusted caller may send it.'
    )
    stream: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, data: Any) -> Any:
        """Forms and typed clients send "" or null for what was left out."""
        optional = ("identifier", "thread_id", "question_id", "images", "files", "stream")
        if not isinstance(data, dict):
            return data
        if data.get("files") and not str(data.get("message") or "").strip():
            data = {**data, "message": FILE_ALONE}
        return {key: value for key, value in data.items() if key not in optional or value not in ("", None)}


class AskWithHistory(Ask):
    """For protocols whose clients hold the conversation."""

    history: Annotated[list[tuple[StorableText, StorableText]], Field(max_length=MOST_CLIENT_TURNS)] = []
    """Earlier turns as message and answer, oldest first. If given, the thread's own are not used."""
    earlier_files: list[tuple[Annotated[int, Field(ge=0)], SentFile]] = []
    """The files of those turns, each after the index of its turn."""


class AskInChain(AskWithHistory):
    """For clients that name the answer that they go on from."""

    follows: str | None = None
    """A run in the thread. The new one sees the conversation up to its answer, and then `history`."""
    instructions: StorableText = ""
    """For this run alone."""


class Decide(BaseModel):
    """A person's word on one call."""

    model_config = ConfigDict(extra="forbid")

    decision: DecisionKind
    arguments: Annotated[dict[str, Any], AfterValidator(check_storable)] | None = Field(
        default=None, description="With `edit`: all the arguments to run the call with."
    )
    reason: Annotated[StorableText, Field(max_length=10_000)] | None = Field(
        default=None, description="The model is told."
    )

    @model_validator(mode="after")
    def _arguments_go_with_edit(self) -> Self:
        if self.decision == "edit" and self.arguments is None:
            raise ValueError("`edit` needs `arguments`")
        if self.decision != "edit" and self.arguments:
            raise ValueError(f"`arguments` go with `edit`, and `{self.decision}` would ignore them")
        return self


class Rate(BaseModel):
    """What a caller thinks of a run."""

    model_config = ConfigDict(extra="forbid")

    rating: Rating
    comment: Annotated[StorableText, Field(max_length=10_000)] | None = None


PageSize = Annotated[int, Field(ge=1, le=1000)]
Cursor = Annotated[str | None, Field(pattern="^[0-9a-f]{1,64}$", description="The `next` of the page before.")]
Name = Annotated[StorableText, Field(pattern=r"^[^\x00]+$")]


class InboxQuery(BaseModel):
    limit: PageSize = 50
    after: Cursor = None


class AuditQuery(BaseModel):
    limit: PageSize = 50
    before: Cursor = None
    requester: Name | None = None
    decided_by: Name | None = None
    run_id: Name | None = None
    since: Annotated[str, AfterValidator(parse_day)] | None = Field(
        default=None, description="The first day, in UTC, such as 2027-01-31."
    )


def checked(model: type[M], /, **fields: Any) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise RequestError(explain(error.errors(), deciding=model is Decide)) from None


def top_agents(config: Config) -> list[str]:
    """The public agents that no other calls. If some of them lead others, only those."""
    called = {callee for node in config.nodes.values() for callee in node.callees}
    tops = [name for name in config.nodes if name in config.public and name not in called]
    return [name for name in tops if config.nodes[name].children] or tops


def check_agent(agent: str, config: Config, caller: Caller, in_process: bool) -> None:
    """Code in the server's own process may ask any agent. A client may ask those that are `public`."""
    config = config.seen_by(caller)
    if agent in (config.nodes if in_process else config.public):
        return
    admitted = agent in config.nodes and not caller.is_end_user
    why = f"'{agent}' is not public" if admitted else f"There is no agent '{agent}'"
    raise NotFound(f"{why}. {nearest(agent, config.public)}", "unknown_agent")


def explain(errors: Sequence[Any], deciding: bool = False) -> str:
    """Pydantic's errors as one message that names each field, and repeats none of the input."""
    known = Decide.model_fields if deciding else Ask.model_fields
    lines = []
    for error in errors[:5]:
        path = [part for part in error["loc"] if part not in ("body", "query", "path", "header")]
        cause = error["msg"].removeprefix("Value error, ")
        if error["type"] == "extra_forbidden":
            cause = f"unknown field. {nearest(str(path[-1]), known)}"
        lines.append(f"{shorten(dotted(path), 100) or 'body'}: {cause}")
    return clean("; ".join(lines))
