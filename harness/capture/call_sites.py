"""Finding the function of the app's own whose capture would record a use of the network.

When the app reaches outside past every seam, the message names a function to pass to `--capture`. It is the
innermost function of the app on the stack that has an importable name and is not ruled out. A function is
ruled out if it runs a graph, or returns what no replay could rebuild, such as the connection itself.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from harness.capture.arguments import tools_in
from harness.frameworks import names
from harness.patching import threads
from harness.patching.frames import callers, is_app, module_of, outwards
from harness.values.freeze import freeze
from harness.values.thaw import can_rebuild

_Function = tuple[CodeType, dict[str, Any]]  # with its module's globals

_starters = threads.PerThread()  # the functions that started this thread or job


def advice(capture: str | None) -> str:
    if capture is None:
        return "move this into a module-level function and record with --capture MODULE:FUNCTION for it"
    return f"record with --capture {capture}"


@dataclass
class Site:
    """The app's functions that were running at some moment."""

    functions: tuple[_Function, ...]  # innermost first, so a node comes after its helpers
    ruled_out: set[CodeType]

    def capture(self) -> str | None:
        """The argument of `--capture` that would cover this site, if there is one."""
        names = (_reference(*function) for function in self.functions if function[0] not in self.ruled_out)
        return next(filter(None, names), None)


class CallSites:
    """Takes `Site`s, and keeps the set of functions that are no use to capture."""

    def __init__(self) -> None:
        self._ruled_out: set[CodeType] = set()

    def follow_into_threads(self) -> None:
        threads.carry(_starters, _app_functions)

    def here(self, *, watch_results: bool = False) -> Site:
        if watch_results and sys.getprofile() is None:
            self._watch_results()
        return Site(_app_functions(), self._ruled_out)

    def in_threads(self, native_id: int, frames: dict[int, FrameType]) -> Site:
        """The site of the thread `native_id`. If native code started it, of one that may wait for it."""
        ident = next((one.ident for one in threading.enumerate() if one.native_id == native_id), None)
        stacks = [_app_frames(frame) for key, frame in frames.items() if ident in (key, None)]
        functions = (tuple((frame.f_code, frame.f_globals) for frame in stack) for stack in stacks)
        sites = [Site(one, self._ruled_out) for one in functions]
        return next((site for site in sites if site.capture()), Site((), self._ruled_out))

    def rule_out_callers(self) -> None:
        """A function that runs a graph runs in a replay too, captured or not."""
        self._ruled_out.update(frame.f_code for frame in _app_frames())

    def _watch_results(self) -> None:
        """Rule out a function that hands back the connection itself, which no replay could rebuild."""
        waiting = list(_app_frames())[:-1]  # the outermost is the last resort, whatever it returns

        def on_event(frame: FrameType, event: str, result: Any) -> None:
            if event != "return" or frame is not waiting[0]:
                return
            operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
            if frame.f_code.co_flags & inspect.CO_COROUTINE and operation in ("YIELD_VALUE", "RESUME"):
                return  # it only awaits something
            is_recordable = tools_in(result) or can_rebuild(freeze(result))
            if is_recordable and _reference(frame.f_code, frame.f_globals):
                waiting.clear()
            else:
                self._ruled_out.add(waiting.pop(0).f_code)
            if not waiting:
                sys.setprofile(None)

        if waiting:
            sys.setprofile(on_event)


def _app_frames(innermost: FrameType | None = None) -> Iterator[FrameType]:
    """Up to the node, if the code runs in one."""
    for frame in callers() if innermost is None else outwards(innermost):
        if module_of(frame).startswith(names.frames.loops):
            return
        if is_app(frame) and frame.f_code.co_name != "<module>":
            yield frame


def _app_functions() -> tuple[_Function, ...]:
    return (*((frame.f_code, frame.f_globals) for frame in _app_frames()), *_starters.get())


def _reference(code: CodeType, namespace: dict[str, Any]) -> str | None:
    """What `--capture` calls the function; None if it has no name there, or is no use to capture."""
    first, *rest = code.co_qualname.split(".")
    if code.co_name.startswith("__") and code.co_name != "__call__":
        return None  # `__init__` and the like work by their side effects
    found = namespace.get(first)
    for name in rest:
        found = inspect.getattr_static(found, name, None)
    function = getattr(found, "__func__", found)
    if not callable(function) or getattr(inspect.unwrap(function), "__code__", None) is not code:
        return None
    is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    if is_generator and hasattr(function, "__wrapped__"):
        return None  # a context manager, as a rule
    module = namespace["__name__"]
    if module == "__main__" or module.endswith("_from_file"):
        module = Path(os.path.relpath(code.co_filename)).as_posix()
    return f"{module}:{code.co_qualname}"
