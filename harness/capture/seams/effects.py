"""A call's effects on the graph's run: custom stream events, state updates, and interrupts that were resumed.

A replay skips the call's body, so it has these effects again from the recording. A framework's adapter
notes them in the live run, and gives the player the functions with which to repeat them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.capture.tape import Codec, Tape
from harness.formats.recording import Call, Effect
from harness.frameworks.names import TASK_SEND
from harness.patching.registry import patch
from harness.patching.wrapping import copy_of, redirect
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from harness.values.frozen import Digests
from harness.values.ids import canonical

if TYPE_CHECKING:
    from harness.capture.recorder import Recorder

_NOT_STATE = ("__resume__", "__return__")  # what `interrupt()` and a `@task` send

_is_writing: ContextVar[bool] = ContextVar("is_writing", default=False)


class TaskFunctions(NamedTuple):
    """The functions of a framework through which code inside a node acts on its run."""

    get_stream_writer: Callable[[], Callable[[Any], None]]
    get_config: Callable[[], Mapping[str, Any]]
    interrupt: Callable[[Any], Any]


def watch_writers(recorder: Recorder, runtime_class: Any) -> None:
    """Every way of getting a stream writer reads it from a framework's `Runtime`."""
    initialise, default = runtime_class.__init__, runtime_class().stream_writer

    def write_watched(write: Callable[[Any], None], event: Any) -> None:
        if recorder.is_inside_a_call() and not _is_writing.get():  # one writer may wrap another
            with recorder.bookkeeping():
                value = Codec().store(event)
                recorder.effect_seen(lambda after: Effect("event", value, after=after))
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
        if write is not default and getattr(write, "func", None) is not write_watched:
            object.__setattr__(self, "stream_writer", functools.partial(write_watched, write))

    patch(runtime_class, "__init__", initialise_watched)


def send_watched(recorder: Recorder, send: Callable[[Any], None], writes: Sequence[Any]) -> None:
    """In place of the function that takes a task's writes."""
    if recorder.is_inside_a_call() and (own := [write for write in writes if write[0] not in _NOT_STATE]):
        value = freeze(own)
        recorder.effect_seen(lambda after: Effect("update", value, after=after))
    send(writes)


def watch_interrupts(recorder: Recorder, function: Any) -> None:
    """`function` is a framework's `interrupt`."""
    interrupt = copy_of(function)

    def interrupt_watched(value: Any, **options: Any) -> Any:
        with recorder.asking():
            resume_value = interrupt(value, **options)
        if any(options.values()):
            recorder.run_enclosing_calls_live()  # only their own code has its schema
        elif recorder.is_inside_a_call():
            stored, resumed = Codec().store(value), freeze(resume_value)
            recorder.effect_seen(lambda after: Effect("question", stored, resumed, after))
        return resume_value

    redirect(function, interrupt_watched, is_async=False)


def answer_in_turns(tape: Tape, calls: list[Call], function: Any) -> None:
    """Send a framework's `interrupt` through the pacing, if any of a replay's `calls` took turns at it."""
    if any(call.questions for call in calls):
        interrupt = copy_of(function)

        def in_turn(value: Any, **options: Any) -> Any:
            return tape.pacing.ask(tape.locate().task, interrupt, value, **options)

        redirect(function, in_turn, is_async=False)


def repeat(functions: TaskFunctions | None, effect: Effect, value: Any, secrets: Secrets) -> bool:
    """Have the effect again, and say whether it went as recorded."""
    if functions is None:
        raise RuntimeError("no framework that runs graphs is loaded")
    if effect.kind == "event":
        functions.get_stream_writer()(value)
        return True
    if effect.kind == "update":
        functions.get_config()["configurable"][TASK_SEND](value)
        return True
    digests, resume_value = Digests(), secrets.scrub(freeze(functions.interrupt(value)))
    return digests.of(canonical(resume_value)) == digests.of(canonical(effect.answer))
