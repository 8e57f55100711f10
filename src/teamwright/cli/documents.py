"""`index`, and what `check` says of the folders of `documents` tools."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from teamwright.agents.blueprint import load_blueprint
from teamwright.cli.exits import Exit
from teamwright.cli.terminal import counted, note, out
from teamwright.config.config import Config
from teamwright.errors import ToolError
from teamwright.settings import Settings

if TYPE_CHECKING:
    from teamwright.toolbox.builtin.documents import Library

NAMED_FILES = 50


def index(context: typer.Context) -> None:
    """Build or update the index of each `documents` tool, so that no search has to wait for it."""
    settings, failed = Settings.load(context.obj), False
    libraries = dict(_libraries(load_blueprint(settings).config, settings.root))
    if not libraries:
        note('No tool in config/tools.json is "builtin": "documents".')
    for name, library in libraries.items():
        try:
            library.find("")
            library.index.update(_with_bar)
        except ToolError as error:
            note(f"{name}: {error}")
            failed = True
            continue
        files = sum(not file.endswith("/") for file in library.stamps())
        out(f"{name}: the index of {counted(files, 'file')} is up to date.")
        for line in _problems(name, library):
            out(line)
    raise typer.Exit(Exit.FAILED if failed else Exit.OK)


def document_problems(config: Config, root: Path) -> list[str]:
    """They do not fail `check`, since the other files are still searched."""
    return [line for name, library in _libraries(config, root) for line in _problems(name, library)]


def _problems(name: str, library: "Library") -> list[str]:
    try:
        library.find("")
        problems = library.index.problems(_with_bar)
    except ToolError as error:
        return [f"'{name}': {error}"]
    lines = [f"'{name}' cannot read all of {file}: {problem}" for file, problem in problems.items()]
    if len(lines) > NAMED_FILES:
        lines[NAMED_FILES:] = [f"'{name}' cannot read all of {counted(len(lines) - NAMED_FILES, 'other file')}."]
    return lines


def _libraries(config: Config, root: Path) -> Iterator[tuple[str, "Library"]]:
    for name, tool in config.tools.items():
        if tool.builtin == "documents":
            from teamwright.toolbox.builtin.documents import Library, Options

            yield name, Library(Options.model_validate(tool.options), root)


def _with_bar(items: Collection[Any], name: str) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, name, console=console, transient=True) if items and console.is_terminal else items
