"""The file seam: what a run wrote, and what a live run saw of files that changed while it ran.

A replay reads the real files, so most need no recording. But one that the live run changed, such as a
counter or a memory log, is no longer as that run found it. So a live run notes each use of a path, with
the file as it was just before. When it is over, each version that replayed code used, and that a replay
would neither find nor make itself, is stored:

- the first, if the file has changed since, to be restored before the app loads;
- one that a call left behind, to be restored when that call is answered, since its body does not run.

A version's content is stored only if replayed code read it.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import stat
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from harness.isolation import databases, file_calls, paths
from harness.isolation.file_calls import Use
from harness.isolation.paths import real
from harness.replay import app_code, file_states
from harness.replay.call_sites import Site, advice, callers, module_of
from harness.replay.file_states import LARGEST_FILE, LARGEST_TOTAL, Names
from harness.replay.recorder import Recorder
from harness.replay.recording import Call
from harness.replay.tape import Tape
from harness.trace import FileState

_WRITES = (Use.APPEND, Use.UPDATE, Use.OVERWRITE, Use.CREATE, Use.REMOVE)
_WITH_CONTENT = (Use.READ, Use.UPDATE)
_BINARY = getattr(os, "O_BINARY", 0)
_MOST_MOVED = 1000  # entries of a folder that is renamed


@dataclass
class _Version:
    """A path at one moment."""

    kind: Literal["absent", "file", "folder", "link"]
    size: int | None = None
    modified: int | None = None
    target: str | None = None


@dataclass
class _Event:
    path: str
    use: Use
    inside: tuple[Call, ...]
    before: _Version
    latest: Call | None = None  # the last call to have started by then
    site: Site | None = None
    content: tuple[int, int] | None = None  # where it is spooled
    entries: list[str] | None = None
    source: str | None = None  # that is moved here

    @property
    def skipped_call(self) -> Call | None:
        """The call that a replay answers, so that it never gets here."""
        return next((call for call in self.inside if not call.runs_live), None)


class Writes(file_calls.Listener):
    """Notes what a run writes."""

    def __init__(self, tape: Tape, names: Names, scratch: str) -> None:
        self._tape, self._names = tape, names
        self._ignored = {scratch}  # each with all that lies below it
        self._events: list[_Event] = []
        self._temporary = tempfile.gettempdir(), os.path.realpath(tempfile.gettempdir())
        sys.addaudithook(self._audit)

    def used(self, path: str, use: Use) -> None:
        if not self.is_ignored(path) and not _is_importing():
            self._events.append(self._event(path, use))

    def moved(self, source: str, target: str) -> None:
        if source == target or _is_importing():
            return
        for name in itertools.islice(_below(source), _MOST_MOVED):
            if not self.is_ignored(source):
                self._events.append(self._event(source + name, Use.REMOVE, is_moved=True))
            if not self.is_ignored(target):
                self._events.append(event := self._event(target + name, Use.OVERWRITE))
                event.source = source + name

    def written(self) -> list[FileState]:
        """What replayed code has left different, by path."""
        by_path: dict[str, list[_Event]] = defaultdict(list)
        for event in self._events.copy():
            if event.use in _WRITES and event.skipped_call is None:
                by_path[event.path].append(event)
        room, states = LARGEST_TOTAL, []
        for path, events in sorted(by_path.items()):
            before, now = events[0].before, _version(path)
            state = FileState(self._names.stored(path), now.kind, now.target)
            if now.kind == "file" and (now != before or events[-1].use is Use.OVERWRITE):
                is_appended = before.kind == "file" and all(event.use is Use.APPEND for event in events)
                room -= _describe_written(state, path, (before.size or 0) if is_appended else 0, room)
                states.append(state)
            elif now != before:
                states.append(state)
        return states

    def _event(self, path: str, use: Use, *, is_moved: bool = False) -> _Event:
        return _Event(path, use, self._tape.open_calls(), _version(path))

    def is_ignored(self, path: str) -> bool:
        if paths.is_device(path) or path.startswith(("/proc/", "/sys/")):
            return True
        while path not in self._ignored:
            if path == (path := os.path.dirname(path)):
                return False
        return True

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """What `tempfile` makes has another name in every run."""
        if event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            folder, name = os.path.split(os.fsdecode(arguments[0]))
            if folder == self._temporary[0]:
                self._ignored.add(os.path.join(self._temporary[1], name))


class Sightings(Writes):
    """In a live run, it also notes what the run sees."""

    hears_reads = True

    def __init__(self, tape: Recorder, names: Names, scratch: str) -> None:
        super().__init__(tape, names, scratch)
        self._recorder = tape
        self._spool = real.open(
            os.path.join(scratch, "spool"), os.O_RDWR | os.O_CREAT | os.O_APPEND | _BINARY
        )
        self._spooled: dict[str, tuple[_Version, tuple[int, int]]] = {}
        self._folders: set[str] = set()
        self._writers: dict[str, tuple[Call, ...]] = {}
        self._lock = threading.RLock()
        self._started = time.time_ns()
        self.room = LARGEST_TOTAL
        self.not_stored: list[str] = []

    def store(self, calls: list[Call]) -> list[FileState]:
        """The versions to restore first. Those that one of `calls` left behind are added to it."""
        recorded, first = set(map(id, calls)), list[FileState]()
        histories = _Histories(self._events.copy(), recorded)
        for needed in histories.needed:
            path = needed.event.path
            if needed.after or self._has_changed(needed, path in histories.written):
                state = self._state(
                    needed, has_size=path in histories.written and path not in databases.files
                )
                (needed.after.files if needed.after else first).append(state)
        return first

    def _has_changed(self, needed: _Needed, is_written: bool) -> bool:
        before, path = needed.event.before, needed.event.path
        if needed.listing and needed.listing.entries is not None:
            return is_written or set(needed.listing.entries) != set(_entries(path) or ())
        is_new = (before.modified or 0) >= self._started or (is_written and needed.is_left_by_a_call)
        return is_new or path in self._folders or before != _version(path)

    def _state(self, needed: _Needed, *, has_size: bool) -> FileState:
        event, before = needed.event, needed.event.before
        state = FileState(self._names.stored(event.path), before.kind, before.target)
        if has_size:
            state.size, state.modified = before.size, before.modified
        if needed.listing:
            state.entries = needed.listing.entries
        if needed.reader and before.kind == "file":
            content = self._read_spool(needed.content)
            is_full = len(content or b"") > self.room
            reason = file_states.why_not_stored(content) or (
                is_full and f"{LARGEST_TOTAL >> 20} MiB are stored"
            )
            state.size = None
            if reason:
                self.leave_out(state.path, reason, needed.reader.site)
            elif content is not None:
                self.room -= len(content)
                state.text, state.charset = file_states.as_text(content)
        return state

    def leave_out(self, name: str, reason: str, site: Site | None) -> None:
        self.not_stored.append(
            f"the live run read and changed {name}, which is not stored because {reason}; "
            f"if that is the cause, {advice(site.capture() if site else None)}"
        )

    def _event(self, path: str, use: Use, *, is_moved: bool = False) -> _Event:
        if (
            use in (*_WRITES, Use.DATABASE)
            and self._names.stored(folder := os.path.dirname(path))[-2:] != "/."
        ):
            self._folders.add(folder)  # which a fresh checkout may lack
            self.used(folder, Use.LOOK)
        event = super()._event(path, use)
        event.latest = self._recorder.latest_call()
        if use is Use.LIST:
            event.entries = _entries(path)
        # A log that is opened for each line need not be copied each time.
        is_next_line = use is Use.APPEND and _is_same(self._writers.get(path), event.inside)
        if event.before.kind == "file" and (use in _WITH_CONTENT or is_moved or use is Use.APPEND):
            event.site = self._tape.call_sites.here()
            if not is_next_line and (event.before.size or 0) <= LARGEST_FILE and path not in databases.files:
                event.content = self._copy_to_spool(path, event.before)
        if use in _WRITES:
            self._writers[path] = event.inside
            self._spooled.pop(path, None)  # its time is too coarse to show every change
        return event

    def _copy_to_spool(self, path: str, version: _Version) -> tuple[int, int] | None:
        with self._lock, contextlib.suppress(OSError):
            if path not in self._spooled or self._spooled[path][0] != version:
                with open(real.open(path, os.O_RDONLY | _BINARY), "rb") as file:
                    content = file.read(LARGEST_FILE + 1)
                start = os.lseek(self._spool, 0, os.SEEK_END)
                self._spooled[path] = version, (start, os.write(self._spool, content))
            return self._spooled[path][1]
        return None

    def _read_spool(self, place: tuple[int, int] | None) -> bytes | None:
        if place is None:
            return None
        with self._lock:
            os.lseek(self._spool, place[0], os.SEEK_SET)
            return os.read(self._spool, place[1])


@dataclass
class _Needed:
    """A version of a path that replayed code used and did not make."""

    event: _Event  # the first use of it
    after: Call | None
    is_left_by_a_call: bool
    content: tuple[int, int] | None = None
    reader: _Event | None = None
    listing: _Event | None = None


class _Histories:
    def __init__(self, events: list[_Event], recorded: set[int]) -> None:
        self.needed: list[_Needed] = []
        self.written: set[str] = set()
        self._recorded = recorded
        self._basis: dict[
            str, _Needed | None
        ] = {}  # what the present content comes from, once a path is used
        self._removed: dict[str, _Needed | None] = {}  # likewise, for what may turn up under another name
        self._own: set[str] = set()  # last written by replayed code
        self._left_by: dict[str, Call] = {}
        for event in events:
            if event.use in _WRITES:
                self.written.add(event.path)
            if (call := event.skipped_call) is None:
                self._follow(event)
            elif event.use in _WRITES:
                self._own.discard(event.path)
                self._left_by[event.path] = self._left_by[os.path.dirname(event.path)] = call

    def _follow(self, event: _Event) -> None:
        path = event.path
        if event.use is Use.OVERWRITE:
            self._basis[path] = self._removed.get(event.source or "")
            self._left_by.pop(path, None)
        elif basis := self._basis_for(event):
            if path not in self._own:
                basis.content = basis.content or event.content
            if event.use in _WITH_CONTENT:
                basis.reader = basis.reader or event
            if event.use is Use.LIST:
                basis.listing = basis.listing or event
        if event.use is Use.REMOVE:
            self._removed[path] = self._basis.get(path)
            self._basis[path] = None
        if event.use in _WRITES:
            self._own.add(path)

    def _basis_for(self, event: _Event) -> _Needed | None:
        path, call = event.path, self._left_by.pop(event.path, None)
        known = self._basis.get(path)
        is_changed = known is not None and known.event.before != event.before and path not in databases.files
        if call or path not in self._basis or (is_changed and path not in self._own):
            after = call or (event.latest if path in self._basis else None)
            after = after if id(after) in self._recorded else None
            known = self._basis[path] = _Needed(event, after, call is not None)
            self.needed.append(known)
        return known


def _is_importing() -> bool:
    """Whether it is Python that looks at files, or a library as it loads, and not the app."""
    for frame in callers():
        if app_code.is_app(frame):
            return False
        if module_of(frame).startswith(("importlib", "_frozen_importlib", "linecache")):
            return True
    return False


def _is_same(calls: tuple[Call, ...] | None, others: tuple[Call, ...]) -> bool:
    return calls is not None and list(map(id, calls)) == list(map(id, others))


def _located(path: str) -> str:
    return file_calls.overlay.locate(path) if file_calls.overlay else path


def _version(path: str) -> _Version:
    found = paths.status(located := _located(path))
    if found is None:
        return _Version("absent")
    if stat.S_ISDIR(found.st_mode):
        return _Version("folder")
    if stat.S_ISLNK(found.st_mode):
        return _Version("link", target=real.readlink(located))
    if not stat.S_ISREG(found.st_mode):  # a pipe, which must not be read on the side
        return _Version("file", LARGEST_FILE + 1)
    return _Version("file", found.st_size, found.st_mtime_ns)


def _entries(folder: str) -> list[str] | None:
    with contextlib.suppress(OSError), real.scandir(folder) as entries:
        return [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
    return None


def _below(path: str) -> Iterator[str]:
    """Each path at or below `path`, as what follows it."""
    yield ""
    if _version(path).kind == "folder":
        names = file_calls.overlay.names(path) if file_calls.overlay else None
        for name in real.listdir(path) if names is None else names:
            yield from (os.sep + name + rest for rest in _below(os.path.join(path, name)))


def _describe_written(state: FileState, path: str, start: int, room: int) -> int:
    """Add the content from `start` on, or the digest of a large file. Returns the room taken."""
    state.is_appended = start > 0
    if path in databases.files or _version(path).modified is None:
        return 0
    with contextlib.suppress(OSError), open(real.open(_located(path), os.O_RDONLY | _BINARY), "rb") as file:
        file.seek(start)
        content = file.read(LARGEST_FILE + 1)
        if len(content) <= room and not file_states.why_not_stored(content):
            state.text, state.charset = file_states.as_text(content)
            return len(content)
        if len(content) <= LARGEST_FILE:  # the digest of a short file could confirm a guess at its secret
            return 0
        file.seek(start)
        state.digest = hashlib.file_digest(file, "sha256").hexdigest()
    return 0
