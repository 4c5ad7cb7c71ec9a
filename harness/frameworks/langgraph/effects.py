"""Where a live run sees a call's effects: LangGraph's stream writer, a task's writes and `interrupt`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from harness.capture.recorder import Recorder
from harness.capture.seams import effects
from harness.frameworks.names import TASK_SEND
from harness.patching.registry import patch
from harness.patching.wrapping import copy_of, redirect
from harness.versions import has_langgraph

if TYPE_CHECKING or has_langgraph():
    from langgraph import config, runtime, types

_NOT_STATE = ("__resume__", "__return__")  # what `interrupt()` and a `@task` send

_is_writing: ContextVar[bool] = ContextVar("is_writing", default=False)


def watch(recorder: Recorder) -> None:
    _watch_writers(recorder)
    _watch_updates(recorder)
    _watch_interrupts(recorder)


def task_functions() -> effects.TaskFunctions:
    """These work in the nodes of our engine too."""
    return effects.TaskFunctions(config.get_stream_writer, config.get_config, types.interrupt)


def _watch_writers(recorder: Recorder) -> None:
    """Every way of getting a writer reads it from a `Runtime`."""
    initialise = runtime.Runtime.__init__

    def write_watched(write: Callable[[Any], None], event: Any) -> None:
        if not _is_writing.get():  # one writer may wrap another
            effects.note_event(recorder, event)
        token = _is_writing.set(True)
        try:
            write(event)
        finally:
            _is_writing.reset(token)

    @functools.wraps(initialise)
    def initialise_watched(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        write = self.stream_writer
        # LangGraph tells its default by identity.
        if (
            write is not runtime.DEFAULT_RUNTIME.stream_writer
            and getattr(write, "func", None) is not write_watched
        ):
            object.__setattr__(self, "stream_writer", functools.partial(write_watched, write))

    patch(runtime.Runtime, "__init__", initialise_watched)


def _watch_updates(recorder: Recorder) -> None:
    """A tool may write to the state without returning a `Command`, as deepagents' file tools do."""
    initialise = types.PregelExecutableTask.__init__

    def send_watched(send: Callable[[Any], None], writes: Sequence[Any]) -> None:
        if recorder.is_inside_a_call():
            effects.note_update(recorder, [write for write in writes if write[0] not in _NOT_STATE])
        send(writes)

    @functools.wraps(initialise)
    def initialise_watched(task: Any, *args: Any, **kwargs: Any) -> None:
        initialise(task, *args, **kwargs)
        if TASK_SEND in (settings := task.config.get("configurable", {})):
            settings[TASK_SEND] = functools.partial(send_watched, settings[TASK_SEND])

    patch(types.PregelExecutableTask, "__init__", initialise_watched)


def _watch_interrupts(recorder: Recorder) -> None:
    function: Any = types.interrupt
    interrupt = copy_of(function)

    def interrupt_watched(value: Any, **options: Any) -> Any:
        with recorder.asking():
            resume_value = interrupt(value, **options)
        if any(options.values()):
            recorder.run_enclosing_calls_live()  # only their own code has its schema
        else:
            effects.note_interrupt(recorder, value, resume_value)
        return resume_value

    redirect(function, interrupt_watched, is_async=False)
