"""What a captured call does to the graph's run: custom stream events, state updates, answered questions.

A replay skips the call's body, so it does these again from the recording.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from agno_port import dialect
from harness.capture.tape import Codec
from harness.formats.recording import Effect
from harness.patching.wrapping import copy_of, redirect
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from harness.values.frozen import Digests
from harness.values.ids import canonical
from harness.versions import has_langgraph

if TYPE_CHECKING or has_langgraph():
    from langgraph import runtime, types
    from langgraph.config import get_config, get_stream_writer
else:  # nothing is recorded then, and a replay needs only the helpers
    import agno_port as types
    from agno_port import get_config, get_stream_writer

if TYPE_CHECKING:
    from harness.capture.recorder import Recorder

_SEND = "__pregel_send"  # in a task's config, on both engines
_NOT_STATE = ("__resume__", "__return__")  # what `interrupt()` and a `@task` send

_is_writing: ContextVar[bool] = ContextVar("is_writing", default=False)


def watch(recorder: Recorder) -> None:
    _watch_writers(recorder)
    _watch_updates(recorder)
    _watch_questions(recorder)


def repeat(effect: Effect, value: Any, secrets: Secrets) -> bool:
    """Whether it went as recorded. LangGraph's helpers work on both engines."""
    if effect.kind == "event":
        get_stream_writer()(value)
        return True
    if effect.kind == "update":
        get_config()["configurable"][dialect.current().keys.send](value)
        return True
    digests, answer = Digests(), secrets.scrub(freeze(types.interrupt(value)))
    return digests.of(canonical(answer)) == digests.of(canonical(effect.answer))


def _watch_writers(recorder: Recorder) -> None:
    """Every way of getting a writer reads it from a `Runtime`."""
    initialise = runtime.Runtime.__init__

    def write_watched(write: Callable[[Any], None], event: Any) -> None:
        if recorder.is_inside_a_call() and not _is_writing.get():  # one writer may wrap another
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
        if (
            write is not runtime.DEFAULT_RUNTIME.stream_writer
            and getattr(write, "func", None) is not write_watched
        ):
            object.__setattr__(self, "stream_writer", functools.partial(write_watched, write))

    runtime.Runtime.__init__ = initialise_watched  # type: ignore[method-assign]


def _watch_updates(recorder: Recorder) -> None:
    """A tool may write to the state without returning a `Command`, as deepagents' file tools do."""
    initialise = types.PregelExecutableTask.__init__

    def send_watched(send: Callable[[Any], None], writes: Sequence[Any]) -> None:
        if recorder.is_inside_a_call() and (updates := [one for one in writes if one[0] not in _NOT_STATE]):
            value = freeze(updates)
            recorder.effect_seen(lambda after: Effect("update", value, after=after))
        send(writes)

    @functools.wraps(initialise)
    def initialise_watched(task: Any, *args: Any, **kwargs: Any) -> None:
        initialise(task, *args, **kwargs)
        if _SEND in (settings := task.config.get("configurable", {})):
            settings[_SEND] = functools.partial(send_watched, settings[_SEND])

    types.PregelExecutableTask.__init__ = initialise_watched  # type: ignore[method-assign, assignment]


def _watch_questions(recorder: Recorder) -> None:
    function: Any = types.interrupt
    interrupt = copy_of(function)

    def interrupt_watched(value: Any, **options: Any) -> Any:
        answer = interrupt(value, **options)
        if any(options.values()):
            recorder.run_enclosing_calls_live()  # only their own code has the answer's schema
        elif recorder.is_inside_a_call():
            question, told = Codec().store(value), freeze(answer)
            recorder.effect_seen(lambda after: Effect("question", question, told, after))
        return answer

    redirect(function, interrupt_watched, is_async=False)
