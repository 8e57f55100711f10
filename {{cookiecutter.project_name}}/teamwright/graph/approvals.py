"""Decides from the journal whether a call may start, and asks a person where it may not."""

from dataclasses import dataclass
from typing import Any, Literal

from teamwright.events import Approval, Decision, ToolCall
from teamwright.graph.frame import Frame, Halt
from teamwright.graph.screening import screen
from teamwright.store.records import digest
from teamwright.text import as_text

Kind = Literal["tool", "delegation", "unknown_outcome"]


@dataclass
class Standing:
    """Where a call stands after all that the journal says about it."""

    arguments: dict[str, Any]
    attempt: int = 0
    """The first attempt that has not started."""
    approved: bool = False
    """A person has allowed that attempt."""
    interrupted: ToolCall | None = None
    """The start of the attempt before it, which has no result."""
    rejection: str | None = None
    note: str = ""

    @property
    def untouched(self) -> bool:
        return not (self.approved or self.interrupted)


def standing_of(frame: Frame, call_id: str, arguments: dict[str, Any]) -> Standing:
    """Raises Halt while a person has yet to decide."""
    standing = Standing(arguments)
    while True:
        if approval := frame.trace.get(f"{call_id}:approval:{standing.attempt}", Approval):
            if not (decision := frame.trace.get(f"{approval.id}:decision", Decision)):
                raise Halt
            _apply(standing, approval, decision)
        if not (start := frame.trace.get(f"{call_id}:start:{standing.attempt}", ToolCall)):
            return standing
        standing.attempt += 1
        standing.arguments, standing.approved, standing.interrupted = start.arguments, False, start


async def ask(frame: Frame, kind: Kind, call_id: str, tool: str, standing: Standing, schema: dict[str, Any]) -> Halt:
    key = f"{call_id}:approval:{standing.attempt}"
    # The person must see the arguments, so they cannot be withheld as other events are.
    await screen(frame, frame.guards, "approval", [standing.arguments], f"{key}:guard")
    frame.run.ensure_going()
    frame.record(
        Approval(
            **frame.place(key),
            id=digest(key)[:20],
            kind=kind,
            call_id=call_id,
            tool=tool,
            arguments=standing.arguments,
            input_schema=schema,
        )
    )
    return Halt()


def _apply(standing: Standing, approval: Approval, decision: Decision) -> None:
    reason = f" Their reason: {decision.reason}" if decision.reason else ""
    standing.arguments = approval.arguments if decision.arguments is None else decision.arguments
    standing.approved = decision.decision != "reject"
    if decision.decision == "edit":
        standing.note = f"A person edited the arguments to {as_text(decision.arguments)} before approving.{reason}\n"
    elif standing.approved:
        standing.note += f"A person approved this call.{reason}\n" if reason else ""
    elif approval.kind == "unknown_outcome":
        standing.rejection = (
            f"The outcome of '{approval.tool}' is unknown, and a person chose not to run it again. "
            f"It may already have happened and must not be repeated.{reason}"
        )
    else:
        standing.rejection = f"A person rejected this call to '{approval.tool}', so it did not run.{reason}"
