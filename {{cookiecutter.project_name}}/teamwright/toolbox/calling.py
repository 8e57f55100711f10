"""Calls the user's code, sync or async, so that it can neither block nor end the server."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread

# Several thousand threads that wake together starve the event loop of the GIL. A call that hangs gives up its place
# when it times out.
THREADS = CapacityLimiter(1024)


def is_async(function: Callable[..., Any]) -> bool:
    while isinstance(function, partial):
        function = function.func
    candidates = (function, type(function).__call__)
    return any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates)


async def call(function: Callable[[], Any], *, on_loop: bool) -> Any:
    """The function's result, awaited if need be. Unless `on_loop`, it runs in a thread that a cancel abandons."""
    if on_loop:
        result = function()
    else:
        result = await to_thread.run_sync(_contained, function, abandon_on_cancel=True, limiter=THREADS)
    return await contained(result) if inspect.isawaitable(result) else result


async def contained(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except SystemExit as error:
        raise _ordinary(error) from error
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise _ordinary(error) from error
        raise


def _contained(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except BaseException as error:
        # A future cannot carry StopIteration.
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            raise
        raise _ordinary(error) from error


def _ordinary(error: BaseException) -> RuntimeError:
    return RuntimeError(f"the function raised {error!r}")
