"""Data libraries that are given a path, or a statement with one in it, and read the file from native code.

The kernel redirects these reads in a replay, whatever the library. This module does what is left:

- a live run notes the read, so that the recording holds a file that the run then changes;
- without the kernel, a reader that is given the path alone gets that of the private copy, and any other
  mention of a file that the overlay changes is blocked.

It knows no function's parameters. It goes by how such functions are named, and looks at all of their texts.
"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import glob
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from harness.capture.network import Guard
from harness.isolation import file_calls
from harness.isolation.file_calls import Use
from harness.isolation.overlay import Overlay
from harness.patching.wrapping import when_imported, wrap_method

_MODULES = (
    "duckdb",
    "polars",
    "pyarrow",
    "pyarrow.csv",
    "pyarrow.json",
    "pyarrow.feather",
    "pyarrow.dataset",
)
_TAKES_A_PATH = re.compile(r"(read|scan|open)_\w+|from_(csv_auto|parquet)|dataset|input_stream")
_MAY_NAME_ONE = re.compile(r"sql|(from_)?query|execute(many)?|table(_function)?|memory_map")
_QUOTED = re.compile(r"'([^'\n]+)'|\"([^\"\n]+)\"")
_WILDCARD = re.compile(r"[*?[]")
_LONGEST_PATH = 1024
_CALL = compile("__call[0](*__call[1], **__call[2])", "<a native reader>", "eval")


def install(guard: Guard) -> None:
    for name in _MODULES:
        when_imported(name, functools.partial(_watch, guard))


def _watch(guard: Guard, module: Any) -> None:
    connections = [one for name, one in vars(module).items() if name.endswith("Connection")]
    for owner in (module, *filter(inspect.isclass, connections)):
        for name, function in list(vars(owner).items()):
            takes_a_path = bool(_TAKES_A_PATH.fullmatch(name))
            if (takes_a_path or _MAY_NAME_ONE.fullmatch(name)) and callable(function):
                position = int(owner is not module) if takes_a_path else None
                wrap_method(owner, name, functools.partial(_reading, guard, position))
                if owner is module:  # pickle looks a function up by these
                    wrapper = getattr(module, name)
                    wrapper.__module__, wrapper.__qualname__ = module.__name__, name


def _reading(
    guard: Guard, position: int | None, original: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    """`position` is that of the path among the arguments, if the function takes one."""
    overlay, given = file_calls.overlay, list(args)
    if overlay and position is not None and position < len(given) and _is_a_file(given[position]):
        given[position] = file_calls.for_native_code(given[position], Use.READ)
    for name in () if overlay and overlay.is_empty() else _names([*given, *options.values()]):
        # In a statement, a text such as '/' is no folder.
        patterns = [name, os.path.join(name, "**", "*")] if position is not None else [name]
        if overlay is None:
            _note(patterns)
        elif changed := _changed(overlay, patterns):
            guard.report(f"read {changed}, which the run has changed, from native code")
    # A statement may name a variable, which the library looks for in the frame that calls it.
    caller, call = sys._getframe(2), {"__call": (original, given, options)}
    return eval(_CALL, caller.f_globals, {**caller.f_locals, **call})


def _is_a_file(name: Any) -> bool:
    return isinstance(name, str | os.PathLike) and os.path.isfile(name)


def _names(values: list[Any]) -> Iterator[str]:
    """Each text that may be a path: an argument, an item of one, or what is quoted in either."""
    for value in values:
        items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        for text in (os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)):
            for name in (text, *map("".join, _QUOTED.findall(text))):
                if 0 < len(name) < _LONGEST_PATH and name.isprintable():
                    yield os.path.expanduser(name.removeprefix("file://"))


def _note(patterns: list[str]) -> None:
    matches = (match for pattern in patterns for match in glob.iglob(pattern, recursive=True))
    for name in filter(os.path.isfile, {patterns[0], *matches}):
        file_calls.tell(file_calls.resolve(name), Use.READ)


def _changed(overlay: Overlay, patterns: list[str]) -> str | None:
    for pattern in patterns:
        folder = os.path.dirname(_WILDCARD.split(pattern)[0])
        with contextlib.suppress(OSError):
            if overlay.locate(path := file_calls.resolve(pattern)) != path:
                return path
            if _WILDCARD.search(pattern):
                start = file_calls.resolve(folder or os.curdir)
                rest = os.path.normpath(pattern.removeprefix(folder).lstrip("/\\")).replace(
                    f"**{os.sep}", "*"
                )
                wanted = os.path.join(glob.escape(start), rest)
                if found := fnmatch.filter(overlay.changes_below(start), wanted):
                    return found[0]
    return None
