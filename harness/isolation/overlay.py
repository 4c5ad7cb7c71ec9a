"""A copy-on-write view of the whole file system.

It works as Linux's overlayfs does, which needs privileges that CI runners lack. Three trees in the
scratch folder mirror the real paths:

- `changed` holds each file that was created, and a copy of each real file that was to be written;
- `removed` holds an empty file for each real path that is out of view, with all that lies below it;
- `listed` holds the names to which the listing of a real folder is limited.

All of the state is on disk, so threads and child processes share one view. Paths given to it are
absolute and free of links, as `paths.resolve` makes them.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator

from harness.isolation import known_places, overhead, paths
from harness.isolation.paths import real

_BINARY = getattr(os, "O_BINARY", 0)


class Overlay:
    """Says where each path is to be read or written, and makes the private copies."""

    def __init__(self, folder: str, scratch: str) -> None:
        """`folder` is for its trees, and lies within `scratch`, where every path stands for itself."""
        self.folder, self.scratch = folder, scratch
        self.trees = os.path.join(folder, "files")
        self._changed, self._removed, self._listed = (
            os.path.join(self.trees, name) for name in ("changed", "removed", "listed")
        )
        self._native_reads = os.path.join(folder, "native-reads")
        self._on_copy: Callable[[str], None] = lambda copy: None

    def set_copy_listener(self, listener: Callable[[str], None]) -> None:
        """Have `listener` told of each private copy that is made of a real file."""
        self._on_copy = listener

    def is_empty(self) -> bool:
        return not real.access(self.trees, os.F_OK)

    def is_direct(self, path: str) -> bool:
        return paths.is_within(path, self.scratch) or paths.is_device(path) or path.startswith("/proc/")

    def touches(self, folder: str) -> bool:
        """Whether the folder, or anything below it, may differ from the real one."""
        if real.access(_mirrored(self._changed, folder), os.F_OK):
            return True
        return real.access(_mirrored(self._removed, folder), os.F_OK) or self._is_removed(folder)

    def changes_below(self, folder: str) -> Iterator[str]:
        """The private files, and the real paths that are out of view."""
        for tree in (self._changed, self._removed):
            for above, _, names in os.walk(start := _mirrored(tree, folder)):
                yield from (
                    os.path.normpath(os.path.join(folder, os.path.relpath(above, start), name))
                    for name in names
                )

    def note_native_read(self) -> None:
        """The supervisor has answered one from here."""
        real.close(real.open(self._native_reads, os.O_CREAT | os.O_WRONLY, 0o600))

    def has_native_reads(self) -> bool:
        return paths.status(self._native_reads) is not None

    def locate(self, path: str) -> str:
        """Where to read `path`. For one that is out of view, that is a place where nothing is."""
        if (own := self.own(path)) is path:
            return path
        try:
            is_folder = stat.S_ISDIR(real.lstat(own).st_mode)
        except NotADirectoryError:
            return own
        except OSError:
            return own if self._is_removed(path) else path
        return path if is_folder and self._shows_real(path) else own

    def own(self, path: str) -> str:
        """Where the private version of `path` is, or would be."""
        return path if self.is_direct(path) else _mirrored(self._changed, path)

    def seen_as(self, located: str) -> str:
        """The reverse of `own`."""
        if not paths.is_within(located, self._changed):
            return located
        rest = located.removeprefix(self._changed)
        return f"{rest[1]}:{rest[2:]}" if os.name == "nt" else rest or os.sep

    def is_internal(self, place: str) -> bool:
        """In the trees, but not a place that `locate` gives. Only the overlay's own work opens it."""
        seen = self.seen_as(place)
        return paths.is_within(place, self.trees) and (seen == place or self.locate(seen) != place)

    def status(self, path: str) -> os.stat_result | None:
        return paths.status(self.locate(path))

    def names(self, folder: str) -> list[str] | None:
        """What the folder holds; None if that is what the real one holds."""
        own, removed = self.own(folder), _mirrored(self._removed, folder)
        if self.locate(folder) != folder:
            return list(real.listdir(own))
        limit = self._limit(folder)
        if own is folder or not (limit is not None or paths.status(own) or paths.status(removed)):
            return None
        added = _names_in(own)
        gone = {name for name in _names_in(removed) if self._is_removed(os.path.join(folder, name))}
        present = dict.fromkeys([*(name for name in real.listdir(folder) if name not in gone), *added])
        if limit is None:
            return list(present)
        added = [name for name in added if self.locate(path := os.path.join(folder, name)) != path]
        return list(dict.fromkeys([*(name for name in limit if name in present), *added]))

    def limit_listing(self, folder: str, names: list[str]) -> None:
        """Other real entries of the folder are no longer listed, but can still be opened."""
        os.makedirs(self._listed, exist_ok=True)
        with open(self._listing(folder), "w", encoding="ascii") as file:
            json.dump(names, file)

    def to_write(self, path: str, *, keeps_content: bool = True) -> str:
        """Where to write `path`, or to create it. It fails where the real write would."""
        found = self.status(path)
        if found is None:
            self._allow_entry(path)
        elif self.locate(path) != self.own(path):
            if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
                return path  # a pipe or a device leads outside, so the write is blocked
            if not real.access(path, os.W_OK):
                raise paths.error(errno.EACCES)
        return self.copy(path, keeps_content=keeps_content)

    def to_create(self, path: str) -> str:
        if self.status(path):
            raise paths.error(errno.EEXIST)
        return self.to_write(path)

    def copy(self, path: str, *, keeps_content: bool = True) -> str:
        """The private version of `path`, made now if there is only a real one."""
        own = self.own(path)
        if paths.status(own) or not self._shows_real(path):
            return own
        found = real.lstat(path)
        if not stat.S_ISDIR(found.st_mode):  # a real folder is still read where it is
            known_places.note_change(path)
        os.makedirs(own if stat.S_ISDIR(found.st_mode) else os.path.dirname(own), exist_ok=True)
        with contextlib.suppress(FileExistsError):  # another thread or process was quicker
            if stat.S_ISLNK(found.st_mode):
                real.symlink(real.readlink(path), own)
            elif stat.S_ISREG(found.st_mode):
                self._copy_file(path, found, keeps_content)
        return own

    def remove(self, path: str, *, is_folder: bool) -> None:
        self._require_replaceable(path, is_folder)
        self._allow_entry(path)
        self.discard(path)

    def discard(self, path: str) -> None:
        """Take `path` out of view, whatever it is."""
        known_places.note_change(path)
        if self._shows_real(path):
            marker = _mirrored(self._removed, path)
            delete(marker)
            os.makedirs(os.path.dirname(marker), exist_ok=True)
            real.close(real.open(marker, os.O_CREAT | os.O_WRONLY))
        delete(self.own(path))

    def make_folders(self, folder: str) -> None:
        """Put the folder into view, and give it a private version, whatever the real permissions are."""
        if (found := self.status(folder)) is None or not stat.S_ISDIR(found.st_mode):
            self.make_folders(os.path.dirname(folder))
            self.discard(folder)
        os.makedirs(self.own(folder), exist_ok=True)

    @overhead.counted
    def move(self, source: str, target: str) -> None:
        is_folder = stat.S_ISDIR(real.lstat(self.locate(source)).st_mode)
        if source == target:
            return
        if paths.is_within(target, source):
            raise paths.error(errno.EINVAL)
        if self.status(target):
            self._require_replaceable(target, is_folder)
        self._allow_entry(source)
        self._allow_entry(target)
        self.copy_all(source)
        if is_folder:  # a file is replaced in one step, as a reader in another thread may expect
            self.discard(target)
        try:
            places = self.own(source), self.own(target)
            with overhead.not_counting:
                real.replace(*places)
        except OSError as error:
            if error.errno != errno.EXDEV:  # before Linux 5.19, Landlock allows no move to another folder
                raise
            delete(self.own(target))
            shutil.move(self.own(source), self.own(target))
        self.discard(source)

    def copy_all(self, path: str) -> None:
        known_places.note_change(path)
        self.copy(path)
        if self._shows_real(path) and stat.S_ISDIR(real.lstat(self.locate(path)).st_mode):
            for name in real.listdir(path):
                self.copy_all(os.path.join(path, name))

    def _copy_file(self, path: str, found: os.stat_result, keeps_content: bool) -> None:
        descriptor, draft = tempfile.mkstemp(dir=self.folder)
        try:
            with open(descriptor, "wb") as copy:
                if keeps_content:
                    with open(real.open(path, os.O_RDONLY | _BINARY), "rb") as original:
                        shutil.copyfileobj(original, copy)
            real.link(draft, own := self.own(path))  # so that nobody sees half a copy
        finally:
            real.unlink(draft)
        real.utime(own, ns=(found.st_atime_ns, found.st_mtime_ns))
        real.chmod(own, stat.S_IMODE(found.st_mode) | stat.S_IWUSR * real.access(path, os.W_OK))
        if keeps_content:
            self._on_copy(own)

    def _require_replaceable(self, path: str, is_folder: bool) -> None:
        if stat.S_ISDIR(real.lstat(self.locate(path)).st_mode) != is_folder:
            raise paths.error(errno.ENOTDIR if is_folder else errno.EISDIR)
        if is_folder and (real.listdir(path) if (names := self.names(path)) is None else names):
            raise paths.error(errno.ENOTEMPTY)

    def _allow_entry(self, path: str) -> None:
        """Make room to add `path` to its folder or take it out, if the real folder would allow that."""
        located = self.locate(folder := os.path.dirname(path))
        if not stat.S_ISDIR(real.lstat(located).st_mode):
            raise paths.error(errno.ENOTDIR)
        if not real.access(located, os.W_OK):
            raise paths.error(errno.EACCES)
        if not self.is_direct(path):
            known_places.note_change(path)
        os.makedirs(self.own(folder), exist_ok=True)

    def _shows_real(self, path: str) -> bool:
        return not (self.is_direct(path) or self._is_removed(path)) and paths.status(path) is not None

    def _is_removed(self, path: str) -> bool:
        try:
            return not stat.S_ISDIR(real.lstat(_mirrored(self._removed, path)).st_mode)
        except NotADirectoryError:  # a folder above it is removed
            return True
        except OSError:  # Windows does not tell that apart
            return os.name == "nt" and (above := os.path.dirname(path)) != path and self._is_removed(above)

    def _listing(self, folder: str) -> str:
        return os.path.join(self._listed, hashlib.sha256(os.fsencode(folder)).hexdigest())

    def _limit(self, folder: str) -> list[str] | None:
        if paths.status(listing := self._listing(folder)) is None:
            return None
        with open(listing, encoding="ascii") as file:
            return list(json.load(file))


def delete(path: str) -> None:
    """Whatever is at a path in the scratch folder."""
    if (found := paths.status(path)) is not None:
        (shutil.rmtree if stat.S_ISDIR(found.st_mode) else real.unlink)(path)


def _names_in(folder: str) -> list[str]:
    return list(real.listdir(folder)) if paths.status(folder) else []


def _mirrored(tree: str, path: str) -> str:
    drive, rest = os.path.splitdrive(path)
    return os.path.join(tree, drive.strip(":\\"), rest.lstrip(os.sep)).rstrip(os.sep)
