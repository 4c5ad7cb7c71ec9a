"""Libraries that open files from native code, where Python's file functions cannot see them.

Each is given the name of the replay's private copy. What the live run changed inside a Chroma or DuckDB
database cannot be recorded, so writing to one counts as reaching outside.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from harness.capture.network import Guard
from harness.isolation import file_calls
from harness.isolation.file_calls import Use
from harness.patching.wrapping import when_imported, wrap_method

_PARQUET = {
    "ParquetWriter": ("where", Use.OVERWRITE),
    "ParquetFile": ("source", Use.READ),
    "ParquetDataset": ("path_or_paths", Use.READ),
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
        use = {"r": Use.READ, "w": Use.OVERWRITE}.get(mode[:1], Use.APPEND)
        name = file_calls.for_native_code(path, use) if _is_local(path) else path
        return original.__new__(cls, name, mode, *args, **options)

    module.OSFile = type("OSFile", (original,), {"__new__": new})


def _redirect_parquet(module: Any) -> None:
    def opening(
        parameter: str, use: Use, original: Callable[..., Any], self: Any, /, *args: Any, **options: Any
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
            place = file_calls.for_native_code(os.fsdecode(name) + ending, Use.UPDATE).removesuffix(ending)
        return original(place, flag, *rest)

    wrap_method(module, "open", opening)


def _redirect_chroma(guard: Guard, module: Any) -> None:
    def start(original: Callable[..., Any], api: Any) -> Any:
        """It writes to its folder even to answer a query."""
        settings = api.get_settings()
        folder = settings.persist_directory
        if settings.is_persistent:
            settings.persist_directory = file_calls.for_native_code(folder, Use.DATABASE)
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
