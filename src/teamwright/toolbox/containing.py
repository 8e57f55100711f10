"""Turns `sys.exit` in the user's async code into an ordinary error.

An event loop stops when any task raises SystemExit or KeyboardInterrupt, even if someone awaits that task. So the
tasks that the user's code starts are wrapped too, by a task factory that leaves all other tasks alone.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any

_in_user_code = ContextVar("in_user_code", default=False)


def ordinary(error: BaseException) -> RuntimeError:
    return RuntimeError(f"the function raised {error!r}")


def is_cancelled() -> bool:
    """A CancelledError is otherwise a failure, of code that has awaited something which another had cancelled."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def contained(awaitable: Awaitable[Any]) -> Any:
    loop = asyncio.get_running_loop()
    factory = loop.get_task_factory()
    if not isinstance(factory, _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))
    was_inside = _in_user_code.get()
    _in_user_code.set(True)
    try:
        return await awaitable
    except (Exception, GeneratorExit):
        raise
    except BaseException as error:
        if isinstance(error, asyncio.CancelledError) and is_cancelled():
            raise
        raise ordinary(error) from error
    finally:
        _in_user_code.set(was_inside)


class _TaskFactory:
    def __init__(self, earlier: Callable[..., Any] | None) -> None:
        self._earlier = earlier

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        if _in_user_code.get() and asyncio.iscoroutine(coroutine):
            coroutine = _Guarded(coroutine)
        if self._earlier:
            return self._earlier(loop, coroutine, **options)
        # uvloop passes options that older Pythons lack, with None as their value.
        given = {name: value for name, value in options.items() if value is not None}
        return asyncio.Task(coroutine, loop=loop, **given)


class _Guarded(Coroutine[Any, Any, Any]):
    """An `async def` would not do: cancelled before its first step, it would leave the coroutine never awaited."""

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._step(self._coroutine.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._coroutine.throw, *error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._coroutine.__await__()  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        # anyio and debuggers read a task's frame and state.
        return getattr(self._coroutine, name)

    def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return step(*arguments)
        except (SystemExit, KeyboardInterrupt) as error:
            raise ordinary(error) from error
