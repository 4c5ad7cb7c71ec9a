"""`@task` calls as details of the trace: which are made, what each is given, and what it returns.

Both engines start a call through one function, which returns a future. A result is frozen before the caller
can change it: by the future's callback, and again as the caller takes it from a thread's future.
"""

from __future__ import annotations

import concurrent.futures
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable

from harness.capture import spawn_paths
from harness.capture.arguments import freeze_argument
from harness.formats.trace import AFTER, TASK_INPUT, TASK_RESULT, TASKS, Detail, Place
from harness.observe.observer import Observer
from harness.observe.run_tracer import current_tracer
from harness.values.failures import describe
from harness.values.frozen import Frozen


def watched(
    observer: Observer, start: Callable[..., Any], caller: Any, function: Any, arguments: Any, **options: Any
) -> Any:
    """Stands in for `start`, the engine's function."""
    tracer = current_tracer()
    if not (found := tracer and tracer.notes_task_calls and tracer.current_task()):
        return start(caller, function, arguments, **options)
    task, name = found[1], getattr(function, "__name__", type(function).__name__)
    # After all else in its task, so that a missed call comes before the result that it has changed.
    place = Place([*task.address, AFTER - 2], task.step, task.node, task.task)
    calls_place = Place([*task.address, AFTER - 1], task.step, task.node, task.task)
    caller_key = f"{task.task} {spawn_paths.of(task)}"
    called = observer.tasks_called.setdefault(caller_key, [])
    # How far a task's own calls got is down to timing, unless it succeeds. So they are noted only then.
    if task.task_call is None and not called:
        observer.details.append(Detail(caller_key, TASKS, "other tasks are called", calls_place, called))
    called.append(name)
    outcome: dict[str, Frozen] = {}

    def note(part: str, what: str, value: Frozen) -> None:
        observer.details.append(Detail(key, part, f"the task {name} {what}", place, value))

    def note_outcome(future: Any) -> None:
        if future.cancelled():
            return
        is_first, error = not outcome, type(future).exception(future)
        outcome[name] = _frozen(type(future).result(future)) if error is None else _failure(error)
        if is_first:
            note(TASK_RESULT, "returns something else", outcome)
        if is_first and error is None and not options.get("cache_policy"):  # calls race for a cache
            note(TASKS, "calls other tasks", list(observer.tasks_called.get(key, ())))

    with spawn_paths.task_call(task):
        key = f"{task.task} {spawn_paths.of(task)}"
        note(TASK_INPUT, "is given another input", {name: _by_name(function, *arguments)})
        future = start(caller, function, arguments, **options)
    if isinstance(future, concurrent.futures.Future):
        _when_done_and_taken(future, note_outcome)
    else:
        future.add_done_callback(note_outcome)
    return future


def _when_done_and_taken(future: Any, note: Callable[[Any], None]) -> None:
    """A future wakes those who wait for it before it runs its callbacks, so they do not rely on those."""
    kind, lock = type(future), threading.Lock()

    def note_once(hook: str) -> None:
        with lock:
            if vars(future).pop(hook, None):
                vars(future).pop("exception", None)
                note(future)

    def hooked(hook: str, timeout: float | None = None) -> Any:
        with suppress(concurrent.futures.CancelledError):
            kind.exception(future, timeout)
        note_once(hook)
        return getattr(kind, hook)(future)

    future.result, future.exception = partial(hooked, "result"), partial(hooked, "exception")
    future.add_done_callback(lambda _: note_once("exception"))


def _by_name(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Frozen:
    try:
        named = inspect.signature(function).bind_partial(*args, **kwargs).arguments
    except (TypeError, ValueError):  # the call itself fails, or the function is a built-in one
        named = {"args": args, **kwargs}
    return {name: _frozen(value) for name, value in named.items()}


def _frozen(value: Any) -> Frozen:
    """A model or a chain is judged by its calls."""
    return f"<{type(value).__name__}>" if Runnable in type(value).__mro__ else freeze_argument(value)


def _failure(error: BaseException) -> Frozen:
    return {key: part for key, part in describe(error).items() if key != "engine_says"}
