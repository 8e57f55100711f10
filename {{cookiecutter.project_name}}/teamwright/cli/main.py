"""Puts the commands together."""

import sys

import typer

from teamwright.cli.check import check
from teamwright.errors import ConfigError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(check)


@app.callback()
def options() -> None:
    """Check, run and test this project's team of agents."""


def main() -> None:
    try:
        app(prog_name="python -m teamwright")
    except ConfigError as error:
        sys.exit(str(error))
