"""`usage` and `erase`: what callers have spent, and removing what they have said."""

import csv
import io
from collections.abc import Awaitable
from functools import partial
from typing import Annotated, Any

import typer

from teamwright.budgets import parse_day
from teamwright.cli.ask import AsJson
from teamwright.cli.stored import look_up, with_store
from teamwright.cli.terminal import counted, out, out_json, out_table, safe, typed
from teamwright.errors import RequestError
from teamwright.settings import Settings
from teamwright.typed import Erased, UsageGroup

FIGURES = (
    "runs",
    "model_calls",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "cost_usd",
    "counted_usd",
    "estimated_calls",
)
OF_RUNS = ("failed", "rated_up", "rated_down")
EVERY_ROW = 2**31 - 1


def usage(
    context: typer.Context,
    by: Annotated[UsageGroup, typer.Option(help="What each row is.")] = "caller",
    since: Annotated[str | None, typer.Option(metavar="DATE", help="The first day, in UTC.")] = None,
    caller: Annotated[str | None, typer.Option(help="Only this caller and the users of its tokens.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the runs, tokens and cost of each caller, agent, model or day."""
    try:
        first = None if since is None else parse_day(since)
    except ValueError as error:
        raise RequestError(f"--since: {error}.") from None
    only = caller and typed(caller)
    rows: list[Any] = look_up(context.obj, lambda store: store.usage.report(by, only, first, EVERY_ROW)) or []
    figures = FIGURES if by == "model" else (*FIGURES, *OF_RUNS)
    cells = [[row[by], *(_figure(row[name]) for name in figures)] for row in rows]
    if as_json:
        out_json(rows)
    elif as_csv:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([(by, *figures), *((name if by == "day" else _as_text(name), *rest) for name, *rest in cells)])
        out(text.getvalue(), end="")
    else:
        out_table([name.upper() for name in (by, *figures)], cells, "No usage.")


def _figure(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.10f}".rstrip("0").rstrip(".")


def _as_text(name: str) -> str:
    """A spreadsheet takes a cell that starts with no letter for a formula, a number or a date.

    Where its lists are set apart by semicolons, each one in a name starts a cell too.
    """
    first, *rest = safe(name).replace("\t", "\\t").replace("\n", "\\n").split(";")
    return ";".join(part if part[:1].isalpha() else f"'{part}" for part in (first, *rest))


def erase(
    context: typer.Context,
    caller: Annotated[str, typer.Argument(metavar="CALLER", help="Such as user:shop:17, or the name of a key.")],
    identifier: Annotated[str | None, typer.Option(help="Only what the caller asked with this identifier.")] = None,
    user_id: Annotated[str | None, typer.Option(help="Only what the caller asked with this user.id.")] = None,
    unclaimed: Annotated[
        bool, typer.Option("--unclaimed", help="Also remove all memories from format 0001 whose owner is unknown.")
    ] = False,
) -> None:
    """Erase a caller's threads, memories, files, feedback and log lines. It cannot be undone."""
    from teamwright.runs import erasure, transitions
    from teamwright.store.erasure import Subject
    from teamwright.store.store import Store

    settings = Settings.load(context.obj)
    subject = Subject(typed(caller), identifier and typed(identifier), user_id and typed(user_id))

    def erase_in(store: Store) -> Awaitable[Erased]:
        cancel = partial(store.runs.amend, caller=None, decide=transitions.cancel)
        return erasure.erase(store, settings, subject, cancel)

    more = with_store(settings, lambda store: store.notes.remove_unclaimed()) if unclaimed else 0
    erased = with_store(settings, erase_in)
    counts = {"thread": erased["threads"], "run": erased["runs"], "note": erased["notes"] + more}
    counts["log line"] = erased["log_lines"]
    out(f"Erased {', '.join(counted(number, noun) for noun, number in counts.items())}.")
