"""`feedback`: list what callers have said of their runs, and make an eval case of one."""

import json
from pathlib import Path
from typing import Annotated

import typer

from teamwright.cli.ask import AsJson
from teamwright.cli.exits import next_command
from teamwright.cli.runs import RunId
from teamwright.cli.stored import look_up, project_redactor, with_store
from teamwright.cli.terminal import brief, local_time, out, out_json, out_table
from teamwright.errors import Conflict
from teamwright.settings import Settings
from teamwright.typed import Rating

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_feedback(
    context: typer.Context,
    rating: Annotated[Rating | None, typer.Option(help="Only this rating.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100_000, help="The most rows.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the ratings of runs, or make an eval case of one."""
    if context.invoked_subcommand:
        return
    rows = look_up(context.obj, lambda store: store.feedback.page(limit, rating=rating)) or []
    if as_json:
        return out_json(rows)
    cells = [(r["run_id"], local_time(r["at"]), r["rating"], r["caller"], brief(r["comment"] or "")) for r in rows]
    out_table(("RUN", "RATED", "RATING", "CALLER", "COMMENT"), cells, "No feedback.")


@app.command()
def case(
    context: typer.Context,
    run_id: RunId,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: evals/feedback-RUN_ID.json.")] = None,
) -> None:
    """Write a run, with its earlier turns, as an eval case. It fails until you say what is expected."""
    from teamwright.evals.drafts import draft_case

    settings = Settings.load(context.obj)
    drafted = with_store(settings, lambda store: draft_case(store, run_id, project_redactor(settings)))
    path = save or settings.root / "evals" / f"feedback-{run_id}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(json.dumps({"cases": [drafted]}, indent=2, ensure_ascii=False) + "\n")
    except FileExistsError:
        raise Conflict(f"{path} exists, and was left as it is. Name another file with --save.") from None
    out(f"Wrote {path}. It holds the caller's own words, so read it before you commit it.")
    out(f"Replace its `todo` with what you expect, and run: {next_command(settings.root, 'eval', str(path))}")
