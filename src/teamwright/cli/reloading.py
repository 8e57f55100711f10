"""Reloads a running server's config when its files change."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fastapi import APIRouter, FastAPI

from teamwright.cli.terminal import note
from teamwright.config.draft import MODELS, NODES, TOOLS, read_draft
from teamwright.config.model_entries import ModelEntries
from teamwright.config.report import Report
from teamwright.config.skills import skill_files
from teamwright.runs.chores import every
from teamwright.runs.runtime import Runtime
from teamwright.settings import Settings

# Notices of changes would not do, since a container's mounted folder sends none.
LOOK_SECONDS = 0.5


def reload_while_serving(app: FastAPI) -> None:
    runtime: Runtime = app.state.runtime
    loaded = _contents(runtime.settings)

    async def look() -> None:
        nonlocal loaded
        found = _contents(runtime.settings)
        if found != loaded:
            loaded = found
            runtime.reload()
            kept = f"{runtime.config_error}\nStill serving the last good config."
            note(kept if runtime.config_error else "Reloaded the config.")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(every(LOOK_SECONDS, look))
        yield
        watching.cancel()

    app.include_router(APIRouter(lifespan=lifespan))


def _contents(settings: Settings) -> dict[Path, bytes | None]:
    """The config files and the prompts, skills and specs that they name. None for a file that cannot be read."""
    draft = read_draft(settings, Report(set()))
    paths = [settings.root / "config" / name for name in (NODES, TOOLS, MODELS)]
    paths += [settings.root / entry.spec.prompt_file for entry in draft.models.values() if entry.spec.prompt_file]
    paths += ModelEntries(draft, settings).includes.paths
    for folder in {name for entry in draft.nodes.values() for name in entry.spec.skills}:
        paths += skill_files(settings.root / folder)
    paths += [settings.root / entry.spec.spec for entry in draft.apis.values()]
    contents: dict[Path, bytes | None] = dict.fromkeys(paths)
    for path in paths:
        with suppress(OSError, ValueError):
            contents[path] = path.read_bytes()
    return contents
