"""`learn-routes`: learn which first messages can skip a supervisor's model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from teamwright.agents.blueprint import load_blueprint
from teamwright.cli.exits import Exit
from teamwright.cli.stored import with_store
from teamwright.cli.terminal import counted, note, out
from teamwright.errors import NotFound, RequestError, nearest
from teamwright.settings import Settings

if TYPE_CHECKING:
    from teamwright.routing.training import Trial

MOST_REQUESTS = 50_000


def learn_routes(
    context: typer.Context,
    supervisor: Annotated[str, typer.Argument(help="The supervisor's id.")],
    save: Annotated[Path | None, typer.Option(dir_okay=False, help="The file to write, for `learned_routes`.")] = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", exists=True, dir_okay=False, help='Lines of {"message", "to"}, in place of runs.'),
    ] = None,
    agreement: Annotated[float, typer.Option(help="The share of routes that must be right, as 0.98 or 98.")] = 0.98,
) -> None:
    """Learn from a supervisor's choices which requests can skip its model."""
    from teamwright.routing.examples import from_file, from_store
    from teamwright.routing.router import Router

    try:
        from teamwright.routing.training import Training
    except ImportError:
        note("Learning routes needs a package that is not installed. Run: pip install scikit-learn")
        raise typer.Exit(Exit.FAILED) from None

    wanted = agreement / 100 if agreement > 1 else agreement
    if not 0.5 <= wanted < 1:
        raise RequestError("--agreement must be at least 50% and below 100%, which no sample can show.")
    settings = Settings.load(context.obj)
    config = load_blueprint(settings, check_models=False, read_routes=False).config
    supervisors = [name for name, node in config.nodes.items() if node.agents]
    if supervisor not in supervisors:
        raise NotFound(f"There is no supervisor '{supervisor}'. {nearest(supervisor, supervisors)}")
    # A wrong path must not cost the user another file.
    if save and save.exists() and save.stat().st_size:
        Router.read(save)
    node = config.nodes[supervisor]
    if source:
        examples = from_file(source, node)
    else:
        examples = with_store(settings, lambda store: from_store(store, node, MOST_REQUESTS))
    if len(examples) > MOST_REQUESTS:
        raise RequestError(f"{source} has {len(examples):,} requests, and the most is {MOST_REQUESTS:,}.")
    # A request that is sent a thousand times is one piece of evidence.
    examples = list(dict.fromkeys(examples))
    training = Training(node, examples)
    trials = training.trials([name for name in node.agents if config.can_hand_back(name)])
    out(f"Learned from {counted(len(examples), 'distinct request')}, and tried on each while it was held back.")
    good = [trial for trial in trials if trial.assured >= wanted]
    if not good:
        if trials:
            out(f"At best, {_figures(max(trials, key=lambda trial: trial.assured), len(examples))}")
        note(f"Nothing was saved: {100 * wanted:g}% agreement is not assured. Try again with more requests.")
        raise typer.Exit(Exit.FAILED)
    out(_figures(good[-1], len(examples)))
    if save:
        save.parent.mkdir(parents=True, exist_ok=True)
        # A server may read the file at any moment.
        whole = save.with_name(f".{save.name}.part")
        whole.write_text(training.router(good[-1]).model_dump_json(indent=1) + "\n", encoding="utf-8")
        whole.replace(save)
        out(f"Wrote {save}. To use it, name it in `learned_routes` of '{supervisor}' in nodes.json, and restart.")


def _figures(trial: "Trial", requests: int) -> str:
    return (
        f"{trial.skipped} of {requests} ({trial.skipped / requests:.1%}) would skip the supervisor's model, "
        f"and {trial.agreed} of those ({trial.agreed / trial.skipped:.1%}) agree with it."
    )
