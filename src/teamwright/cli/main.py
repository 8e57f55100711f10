"""Puts the commands together."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from teamwright.cli import (
    approvals,
    ask,
    check,
    documents,
    evaluate,
    feedback,
    graph,
    learn_routes,
    login,
    logs,
    replay,
    runs,
    serve,
    terminal,
    usage,
)
from teamwright.cli.exits import PROGRAM, Exit
from teamwright.errors import ConfigError, TeamwrightError, Unavailable
from teamwright.project import find_root

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
COMMANDS: dict[str, Callable[..., None]] = {
    "check": check.check,
    "index": documents.index,
    "ask": ask.ask,
    "chat": ask.chat,
    "fire": ask.fire,
    "serve": serve.serve,
    "graph": graph.graph,
    "logs": logs.logs,
    "eval": evaluate.evaluate,
    "replay": replay.replay,
    "learn-routes": learn_routes.learn_routes,
    "worker": serve.worker,
    "copy-store": serve.copy_store,
    "login": login.login,
    "usage": usage.usage,
    "erase": usage.erase,
    "approvals": approvals.approvals,
    "audit": approvals.audit,
}
for name, command in COMMANDS.items():
    app.command(name)(command)
app.add_typer(runs.app, name="runs")
app.add_typer(feedback.app, name="feedback")


@app.callback()
def options(
    context: typer.Context,
    project: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Another project's folder.")
    ] = None,
) -> None:
    """Check, run and test this project's team of agents."""
    try:
        context.obj = find_root(project)
    except ConfigError:
        # This runs before a command's own options are read, and its help needs no project.
        if "--help" not in sys.argv:
            raise


def main(arguments: Sequence[str] | None = None) -> None:
    terminal.prepare()
    try:
        app(arguments, prog_name=PROGRAM)
    except (ConfigError, Unavailable, OSError) as error:
        terminal.note(str(error))
        sys.exit(Exit.FAILED)
    except TeamwrightError as error:
        terminal.note(error.message)
        sys.exit(Exit.REFUSED)
