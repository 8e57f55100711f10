"""`approvals` and `audit`: what waits for a person, and what people have decided."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from teamwright.callers import AT_THE_MACHINE
from teamwright.cli.ask import AsJson
from teamwright.cli.stored import look_up
from teamwright.cli.terminal import brief, local_time, note, out_json, out_table, typed
from teamwright.runs.requests import AuditQuery, InboxQuery, checked
from teamwright.text import as_text

Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=1000, help="The most rows.")]
Cursor = Annotated[str | None, typer.Option(metavar="CURSOR", help="Go on where the page before has ended.")]


def approvals(context: typer.Context, limit: Limit = 50, after: Cursor = None, as_json: AsJson = False) -> None:
    """List the open approvals of every caller, oldest first."""
    query = checked(InboxQuery, limit=limit, after=after)
    empty: Any = {"approvals": [], "next": None}
    page = look_up(context.obj, lambda store: store.approvals.inbox(AT_THE_MACHINE, query.limit, query.after)) or empty
    if as_json:
        return out_json(page)
    rows = [
        (one["run_id"], one["id"], local_time(one["asked_at"]), brief(one["requester"], 24), _call(one))
        for one in page["approvals"]
    ]
    out_table(("RUN", "APPROVAL", "ASKED", "REQUESTER", "CALL"), rows, "Nothing is waiting.")
    if page["next"]:
        note(f"There are more. Add --after {page['next']}")


def audit(
    context: typer.Context,
    requester: Annotated[str | None, typer.Option(help="Only what this caller asked for.")] = None,
    decided_by: Annotated[str | None, typer.Option(help="Only what this person decided.")] = None,
    run: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Only this run's decisions.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="The first day, in UTC.")] = None,
    limit: Limit = 50,
    before: Cursor = None,
    as_json: AsJson = False,
) -> None:
    """List every decision, newest first: who asked, who decided, what and when."""
    people = {"requester": requester and typed(requester), "decided_by": decided_by and typed(decided_by)}
    query = checked(AuditQuery, **people, run_id=run, since=since, limit=limit, before=before)
    empty: Any = {"audit": [], "next": None}
    page = look_up(context.obj, lambda store: store.approvals.audit(**dict(query))) or empty
    if as_json:
        return out_json(page)
    heads = ("DECIDED", "BY", "DECISION", "REQUESTER", "RUN", "CALL")
    out_table(heads, [*map(_decision, page["audit"])], "No decisions.")
    if page["next"]:
        note(f"There are more. Add --before {page['next']}")


def _decision(entry: Mapping[str, Any]) -> Sequence[str]:
    who = brief(entry["decided_by"], 24), entry["decision"], brief(entry["requester"], 24)
    return local_time(entry["decided_at"]), *who, entry["run_id"], _call(entry)


def _call(entry: Mapping[str, Any]) -> str:
    arguments = entry["edited_arguments"] if entry.get("decision") == "edit" else entry["arguments"]
    return brief(f"{entry['tool']} {'(erased)' if arguments is None else as_text(arguments)}", 80)
