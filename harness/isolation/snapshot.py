"""Taking an overlay back to an earlier moment, so that every round of a measurement starts alike.

Files are restored in place, since the app may hold them open. A real file that a round has copied
stays copied, so that no later round is timed while it copies. A database that a round has left alone is left
alone here, which keeps SQLite's caches valid. Another file's times prove nothing, since it may be mapped.
"""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
import sqlite3
import stat
import tempfile
from _io import FileIO as _FileIO
from collections.abc import Callable
from time import time_ns as _time_ns

from harness.isolation import connections, databases, paths
from harness.isolation.overlay import Overlay, delete
from harness.isolation.paths import real

_TICK_NS = 20_000_000  # longer than a step of the clock by which files are dated
_BINARY = getattr(os, "O_BINARY", 0)

_Version = list[tuple[int, ...]]


class Snapshot:
    """A copy of an overlay's trees, which `restore` puts back."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay, self._trees = overlay, overlay.trees
        self._saved = os.path.join(tempfile.mkdtemp(dir=overlay.folder), "files")
        self._restored: dict[str, _Version | None] = {}  # each database as `restore` left it
        if os.path.isdir(self._trees):
            _sync(self._trees, self._saved, {})
        overlay.set_copy_listener(self._add)

    def restore(self) -> None:
        for connection in list(connections.open_connections):
            with contextlib.suppress(sqlite3.Error):  # it is closed, or another thread's
                connection.rollback()
        if self._new_and_open():
            gc.collect()
        for own in self._new_and_open():  # the app connects once, in its first run, so it has to stay
            self._add(own, _copy_database)
        if paths.status(self._saved):
            _sync(self._saved, self._trees, self._restored)
        else:
            delete(self._trees)

    def _new_and_open(self) -> set[str]:
        held = map(self._overlay.own, list(connections.open_connections.values()))
        private = (own for own in held if paths.is_within(own, self._trees) and os.path.exists(own))
        return {own for own in private if not os.path.exists(self._saved_as(own))}

    def _add(self, own: str, copy: Callable[[str, str], object] = shutil.copy2) -> None:
        os.makedirs(os.path.dirname(self._saved_as(own)), exist_ok=True)
        copy(own, self._saved_as(own))

    def _saved_as(self, own: str) -> str:
        return self._saved + own.removeprefix(self._trees)


def _sync(source: str, target: str, restored: dict[str, _Version | None]) -> None:
    """With Python's own functions, since the wrappers would push the app out of the processor's caches."""
    wanted, found = real.lstat(source), paths.status(target)
    if found and (stat.S_IFMT(found.st_mode) != stat.S_IFMT(wanted.st_mode) or stat.S_ISLNK(found.st_mode)):
        delete(target)
        found = None
    if stat.S_ISDIR(wanted.st_mode):
        if found is None:
            os.makedirs(target, exist_ok=True)
        names = set(real.listdir(source))
        kept = (name for name in names if _is_database(source + os.sep + name))
        own = {name + ending for name in kept for ending in paths.SIDE_FILES}  # SQLite's to look after
        for name in set(real.listdir(target)) - names - own:
            delete(os.path.join(target, name))
        for name in names - own:
            _sync(source + os.sep + name, target + os.sep + name, restored)
    elif stat.S_ISLNK(wanted.st_mode):
        os.symlink(os.readlink(source), target)
    elif _is_database(source):
        if not (restored.get(target) and restored[target] == _version(target)):
            _copy_database(source, target)
            real.utime(target, ns=(wanted.st_atime_ns, wanted.st_mtime_ns))
            restored[target] = _version(target)
    elif stat.S_ISREG(wanted.st_mode):
        if found and found.st_mode == wanted.st_mode and real.access(target, os.W_OK):
            _overwrite(source, target, wanted)
        else:
            if not os.access(target, os.W_OK):
                delete(target)
            shutil.copy2(source, target)


def _version(path: str) -> _Version | None:
    """Of a file and its write-ahead log. None if one is so new that another write might not show."""
    parts = list(filter(None, map(paths.status, (path, path + "-wal"))))
    if any(part.st_mtime_ns > _time_ns() - _TICK_NS for part in parts):
        return None
    return [(part.st_ino, part.st_mode, part.st_size, part.st_mtime_ns, part.st_ctime_ns) for part in parts]


def _overwrite(source: str, target: str, wanted: os.stat_result) -> None:
    """Without emptying it first, after which the app's next write would have to allocate its blocks anew."""
    with (
        _FileIO(real.open(source, os.O_RDONLY | _BINARY)) as saved,
        _FileIO(real.open(target, os.O_WRONLY | _BINARY), "w") as current,
    ):
        shutil.copyfileobj(saved, current)
        current.truncate(wanted.st_size)
    real.utime(target, ns=(wanted.st_atime_ns, wanted.st_mtime_ns))


def _is_database(path: str) -> bool:
    """Not by its first bytes: closing a file ends all of the process's locks on it, SQLite's too."""
    return any(path.endswith(os.path.splitdrive(known)[1]) for known in databases.files)


def _copy_database(source: str, target: str) -> None:
    """Through SQLite, which the app's open connections then see."""

    def give_up_if_locked(status: int, *_: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("the app has left a transaction open from one run to the next")

    with databases.opened(source) as saved, databases.opened(target) as current:
        current.execute("pragma synchronous = off")
        saved.backup(current, progress=give_up_if_locked)
