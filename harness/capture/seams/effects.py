"""A call's effects on the graph's run: custom stream events, state updates, and interrupts that were resumed.

A replay skips the call's body, so it has these effects again from the recording. A framework's adapter
notes them in the live run, and gives the player the functions with which to repeat them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.capture.tape import Codec, Tape
from harness.formats.recording import Call, Effect
from harness.frameworks.names import TASK_SEND
from harness.patching.wrapping import copy_of, redirect
from harness.secrets.scrubber import Secrets
from harness.values.freeze import freeze
from harness.values.frozen import Digests
from harness.values.ids import canonical

if TYPE_CHECKING:
    from harness.capture.recorder import Recorder


class TaskFunctions(NamedTuple):
    """The functions of a framework through which code inside a node acts on its run."""

    get_stream_writer: Callable[[], Callable[[Any], None]]
    get_config: Callable[[], Mapping[str, Any]]
    interrupt: Callable[[Any], Any]


def note_event(recorder: Recorder, event: Any) -> None:
    if recorder.is_inside_a_call():
        with recorder.bookkeeping():
            value = Codec().store(event)
            recorder.effect_seen(lambda after: Effect("event", value, after=after))


def note_update(recorder: Recorder, writes: list[tuple[str, Any]]) -> None:
    if writes and recorder.is_inside_a_call():
        value = freeze(writes)
        recorder.effect_seen(lambda after: Effect("update", value, after=after))


def note_interrupt(recorder: Recorder, value: Any, resume_value: Any) -> None:
    if recorder.is_inside_a_call():
        stored, resumed = Codec().store(value), freeze(resume_value)
        recorder.effect_seen(lambda after: Effect("question", stored, resumed, after))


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
