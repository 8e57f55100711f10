"""`runs`: list, show, decide, answer and cancel the runs of every caller."""

from pathlib import Path
from typing import Annotated, Any

import typer

from teamwright.cli import stored
from teamwright.cli.ask import AsJson, watch
from teamwright.cli.decisions import parse_arguments, who
from teamwright.cli.narration import answer_text, describe, how_to_go_on, question, usage_text
from teamwright.cli.terminal import brief, local_time, note, out, out_json, out_table, table, typed
from teamwright.errors import ConfigError, Conflict, RequestError
from teamwright.events import PAUSED, RunStatus
from teamwright.runs.replies import current_reply, source_names
from teamwright.text import Json

app = typer.Typer(rich_markup_mode=None)

RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]
ApprovalId = Annotated[str | None, typer.Argument(metavar="[APPROVAL_ID]", help="Needed if several are open.")]
Reason = Annotated[str, typer.Option(help="The model is told.")]
By = Annotated[str, typer.Option(help="Who decides, for the record. Default: your login name.")]


@app.callback(invoke_without_command=True)
@app.command("list", help="List runs, newest first.")
def list_runs(
    context: typer.Context,
    status: Annotated[RunStatus | None, typer.Option(help="Only runs with this status.")] = None,
    thread: Annotated[str | None, typer.Option(help="Only this thread's runs.")] = None,
    caller: Annotated[str | None, typer.Option(help="Only this caller's runs.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100_000, help="The most runs.")] = 20,
    before: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Only runs older than this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, show, decide, answer and cancel runs."""
    if context.invoked_subcommand:
        return
    equal = {"status": status, "thread_id": thread}
    page = stored.look_up(context.obj, lambda store: store.runs.page(caller, limit, before, None, **equal))
    replies = [stored.reply_with_request(run, events) for run, events in page or ()]
    if as_json:
        return out_json(replies)
    heads = ("RUN", "STARTED", "STATUS", "CALLER", "AGENT", "MESSAGE")
    out_table(heads, [_row(reply["run"]) for reply in replies], "No runs.")


@app.command()
def show(context: typer.Context, run_id: RunId, as_json: AsJson = False) -> None:
    """Show a run's steps, its outcome and what it waits for."""
    from teamwright.runs.hub import past_pauses_as_status

    record, journal = stored.read_run(context.obj, run_id)
    reply = stored.reply_with_request(record, journal)
    events = [event.public() for event in past_pauses_as_status(journal)]
    if as_json:
        return out_json({"reply": reply, "events": events})
    run = reply["run"]
    facts = {"Run": run["id"], "Status": run["status"], "Started": local_time(run["created_at"])}
    facts |= {"Thread": run["thread_id"], "Caller": run["caller"], "Usage": usage_text(run["usage"])}
    out(f"{table(list(facts.items()))}\n\nTo {run['agent_name']}: {run['message']}\n")
    for line in filter(None, map(describe, events)):
        out(line)
    if run["status"] in ("completed", "awaiting_input"):
        out(f"\nFrom {run['agent']}: {answer_text(reply)}")
    elif error := reply.get("error"):
        out(f"\n{error['code']}: {error['message']}")
    for name in source_names(reply):
        out(f"Source: {name}")
    for warning in run["warnings"]:
        out(f"Warning: {warning}")
    if run["approvals"]:
        out(f"\n{_questions(run)}\n{how_to_go_on(context.obj, run)}")
    elif run["status"] in PAUSED:
        out(how_to_go_on(context.obj, run))


@app.command()
def answer(context: typer.Context, run_id: RunId, text: str, as_json: AsJson = False) -> None:
    """Answer a run's question, resume the run and print its outcome."""
    run = _current(context.obj, run_id)
    if not run.get("question"):
        raise Conflict(f"The run waits for no answer. Its status is {run['status']}.")
    watch(context.obj, as_json, lambda session: session.answer(run, typed(text)))


@app.command()
def wait(context: typer.Context, run_id: RunId, as_json: AsJson = False) -> None:
    """Stay until a run wakes or its approval expires, resume it and print its outcome."""
    watch(context.obj, as_json, lambda session: session.sit_out(run_id))


@app.command("reject", help="Reject a call, resume the run and print its outcome.")
@app.command("approve", help="Approve a call, resume the run and print its outcome.")
def approve_or_reject(
    context: typer.Context,
    run_id: RunId,
    approval_id: ApprovalId = None,
    reason: Reason = "",
    by: By = "",
    as_json: AsJson = False,
) -> None:
    _decide(context.obj, run_id, approval_id, reason, by, as_json, decision=context.command.name)


@app.command()
def edit(
    context: typer.Context,
    run_id: RunId,
    arguments: Annotated[str, typer.Option(metavar="JSON", help="All the arguments to run the call with.")],
    approval_id: ApprovalId = None,
    reason: Reason = "",
    by: By = "",
    as_json: AsJson = False,
) -> None:
    """Approve a call with other arguments, resume the run and print its outcome."""
    edited = parse_arguments(typed(arguments))
    _decide(context.obj, run_id, approval_id, reason, by, as_json, decision="edit", arguments=edited)


@app.command()
def cancel(context: typer.Context, run_id: RunId) -> None:
    """Cancel a run, whichever process works on it."""
    from teamwright.cli.session import open_session

    # A wrong id must not create a database.
    stored.read_run(context.obj, run_id)
    try:
        # Only the team knows whom to notify.
        with open_session(context.obj) as session:
            reply = session.cancel(run_id)
    except ConfigError:
        reply = stored.cancel_run(context.obj, run_id)
        note("The config cannot be loaded, so nobody is notified.")
    for warning in reply["run"]["warnings"]:
        note(f"Warning: {warning}")
    out(f"Run {run_id} is cancelled.")


def _decide(root: Path, run_id: str, approval_id: str | None, reason: str, by: str, as_json: bool, **how: Any) -> None:
    run = _current(root, run_id)
    chosen = approval_id or _only_approval(run)
    choice = {**how, "reason": typed(reason) or None, "by": typed(by) or who()}
    watch(root, as_json, lambda session: session.decide(run_id, chosen, choice))


def _current(root: Path, run_id: str) -> Json:
    return dict(current_reply(*stored.read_run(root, run_id))["run"])


def _only_approval(run: Json) -> str:
    if not run["approvals"]:
        raise Conflict(f"The run waits for no approval. Its status is {run['status']}.")
    if len(run["approvals"]) > 1:
        raise RequestError(f"Several approvals are open. Name one after the run's id.\n{_questions(run)}")
    return str(run["approvals"][0]["id"])


def _questions(run: Json) -> str:
    return "\n".join(f"{approval['id']}: {question(approval)}" for approval in run["approvals"])


def _row(run: Json) -> tuple[str, ...]:
    started, caller = local_time(run["created_at"]), brief(run["caller"], 24)
    return run["id"], started, run["status"], caller, run["agent_name"], brief(run["message"], 50)
