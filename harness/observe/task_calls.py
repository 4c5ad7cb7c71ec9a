"""`@task` calls as details of the trace: which are made, what each is given, and what it returns.

Both engines start a call through one function, which returns a future. A result is frozen before the caller
can change it: as the caller takes it from a thread's future, or by an asyncio future's first callback.
"""

from __future__ import annotations

import concurrent.futures
import inspect
from collections.abc import Callable
from contextlib import suppress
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
    if task.task_call is None:  # how far a task's own calls got when its run failed is down to timing
        _names_called(observer, f"{task.task} {spawn_paths.of(task)}", task).append(name)

    def note(part: str, what: str, value: Frozen) -> None:
        observer.details.append(Detail(key, part, f"the task {name} {what}", place, {name: value}))

    def note_outcome(future: Any) -> None:
        if not future.cancelled():
            error = future.exception()
            outcome = _frozen(future.result()) if error is None else _failure(error)
            note(TASK_RESULT, "returns something else", outcome)

    with spawn_paths.task_call(task):
        key = f"{task.task} {spawn_paths.of(task)}"
        note(TASK_INPUT, "is given another input", _by_name(function, *arguments))
        future = start(caller, function, arguments, **options)
    if isinstance(future, concurrent.futures.Future):
        _when_taken(future, note_outcome)
    else:
        future.add_done_callback(note_outcome)
    return future


def _names_called(observer: Observer, key: str, task: Place) -> list[str]:
    if key not in observer.tasks_called:
        names = observer.tasks_called[key] = []
        place = Place([*task.address, AFTER - 1], task.step, task.node, task.task)
        observer.details.append(Detail(key, TASKS, "other tasks are called", place, names))
    return observer.tasks_called[key]


def _when_taken(future: Any, note: Callable[[Any], None]) -> None:
    def result(timeout: float | None = None) -> Any:
        with suppress(concurrent.futures.CancelledError):
            future.exception(timeout)
        if vars(future).pop("result", None):
            note(future)
        return future.result()

    future.result = result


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
