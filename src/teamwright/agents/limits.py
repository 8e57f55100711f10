"""Limits on what a run may spend. An agent's limits count everything at and below it."""

from collections.abc import Iterator
from contextlib import contextmanager

from teamwright.agents.base import Invocation
from teamwright.errors import RunError
from teamwright.journal.steps import Halt

DEFAULT_MODEL_CALLS = 25


def reached(invocation: Invocation, limit: str, value: float) -> Halt:
    message = (
        f"'{invocation.id}' reached its limit of {value:g} {limit}. To allow more, set limits.{limit} in nodes.json."
    )
    return invocation.run.play.fail(RunError(message, "limit_reached"), invocation.scope)


@contextmanager
def model_call(invocation: Invocation, in_tool: bool = False) -> Iterator[None]:
    """Reserves a call, so that parallel branches cannot pass the limit together. Record it before leaving."""
    run, levels = invocation.run, invocation.lineage()
    if not in_tool:  # A tool that has started may finish.
        run.play.ensure_alive()
    for level in levels:
        limits = level.node.limits
        calls = limits.model_calls or (None if level.parent else DEFAULT_MODEL_CALLS)
        _check(level, "model_calls", calls, run.reserved[level.id])
    _check_consumption(invocation)
    for level in levels:
        run.reserved[level.id] += 1
    try:
        yield
    finally:
        for level in levels:
            run.reserved[level.id] -= 1


def check_tool_call(invocation: Invocation) -> None:
    for level in invocation.lineage():
        _check(level, "tool_calls", level.node.limits.tool_calls)
    _check_consumption(invocation)


def seconds_left(invocation: Invocation) -> float | None:
    if (seconds := invocation.node.limits.seconds) is None:
        return None
    return seconds - invocation.journal.state.spent[invocation.id, "seconds"]


def _check_consumption(invocation: Invocation) -> None:
    for level in invocation.lineage():
        _check(level, "tokens", level.node.limits.tokens)
        _check(level, "cost_usd", level.node.limits.cost_usd)


def _check(invocation: Invocation, limit: str, value: float | None, reserved: int = 0) -> None:
    if value is None:
        return
    if (invocation.id, limit) in invocation.journal.state.unmetered:
        message = (
            f"'{invocation.id}' has a limit on {limit}, but the model server reported no usage to count against it."
        )
        raise invocation.run.play.fail(RunError(message, "limit_reached"), invocation.scope)
    if invocation.journal.state.spent[invocation.id, limit] + reserved >= value:
        raise reached(invocation, limit, value)
