"""The parts of an error's text that are no behaviour, which a replay takes from the recording like the time.

A traceback's frames differ in a replay, which skips bodies, between the engines, and in a port whose lines
have moved. Yet an app may put `traceback.format_exc()` into its state or a prompt, whole or cut short. So the
`traceback` module is given the live run's frames, and the text comes out the same. The same goes for the
module of the error's class, an engine's note on the task that failed, and an engine's wording of its own
errors. The name of the class and any other message are not touched, and so are compared.

These are filed under their task, the call that they were asked for in, and the error's class, in order. They
are stored only if the app asked for them, or if they reached something that is stored, as through a log.
"""

from __future__ import annotations

import functools
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from harness.capture.tape import Tape
from harness.formats.recording import Call, Frame, Stack
from harness.frameworks.names import GRAPH_PACKAGES, TASK_NOTE, WORDED_ERRORS
from harness.patching.frames import is_app, is_judge_code, module_of, outwards
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported
from harness.per_run import PerRun
from harness.values.failures import is_raised_by_an_engine
from harness.values.frozen import Frozen, map_text

_Key = tuple[str | None, str, str]


class _Seen(NamedTuple):
    """A stack of the live run. Its call and frames are filled in at the end, which costs the app nothing."""

    stack: Stack
    calls: tuple[Call, ...]
    frames: list[traceback.FrameSummary]
    is_asked_for: bool


class _RecordedFrame(traceback.FrameSummary):
    __slots__ = ("text",)
    text: str


class Tracebacks:
    """Notes those parts in a live run, or with `recorded` supplies them."""

    def __init__(self, tape: Tape, recorded: list[Stack] | None) -> None:
        self._tape, self._recorded = tape, recorded
        self._seen = PerRun(list[_Seen])
        self._used: Counter[tuple[int, ...]] = Counter()

    def install(self) -> None:
        if self._recorded == []:
            return
        summarise, extract_tb = traceback.TracebackException.__init__, traceback.extract_tb
        extract_stack, format_frame = traceback.extract_stack, traceback.StackSummary.format_frame_summary

        def summarised(summary: Any, exc_type: Any, *args: Any, **kwargs: Any) -> None:
            summarise(summary, exc_type, *args, **kwargs)
            if isinstance(exc_type, type):
                with self._tape.bookkeeping():
                    self._visit_error(summary, exc_type)

        def from_traceback(*args: Any, **kwargs: Any) -> Any:
            self._visit(frames := extract_tb(*args, **kwargs), "", [])
            return frames

        def from_stack(f: FrameType | None = None, limit: int | None = None) -> Any:
            self._visit(frames := extract_stack(f or sys._getframe(1), limit), "", [])
            return frames

        def formatted(stack: Any, frame: Any, **options: Any) -> Any:
            return frame.text if type(frame) is _RecordedFrame else format_frame(stack, frame, **options)

        hooks: list[tuple[Any, str, Callable[..., Any]]] = [
            (traceback.TracebackException, "__init__", summarised),
            (traceback, "extract_tb", from_traceback),
            (traceback, "extract_stack", from_stack),
            (traceback.StackSummary, "format_frame_summary", formatted),
        ]
        for owner, name, hook in hooks:
            patch(owner, name, functools.wraps(getattr(owner, name))(hook))
        for package in GRAPH_PACKAGES:
            when_imported(f"{package}.errors", self._install_in_engine)

    def stacks(self, stored: Frozen) -> list[Stack]:
        """Those of the live run that a replay needs. `stored` is all else that it leaves."""
        quoted: list[str] = []

        def collect(text: str) -> str:
            if ", line " in text:
                quoted.append(text)
            return text

        map_text(stored if self._seen.get() else None, collect)
        whole, needed = "".join(quoted), set()
        for stack, calls, frames, is_asked_for in self._seen.get():
            stack.call = _skipped(calls)
            if is_asked_for or any(f"line {one.lineno}, in {one.name}" in whole for one in frames):
                needed.add(_key(stack))
        kept = [seen for seen in self._seen.get() if _key(seen.stack) in needed]
        for seen in kept:
            seen.stack.frames = list(map(_frame, seen.frames))
        return [seen.stack for seen in kept]

    def _install_in_engine(self, errors: Any) -> None:
        def worded(original: Callable[[Any], str], way: str) -> Callable[[Any], str]:
            def wording(error: Any) -> str:
                text, name = original(error), f"{type(error).__name__}.{way}"
                stack = self._visit([], name, [text]) if is_raised_by_an_engine(error) else None
                return stack.texts[0] if stack else text

            return wording

        for cls in filter(None, map(vars(errors).get, WORDED_ERRORS)):
            for way in ("__str__", "__repr__"):
                patch(cls, way, worded(getattr(cls, way), way))

    def _visit_error(self, summary: Any, cls: type) -> None:
        notes = vars(summary).get("__notes__")
        notes = notes if type(notes) is list else []
        of_engines = [note for note in notes if str(note).startswith(TASK_NOTE)]
        stack = self._visit(summary.stack, cls.__name__, of_engines, cls.__module__, str(summary))
        if stack is None:
            return
        if of_engines:
            recorded = iter(stack.texts)
            summary.__notes__ = [next(recorded, note) if note in of_engines else note for note in notes]
        if stack.module == cls.__module__:
            return
        if sys.version_info >= (3, 13):
            summary.exc_type_module = stack.module
        else:
            names = {"__module__": stack.module, "__qualname__": cls.__qualname__}
            summary.exc_type = type(cls.__name__, (), names)

    def _visit(
        self, frames: Any, error: str, texts: list[str], module: str = "", message: str = ""
    ) -> Stack | None:
        """A replay puts the recorded frames into `frames`, and gives the stack that they are from."""
        asked = ""
        for caller in outwards(sys._getframe(1)):
            if module_of(caller) not in (__name__, traceback.__name__):
                break
            asked = caller.f_code.co_name
        if is_judge_code(caller.f_code.co_filename):
            return None
        task, calls = self._tape.locate().task, self._tape.open_calls()
        if self._recorded is None:
            frames[:] = [frame for frame in frames if not is_judge_code(frame.filename)]
            is_asked_for = (is_app(caller) and not asked.startswith("print")) or "." in error
            self._seen.get().append(
                _Seen(Stack(task, "", error, [], texts, module, message), calls, frames[:], is_asked_for)
            )
            return None
        if stack := self._next((task, _skipped(calls), error), message):
            frames[:] = map(_summary, stack.frames)
        return stack

    def _next(self, key: _Key, message: str) -> Stack | None:
        """A port may have its tasks under other names. A timed replay goes round and round."""
        alike = [stack for stack in self._recorded or () if _key(stack)[1:] == key[1:]]
        alike = [stack for stack in alike if stack.task == key[0]] or alike
        alike = [stack for stack in alike if stack.message == message] or alike
        self._used[group := tuple(map(id, alike))] += 1
        return alike[(self._used[group] - 1) % len(alike)] if alike else None


def _key(stack: Stack) -> _Key:
    return stack.task, stack.call, stack.error


def _skipped(calls: tuple[Call, ...]) -> str:
    """The innermost of these open calls that a replay may skip."""
    return next((call.name for call in reversed(calls) if not call.runs_live), "")


def _frame(frame: traceback.FrameSummary) -> Frame:
    text = traceback.StackSummary().format_frame_summary(frame)
    return Frame(frame.filename, frame.lineno, frame.name, frame.line or "", text)


def _summary(frame: Frame) -> traceback.FrameSummary:
    summary = _RecordedFrame(frame.file, frame.number, frame.name, lookup_line=False, line=frame.line)
    summary.text = frame.text
    return summary
