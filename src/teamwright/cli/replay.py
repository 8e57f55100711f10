"""`replay`: play a recorded run again, and keep it as a test."""

import asyncio
from typing import Annotated

import typer

from teamwright.cli.exits import Exit
from teamwright.cli.runs import RunId
from teamwright.cli.stored import with_store
from teamwright.cli.terminal import note, out


def replay(
    context: typer.Context,
    run_id: RunId,
    ignore_prompts: Annotated[
        bool, typer.Option("--ignore-prompts", help="Look past the wording of prompts and tool definitions.")
    ] = False,
    save: Annotated[bool, typer.Option("--save", help="Write a regression test into tests/.")] = False,
    name: Annotated[str, typer.Option(help="The test's name. Default: the run's id.")] = "",
) -> None:
    """Play a run again with no model and no side effects, and show where today's config first differs."""
    from teamwright.evals.recording import Recording
    from teamwright.evals.regression import save_test
    from teamwright.evals.replay import Replayer

    if name and not save:
        raise typer.BadParameter("--name goes with --save.")
    replayer, prompts = Replayer(context.obj), not ignore_prompts
    recording = with_store(replayer.settings, lambda store: Recording.read(store, run_id, replayer.history_size))
    difference = asyncio.run(replayer.first_difference(recording, prompts))
    ending = recording.status + (f" ({recording.error['code']})" if recording.error else "")
    out(str(difference) if difference else f"No difference in {len(recording.events)} events. The run is {ending}.")
    if save:
        kept = recording.redacted(replayer.hide)
        if not difference and kept != recording and (lost := asyncio.run(replayer.first_difference(kept, prompts))):
            note(f"Nothing was saved: without its secrets, the run plays differently.\n{lost}")
            raise typer.Exit(Exit.FAILED)
        test, fixture = save_test(context.obj, name or run_id, kept, prompts)
        out(f"Wrote {test}\nWrote {fixture}")
        note("The fixture holds the conversation and the tools' results. Read it before you commit it.")
        if difference:
            note("The test fails until the difference above is gone.")
    raise typer.Exit(Exit.FAILED if difference else Exit.OK)
