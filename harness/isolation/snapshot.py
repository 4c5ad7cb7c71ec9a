"""Taking an overlay back to an earlier moment, so that every round of a measurement starts alike.

Files are restored in place, since the app may hold them open. A real file that a round has copied
stays copied, so that no later round is timed while it copies.
"""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Callable

from harness.isolation import connections, databases, paths
from harness.isolation.overlay import Overlay, delete


class Snapshot:
    """A copy of an overlay's trees, which `restore` puts back."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay, self._trees = overlay, overlay.trees
        self._saved = os.path.join(tempfile.mkdtemp(dir=overlay.folder), "files")
        if os.path.isdir(self._trees):
            _sync(self._trees, self._saved)
        overlay.set_copy_listener(self._add)

    def restore(self) -> None:
        for connection in list(connections.open_connections):
            with contextlib.suppress(sqlite3.Error):  # it is closed, or another thread's
                connection.rollback()
        if self._new_and_open():
            gc.collect()
        for own in self._new_and_open():  # the app connects once, in its first run, so it has to stay
            self._add(own, _copy_database)
        if os.path.isdir(self._saved):
            _sync(self._saved, self._trees)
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


def _sync(source: str, target: str) -> None:
    wanted, found = os.lstat(source), paths.status(target)
    if found and (stat.S_IFMT(found.st_mode) != stat.S_IFMT(wanted.st_mode) or stat.S_ISLNK(found.st_mode)):
        delete(target)
    if stat.S_ISDIR(wanted.st_mode):
        os.makedirs(target, exist_ok=True)
        names = set(os.listdir(source))
        kept = (name for name in names if _is_database(os.path.join(source, name)))
        own = {name + ending for name in kept for ending in databases.SIDE_FILES}  # SQLite's to look after
        for name in set(os.listdir(target)) - names - own:
            delete(os.path.join(target, name))
        for name in names - own:
            _sync(os.path.join(source, name), os.path.join(target, name))
    elif stat.S_ISLNK(wanted.st_mode):
        os.symlink(os.readlink(source), target)
    elif _is_database(source):
        _copy_database(source, target)
    elif stat.S_ISREG(wanted.st_mode):
        if not os.access(target, os.W_OK):
            delete(target)
        shutil.copy2(source, target)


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
