"""Where the app built a graph, which tells apart graphs that have the same nodes and edges.

An origin holds no line number of a file, so that recordings from before and after an edit elsewhere agree.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from harness.patching.frames import callers, is_app, is_app_code
from harness.patching.wrapping import wrap_method

_built_at: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # by the builder


def watch() -> None:
    from langgraph.graph.state import StateGraph

    lines: dict[str, dict[int, int]] = {}  # for each module, a number for each line that builds a graph

    def site(frame: FrameType) -> str:
        code, line = frame.f_code, frame.f_lineno
        if code.co_name != "<module>":
            return f"{_named(code)}+{line - code.co_firstlineno}"
        numbers = lines.setdefault(code.co_filename, {})
        return f"{_named(code)}+{numbers.setdefault(line, len(numbers))}"

    def initialise(original: Callable[..., None], builder: Any, /, *args: Any, **kwargs: Any) -> None:
        original(builder, *args, **kwargs)
        if (frame := next(filter(is_app, callers()), None)) and isinstance(builder, Hashable):
            _built_at[builder] = site(frame)

    wrap_method(StateGraph, "__init__", initialise)


def of(graph: Any) -> list[str]:
    """The place that made its builder, and the app's functions among its nodes and routers."""
    builder = getattr(graph, "builder", None)
    if builder is None or type(builder).__hash__ is None or builder not in _built_at:
        return []
    routers = (branch.path for branches in builder.branches.values() for branch in branches.values())
    found = [_built_at[builder]]
    for runnable in (*(node.runnable for node in builder.nodes.values()), *routers):
        held = getattr(runnable, "__dict__", {})
        function = held.get("func") or held.get("afunc")
        if inspect.isroutine(function) and (code := getattr(inspect.unwrap(function), "__code__", None)):
            found += [_named(code)] if is_app_code(function.__module__ or "", code.co_filename) else []
    return list(dict.fromkeys(found))


def _named(code: CodeType) -> str:
    """A file outside the working folder, which is the scenario's root, goes by its last two names."""
    file = os.path.abspath(code.co_filename)
    inside = file.removeprefix(os.path.join(os.getcwd(), ""))
    names = inside.split(os.sep) if inside != file else ["", *file.split(os.sep)[-2:]]
    return f"{'/'.join(names)}:{code.co_qualname}"
