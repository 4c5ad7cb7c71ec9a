"""Calling an app's function from async code, whether or not it blocks."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        return await function(*args, **kwargs)
    result = await _on_own_thread(lambda: function(*args, **kwargs))
    return await result if inspect.isawaitable(result) else result


async def _on_own_thread(work: Callable[[], Any]) -> Any:
    # Not a pool's thread: the loop and the interpreter wait for those at exit, even if abandoned.
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result((work(), None))
        except BaseException as error:  # as a value, since a future cannot hold a StopIteration
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return result
