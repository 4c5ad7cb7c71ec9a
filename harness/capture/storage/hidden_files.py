"""The versions of files that native code could not see, in a replay without kernel isolation.

There, a native reader that we do not patch opens the real file, as the live run left it. So it gives the
recorded result even if a port has written something else. Nothing tells that such a read took place. What can
be told is that a library which could make one is loaded, and which versions the replay had in place of a real
file: each just before it is replaced or removed, and the last. The judge holds a port to the baseline's.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.machinery
import os
import stat
import sys
import types
from typing import Any

from harness.capture.storage import contents
from harness.capture.storage.file_states import LARGEST_FILE, StoredPaths
from harness.capture.storage.file_writes import BINARY, WRITES, FileEvent, FileWrites
from harness.capture.tape import Tape
from harness.formats.outcome import HiddenVersion
from harness.isolation import audit, databases, file_calls, paths
from harness.isolation.file_calls import FileUse
from harness.isolation.paths import real
from harness.patching.frames import callers, module_of

# Their native code opens none of the app's files, or `native_libraries.py` redirects it.
_KNOWN = frozenset(
    """
    aiohttp charset_normalizer cryptography frozenlist google greenlet jiter markupsafe meteorjson msgpack
    multidict numpy orjson ormsgpack pandas propcache psutil psycopg_binary pydantic_core regex rpds
    sqlalchemy tiktoken tornado uuid_utils uvloop websockets wrapt xxhash yaml yarl zstandard _cffi_backend
    chromadb_rust_bindings _duckdb duckdb polars _polars_runtime_32 _polars_runtime_64 pyarrow
    """.split()  # noqa: SIM905
)
_EXTENSIONS = tuple(importlib.machinery.EXTENSION_SUFFIXES)


class HiddenFiles(FileWrites):
    """Notes what a replay writes, and after `watch` also the versions that differ from the real files."""

    def __init__(self, tape: Tape, names: StoredPaths, scratch: str) -> None:
        super().__init__(tape, names, scratch)
        self._is_watching = self._uses_ctypes = False
        self._only_appended: dict[str, bool] = {}  # by each path that is written
        self._loaded_by_frameworks: set[str] = set()
        self._versions: dict[HiddenVersion, None] = {}

    def watch(self) -> None:
        self._is_watching, self._loaded_by_frameworks = True, _native_packages()
        audit.listen(("ctypes.dlsym",), self._looked_up)

    def versions(self) -> list[HiddenVersion]:
        for path, is_a_log in self._only_appended.copy().items():
            self._note(path, is_a_log=is_a_log)
        return list(self._versions)

    def readers(self) -> list[str]:
        if not self._versions:
            return []
        native = _native_packages() - self._loaded_by_frameworks
        return sorted(native - _KNOWN - sys.stdlib_module_names) + ["ctypes"] * self._uses_ctypes

    def _looked_up(self, event: str, arguments: tuple[Any, ...]) -> None:
        modules = (
            one for one in map(module_of, callers()) if one not in (__name__, audit.__name__, "ctypes")
        )
        user = next(modules, "").partition(".")[0]
        self._uses_ctypes |= user not in {*_KNOWN, *sys.stdlib_module_names, "harness"}

    def _event(self, path: str, use: FileUse, *, is_moved: bool = False) -> FileEvent:
        if self._is_watching and use in WRITES:
            if use is not FileUse.APPEND and path in self._only_appended:
                self._note(path)
            self._only_appended[path] = self._only_appended.get(path, True) and use is FileUse.APPEND
        return super()._event(path, use)

    def _note(self, path: str, *, is_a_log: bool = False) -> None:
        """Where there is no real file, a native reader fails. A log's lines are compared as details."""
        if path in databases.files or (seen := _digest(path)) is None:
            return
        located = file_calls.located(path)
        if (own := _digest(located)) != seen and not (is_a_log and own and _is_text(located)):
            self._versions[HiddenVersion(self._names.stored(path), own or "absent")] = None


def _native_packages() -> set[str]:
    """Not what mypyc has made from Python, since its files go through Python."""
    modules = (vars(one) for one in sys.modules.copy().values() if type(one) is types.ModuleType)
    names = (str(one.get("__name__")) for one in modules if str(one.get("__file__")).endswith(_EXTENSIONS))
    return {name.partition(".")[0] for name in names if "__mypyc" not in name}


def _digest(place: str) -> str | None:
    if (found := paths.status(place)) is None or not stat.S_ISREG(found.st_mode):
        return None
    with contextlib.suppress(OSError), open(real.open(place, os.O_RDONLY | BINARY), "rb") as file:
        if found.st_size > LARGEST_FILE:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return hashlib.sha256(contents.unpacked(file.read())).hexdigest()  # an archive holds the time
    return None


def _is_text(place: str) -> bool:
    with open(real.open(place, os.O_RDONLY | BINARY), "rb") as file:
        return b"\0" not in file.read(LARGEST_FILE)
