"""Libraries that open files from native code, where Python's file functions cannot see them.

`install` is for those that may write. Each is given the name of the replay's private copy. What the live run
changed inside a Chroma or DuckDB database cannot be recorded, so writing to one counts as reaching outside.

`install_readers` is for data libraries that are given a path, or a statement with one in it. The kernel
redirects their reads in a replay, whatever the library, so this does what is left:

- a live run notes the read, so that the recording holds a file that the run then changes;
- without the kernel, a reader that is given the path alone gets that of the private copy, and any other
  mention of a file that the overlay changes is blocked.

It knows no reader's parameters. It goes by how such functions are named, and looks at all of their texts.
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
from harness.isolation.file_calls import FileUse
from harness.isolation.overlay import Overlay
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported, wrap_method

_PARQUET = {
    "ParquetWriter": ("where", FileUse.OVERWRITE),
    "ParquetFile": ("source", FileUse.READ),
    "ParquetDataset": ("path_or_paths", FileUse.READ),
}
_DBM_ENDINGS = {"_gdbm": ("",), "_dbm": (".db", ".dir", ".pag")}  # `shelve` uses them up to Python 3.12
_CHROMA_WRITES = ("_add", "_update", "_upsert", "_delete", "_modify", "delete_collection", "reset")


def install(guard: Guard) -> None:
    when_imported("pyarrow", _redirect_arrow_files)
    when_imported("pyarrow.parquet.core", _redirect_parquet)
    for name in _DBM_ENDINGS:
        when_imported(name, _redirect_dbm)
    when_imported("chromadb.api.rust", functools.partial(_redirect_chroma, guard))
    when_imported("duckdb", functools.partial(_watch_duckdb, guard))


def _is_local(name: Any) -> bool:
    return isinstance(name, str | os.PathLike) and "://" not in os.fsdecode(name)


def _redirect_arrow_files(module: Any) -> None:
    """pandas 3 writes Parquet through this class, which itself cannot be changed."""
    original = module.OSFile

    def new(cls: Any, path: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
        use = {"r": FileUse.READ, "w": FileUse.OVERWRITE}.get(mode[:1], FileUse.APPEND)
        name = file_calls.for_native_code(path, use) if _is_local(path) else path
        return original.__new__(cls, name, mode, *args, **options)

    patch(module, "OSFile", type("OSFile", (original,), {"__new__": new}))


def _redirect_parquet(module: Any) -> None:
    def opening(
        parameter: str, use: FileUse, original: Callable[..., Any], self: Any, /, *args: Any, **options: Any
    ) -> Any:
        name, *rest = args or [options.pop(parameter, None)]
        filesystem = options.get("filesystem")
        if _is_local(name) and (filesystem is None or getattr(filesystem, "type_name", "") == "local"):
            name = file_calls.for_native_code(name, use)
        return original(self, name, *rest, **options)

    for name, (parameter, use) in _PARQUET.items():
        wrap_method(getattr(module, name), "__init__", functools.partial(opening, parameter, use))


def _redirect_dbm(module: Any) -> None:
    def opening(original: Callable[..., Any], name: Any, flag: str = "r", *rest: Any) -> Any:
        for ending in _DBM_ENDINGS[module.__name__]:
            place = file_calls.for_native_code(os.fsdecode(name) + ending, FileUse.UPDATE).removesuffix(
                ending
            )
        return original(place, flag, *rest)

    wrap_method(module, "open", opening)


def _redirect_chroma(guard: Guard, module: Any) -> None:
    def start(original: Callable[..., Any], api: Any) -> Any:
        """It writes to its folder even to answer a query."""
        settings = api.get_settings()
        folder = settings.persist_directory
        if settings.is_persistent:
            settings.persist_directory = file_calls.for_native_code(folder, FileUse.DATABASE)
        try:
            return original(api)
        finally:
            settings.persist_directory = folder

    def write(original: Callable[..., Any], api: Any, /, *args: Any, **options: Any) -> Any:
        if (settings := api.get_settings()).is_persistent and _is_lasting(settings.persist_directory):
            guard.report(f"change the Chroma database {settings.persist_directory}")
        return original(api, *args, **options)

    wrap_method(module.RustBindingsAPI, "start", start)
    for name in _CHROMA_WRITES:
        wrap_method(module.RustBindingsAPI, name, write)


def _watch_duckdb(guard: Guard, module: Any) -> None:
    def connect(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
        given = dict(zip(("database", "read_only"), args, strict=False)) | options
        name = str(given.get("database") or ":memory:")
        if not (name.startswith(":") or given.get("read_only")) and _is_lasting(name):
            guard.report(f"open the DuckDB database {name} without read_only=True")
        return original(*args, **options)

    wrap_method(module, "connect", connect)


def _is_lasting(name: str) -> bool:
    """What `tempfile` makes in a replay is its own. A live run cannot tell, so its closing replay does."""
    overlay = file_calls.overlay
    return overlay is not None and not overlay.is_direct(file_calls.resolve(name))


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


def install_readers(guard: Guard) -> None:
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
        given[position] = file_calls.for_native_code(given[position], FileUse.READ)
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
        file_calls.report(file_calls.resolve(name), FileUse.READ)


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
