"""Making `import` see the overlay.

Python's import system goes around `os` and `open`, to the native modules below them. It looks at files
through two names of its own, `_os` and `_io`, which get stand-ins here. `runpy` and `zipimport` share those
or use `open_code`. Two caches would still show the real files, so neither is used where the overlay
differs: a module's bytecode, and a finder's list of the names in a folder.

An app may import thousands of modules, nearly all from folders that the overlay has nothing in. For
those, a look-up costs a few system calls and not a walk along the whole path.
"""

from __future__ import annotations

import _io
import copy
import functools
import importlib
import io
import os
import stat
from importlib.machinery import ExtensionFileLoader, FileFinder, ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from harness.isolation import file_calls, overhead, paths
from harness.isolation.paths import real
from harness.patching.registry import on_undo, patch

_FileIO = _io.FileIO


class _PatchedModule:
    """A module, with some of its functions replaced."""

    def __init__(self, module: ModuleType, **replaced: Any) -> None:
        vars(self).update(vars(module) | replaced)


@functools.cache
def install() -> None:
    """In a live run, this only tells the listener of the code that is read."""
    system: Any = importlib.import_module("importlib._bootstrap_external")
    find_spec, get_code = FileFinder.find_spec, SourceFileLoader.get_code
    create_module, open_code = ExtensionFileLoader.create_module, _io.open_code

    def opening_code(path: str) -> Any:
        _report_import(path)
        if (place := _located(path)) is path and not paths.unfiltered:
            return open_code(path)
        return io.BufferedReader(_open(path, place=place))

    def finding(finder: Any, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        # Nothing that a replay does changes the real folder's time, by which the finder keeps its list.
        if not _may_differ(finder.path):
            return find_spec(finder, name, target)
        finder.invalidate_caches()
        try:
            return find_spec(finder, name, target)
        finally:
            finder.invalidate_caches()  # a report's next round starts without these changes

    def getting_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        # The real bytecode passes for that of any source of the same size and second.
        if _located(path := loader.get_filename(name)) is not path:
            return loader.source_to_code(loader.get_data(path), path)
        _report_import(path)
        return get_code(loader, name)

    def creating(loader: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        if spec.origin and (place := _located(spec.origin)) is not spec.origin:
            spec = copy.copy(spec)
            spec.origin = place
        return create_module(loader, spec)

    patch(system, "_os", _PatchedModule(system._os, stat=_stat, listdir=_listdir, getcwd=os.getcwd))
    patch(system, "_io", _PatchedModule(_io, open_code=opening_code, FileIO=_open))
    patch(_io, "open_code", opening_code)
    patch(io, "open_code", opening_code)
    patch(FileFinder, "find_spec", finding)
    patch(SourceFileLoader, "get_code", getting_code)
    patch(ExtensionFileLoader, "create_module", creating)
    on_undo(install.cache_clear)


def _report_import(path: str) -> None:
    if file_calls.listener and file_calls.listener.wants_reads:
        file_calls.listener.imported(os.fsdecode(path))


def _stat(path: str) -> Any:
    return real.stat(_located(path))


def _open(path: str, mode: str = "r", *, place: str | None = None) -> io.FileIO:
    if mode != "r":  # only bytecode is written
        return _FileIO(path, mode)
    return _FileIO(path, opener=lambda _, flags: real.open(place or _located(path), flags))


def _listdir(folder: str) -> Any:
    """With names that are out of view, since the finder goes on to look at the one that it wants.

    A listing that is limited to the live run's would hide a module that a port has added since.
    """
    names = real.listdir(_located(folder))
    if file_calls.overlay and _may_differ(folder):
        names += file_calls.overlay.names(file_calls.resolve(folder)) or []
    return names


@overhead.counted
def _located(path: str) -> str:
    """The very same object, unless the overlay has another version of it or none."""
    overlay = file_calls.overlay
    if overlay is None or overlay.is_empty():
        return path
    name = os.fsdecode(path)
    if not (_may_differ(os.path.dirname(name)) or _is_link(name)):
        return path
    place = overlay.locate(file_calls.resolve(name))
    return path if os.path.isabs(name) and place == _real_path(name) else place


@overhead.counted
def _may_differ(folder: str) -> bool:
    overlay = file_calls.overlay
    if overlay is None or overlay.is_empty():
        return False
    if not os.path.isabs(folder) or (found := _real_folder(folder)) is None:
        return True
    return overlay.touches(folder) or (found != folder and overlay.touches(found))


def _is_link(path: str) -> bool:
    return (found := paths.status(path)) is not None and stat.S_ISLNK(found.st_mode)


def _real_path(path: str) -> str | None:
    try:
        return paths.resolve(path, str, follows=True)
    except OSError:
        return None


@functools.cache
def _real_folder(folder: str) -> str | None:
    """None if there is none, in which case a link of the replay's may lead to one."""
    found = _real_path(folder)
    return found if found and paths.status(found) else None
