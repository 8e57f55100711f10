"""`ask`, `chat` and `fire`: start a run, and watch it."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from teamwright.cli.exits import Exit
from teamwright.cli.narration import how_to_go_on
from teamwright.cli.terminal import note, read_line, typed
from teamwright.errors import NotFound, RequestError, TooLarge, nearest
from teamwright.events import PAUSED
from teamwright.store.records import new_id
from teamwright.text import Json

if TYPE_CHECKING:
    from teamwright.cli.session import Session

Agent = Annotated[str | None, typer.Option("--agent", "-a", help="Who to ask. Default: the agent at the top.")]
Identifier = Annotated[str, typer.Option(help="Your own name for a conversation, such as an end user's id.")]
Thread = Annotated[str | None, typer.Option(help="The conversation to go on with.")]
User = Annotated[str | None, typer.Option(help='Who this is for: an id, or JSON such as {"id": "17", "plan": "gold"}.')]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FAREWELLS = ("/exit", "/quit", "exit", "quit")


def ask(
    context: typer.Context,
    message: Annotated[list[str], typer.Argument(metavar="MESSAGE", help="The message, or - to read it from stdin.")],
    agent: Agent = None,
    identifier: Identifier = "",
    thread: Thread = None,
    user: User = None,
    image: Annotated[list[str] | None, typer.Option(help="A file or a URL. May be repeated.")] = None,
    file: Annotated[list[str] | None, typer.Option(help="A file to attach. May be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send one message. The answer goes to stdout, and progress to stderr."""
    from teamwright.evals.inputs import choose_agent, file_to_send, image_url

    about = {"identifier": typed(identifier), "user": _attributes(user), "thread_id": thread}
    text = typed(sys.stdin.read() if message == ["-"] else " ".join(message))

    def send(session: "Session") -> Json:
        most_bytes = session.runtime.settings.max_body_bytes
        images = [image_url(source, Path(), most_bytes) for source in image or ()]
        files = [file_to_send(source, Path(), most_bytes) for source in file or ()]
        asked = choose_agent(session.runtime.team.blueprint.config, agent)
        return session.take_answers(session.ask(asked, text, **about, images=images, files=files))

    watch(context.obj, as_json, send)


def chat(
    context: typer.Context, agent: Agent = None, identifier: Identifier = "", thread: Thread = None, user: User = None
) -> None:
    """Hold a conversation, a line for each message."""
    from teamwright.cli.session import open_session
    from teamwright.evals.inputs import choose_agent, file_to_send

    about = {"identifier": typed(identifier), "user": _attributes(user)}
    status = "completed"
    files: list[object] = []
    with open_session(context.obj) as session:
        asked = choose_agent(session.runtime.team.blueprint.config, agent)
        note(f"Talking to {asked}. /file PATH attaches, /new starts a new thread, and /exit leaves.")
        while status != "awaiting_approval" and (line := read_line("> ")) is not None and line not in FAREWELLS:
            if line == "/new":
                thread, status = new_id(), "completed"
            elif line:
                try:
                    if line.startswith("/file "):
                        path = Path(line.removeprefix("/file ").strip(" '\"")).expanduser()
                        files.append(file_to_send(str(path), Path(), session.runtime.settings.max_body_bytes))
                        note(f"{path.name} goes with your next message.")
                        continue
                    sent, files = files, []
                    reply = session.ask(asked, line, **about, thread_id=thread, files=sent)
                    run = session.conclude(reply, hint=reply["run"]["status"] != "awaiting_input")["run"]
                    thread, status = run["thread_id"], run["status"]
                except RequestError as error:
                    # A file that cannot be sent is no reason to end the conversation.
                    if not (isinstance(error, TooLarge) or line.startswith("/file ") or sent):
                        raise
                    note(error.message)
        if status == "awaiting_input":
            note(how_to_go_on(context.obj, run))
    raise typer.Exit(Exit.PAUSED if status in PAUSED else Exit.OK)


def fire(
    context: typer.Context,
    schedule_id: Annotated[str, typer.Argument(metavar="SCHEDULE", help="The schedule's id.")],
    as_json: AsJson = False,
) -> None:
    """Start a schedule's run now, and watch it. Its next firing stays as it is."""

    def start(session: "Session") -> Json:
        schedules = session.runtime.team.blueprint.config.schedules
        schedule = schedules.get(schedule_id)
        if not schedule:
            raise NotFound(f"There is no schedule {schedule_id[:64]!r}. {nearest(schedule_id, schedules)}")
        return session.ask(schedule.agent, schedule.message, caller=schedule.caller)

    watch(context.obj, as_json, start)


def watch(root: Path, as_json: bool, set_going: Callable[["Session"], Json]) -> NoReturn:
    """Shows the run that `set_going` starts or resumes, prints its outcome, and exits with the code for that."""
    from teamwright.cli.session import open_session

    with open_session(root, as_json) as session:
        reply = session.conclude(set_going(session))
    raise typer.Exit(Exit.of(reply["run"]["status"]))


def _attributes(user: str | None) -> Any:
    if user is None:
        return None
    # Windows' cmd passes single quotes on.
    if not user.lstrip(" '").startswith("{"):
        return {"id": typed(user)}
    try:
        return json.loads(typed(user))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"--user: it is not valid JSON ({error}). Check how your shell treats quotes.") from None
