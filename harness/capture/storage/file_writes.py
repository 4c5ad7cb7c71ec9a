"""The files that a run wrote, for its trace.

Each writing use of a path is noted with the file as it was just before. When the run is over, the first such
version is compared with the last, so the trace has each file's net change, however it came about. Writes
inside a call that a replay skips are left out, and so are temporary files and those made by imports.

Permissions are read at the end too. They count as the run's doing if they are not what the file had before,
or for a new one what the umask gives. A replay starts with the live run's umask and permissions.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.capture import bodies
from harness.capture.call_sites import Site
from harness.capture.storage import contents, file_states
from harness.capture.storage.file_states import LARGEST_FILE, LARGEST_TOTAL, StoredPaths
from harness.capture.tape import Tape
from harness.formats.recording import Call, is_work_of, skipped_call
from harness.formats.trace import FileState
from harness.isolation import audit, databases, file_calls, paths
from harness.isolation.file_calls import FileUse
from harness.isolation.paths import real
from harness.patching.frames import callers, is_app, module_of
from harness.secrets import fields

WRITES = (FileUse.APPEND, FileUse.UPDATE, FileUse.OVERWRITE, FileUse.CREATE, FileUse.REMOVE)
BINARY = getattr(os, "O_BINARY", 0)
_MOST_MOVED = 1000  # entries of a folder that is renamed


@dataclass
class FileVersion:
    """A path at one moment."""

    kind: Literal["absent", "file", "folder", "link"]
    size: int | None = None
    modified: int | None = None
    target: str | None = None
    mode: str | None = field(default=None, compare=False)


@dataclass
class FileEvent:
    """One use of a path. `inside` are the calls that were open."""

    path: str
    use: FileUse
    inside: tuple[Call, ...]
    before: FileVersion
    latest: Call | None = None  # the last call to have started by then
    site: Site | None = None
    content: tuple[int, int] | None = None  # where it is spooled
    entries: list[str] | None = None
    source: str | None = None  # that is moved here
    is_import: bool = False
    is_copy: bool = False  # of the permissions of another path

    @property
    def skipped_call(self) -> Call | None:
        return skipped_call(self.inside)


class FileWrites(file_calls.FileListener):
    """Notes what a run writes."""

    def __init__(self, tape: Tape, names: StoredPaths, scratch: str) -> None:
        self._tape, self._names = tape, names
        self._ignored = {scratch}  # each with all that lies below it
        self._events: list[FileEvent] = []
        self._made_by_tempfile: set[str] = set()  # among the ignored
        self._temporary = tempfile.gettempdir(), os.path.realpath(tempfile.gettempdir())
        self._install(scratch)

    def _install(self, scratch: str) -> None:
        os.umask(umask := os.umask(0o077))  # there is no other way to read it
        self.umask = umask
        self._room_for_given = LARGEST_TOTAL
        audit.listen(("tempfile.mkstemp", "tempfile.mkdtemp"), self.note_temporary)

    def used(self, path: str, use: FileUse) -> None:
        if not self.is_ignored(path) and not _is_importing():
            self._events.append(event := self._event(path, use))
            if use is FileUse.PERMISSIONS:
                event.is_copy = any(module_of(frame) == "shutil" for frame in callers())

    def moved(self, source: str, target: str) -> None:
        if source == target or _is_importing():
            return
        for name in itertools.islice(_below(source), _MOST_MOVED):
            if not self.is_ignored(source):
                self._events.append(self._event(source + name, FileUse.REMOVE, is_moved=True))
            if not self.is_ignored(target):
                self._events.append(event := self._event(target + name, FileUse.OVERWRITE))
                event.source = source + name

    def count(self) -> int:
        """Of the uses so far."""
        return len(self._events)

    def written(self, by: Call | None = None) -> list[FileState]:
        """What replayed code has left different, by path; or else what the body of one call has."""
        by_path: dict[str, list[FileEvent]] = defaultdict(list)
        for event in self._events.copy():
            if (event.use in WRITES or event.use is FileUse.PERMISSIONS) and is_work_of(by, event.inside):
                by_path[event.path].append(event)
        room, states = LARGEST_TOTAL, []
        for path, uses in sorted(by_path.items()):
            events, now = [event for event in uses if event.use in WRITES], version_of(path)
            before = events[0].before if events else now
            state = FileState(self._names.stored(path), now.kind, now.target)
            state.mode = self._mode_given(uses, now)
            if now.kind == "file" and events and (now != before or events[-1].use is FileUse.OVERWRITE):
                is_appended = before.kind == "file" and all(event.use is FileUse.APPEND for event in events)
                room -= _describe_written(state, path, (before.size or 0) if is_appended else 0, room)
                if is_appended and state.text and path.endswith((".csv", ".tsv")):
                    self._tape.secrets.add_in_text(_first_line(path) + state.text)  # which names the columns
                states.append(state)
            elif now != before:
                states.append(state)
            elif state.mode:
                states.append(FileState(state.path, "mode", mode=state.mode))
        return states

    def as_now(self, names: list[str]) -> list[FileState]:
        """The files of these stored paths. One that the run has not written counts as absent."""
        written, states = {event.path for event in self._events.copy() if event.use in WRITES}, []
        for path in map(self._names.path, names):
            is_own = path in written or self.is_ignored(path)
            states.append(state := FileState(os.path.basename(path), "absent"))
            if is_own and version_of(path).kind == "file":
                state.kind = "file"
                self._room_for_given -= _describe_written(state, path, 0, self._room_for_given)
        return states

    def _mode_given(self, uses: list[FileEvent], now: FileVersion) -> str | None:
        before, path = uses[0].before, uses[0].path
        if now.kind == "folder":  # a replay cannot restore a real folder's, so no copy of them counts
            changes = [event for event in uses if event.use is FileUse.PERMISSIONS]
            if changes and not changes[-1].is_copy:
                own = file_calls.overlay.own(path) if file_calls.overlay else path
                return file_states.mode_of(paths.status(own))
            if changes or before.kind == "folder":
                return None
        default = f"{(0o777 if now.kind == 'folder' else 0o666) & ~self.umask:03o}"
        return None if now.mode == (before.mode if before.kind == now.kind else default) else now.mode

    def has_writes(self) -> bool:
        return any(event.use in WRITES for event in self._events.copy())

    def logs(self) -> list[str]:
        paths = {event.path for event in self._events.copy() if event.use is FileUse.APPEND}
        return sorted(map(self._names.stored, paths))

    def _event(self, path: str, use: FileUse, *, is_moved: bool = False) -> FileEvent:
        return FileEvent(path, use, self._tape.open_calls(), version_of(path))

    def is_ignored(self, path: str) -> bool:
        if paths.is_device(path) or path.startswith(("/proc/", "/sys/")):
            return True
        while path not in self._ignored:
            if path == (path := os.path.dirname(path)):
                return False
        return True

    def note_temporary(self, event: str, arguments: tuple[Any, ...]) -> None:
        """What `tempfile` makes has another name in every run."""
        folder, name = os.path.split(os.fsdecode(arguments[0]))
        if folder == self._temporary[0]:
            self._ignored.add(path := os.path.join(self._temporary[1], name))
            self._made_by_tempfile.add(path)


def _is_importing() -> bool:
    """Whether it is Python or the judge that looks at code, or a library as it loads, and not the app."""
    for frame in callers():
        if is_app(frame):
            return False
        if module_of(frame).startswith(("importlib", "_frozen_importlib", "linecache", bodies.__name__)):
            return True
    return False


def version_of(path: str) -> FileVersion:
    found = paths.status(located := file_calls.located(path))
    if found is None:
        return FileVersion("absent")
    if stat.S_ISDIR(found.st_mode):
        return FileVersion("folder", mode=file_states.mode_of(found))
    if stat.S_ISLNK(found.st_mode):
        return FileVersion("link", target=real.readlink(located))
    if not stat.S_ISREG(found.st_mode):  # a pipe, which must not be read on the side
        return FileVersion("file", LARGEST_FILE + 1)
    return FileVersion("file", found.st_size, found.st_mtime_ns, mode=file_states.mode_of(found))


def _below(path: str) -> Iterator[str]:
    """Each path at or below `path`, as what follows it."""
    yield ""
    if version_of(path).kind == "folder":
        names = file_calls.overlay.names(path) if file_calls.overlay else None
        for name in real.listdir(path) if names is None else names:
            yield from (os.sep + name + rest for rest in _below(os.path.join(path, name)))


def _first_line(path: str) -> str:
    with open(real.open(file_calls.located(path), os.O_RDONLY | BINARY), "rb") as file:
        return file.readline(LARGEST_FILE).decode(errors="replace")


def _describe_written(state: FileState, path: str, start: int, room: int) -> int:
    """Add the content from `start` on, or its digest if it cannot be stored. Returns the room taken."""
    state.is_appended = start > 0
    if path in databases.files or version_of(path).modified is None:
        return 0
    with (
        contextlib.suppress(OSError),
        open(real.open(file_calls.located(path), os.O_RDONLY | BINARY), "rb") as file,
    ):
        file.seek(start)
        content = contents.unpacked(raw := file.read(LARGEST_FILE + 1))
        if len(content) <= room and not file_states.why_not_stored(content):
            state.text, state.charset = file_states.as_text(content)
            return len(content)
        if len(raw) <= LARGEST_FILE:  # the size marks a digest that is never stored
            if not any(fields.in_pickles(content)):  # a report could show it
                state.digest, state.size = hashlib.sha256(content).hexdigest(), len(content)
            return 0
        file.seek(start)
        state.digest = hashlib.file_digest(file, "sha256").hexdigest()
    return 0
