"""What a live run saw of files that changed while it ran.

A replay reads the real files, so most need no recording. But one that the live run changed, such as a
counter or a memory log, is no longer as that run found it. So a live run notes each use of a path, with
the file as it was just before. When it is over, each version that replayed code used, and that a replay
would neither find nor make itself, is stored:

- the first, if the file has changed since, to be restored before the app loads;
- one that a call left behind, to be restored when that call is answered, since its body does not run.

A version's content is stored only if replayed code read it. Otherwise a file that the run wrote is restored
as zeros, so that no port reads what only the live run has put there.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from harness.capture.bodies import files
from harness.capture.call_sites import Site, advice
from harness.capture.recorder import Recorder
from harness.capture.storage import file_states
from harness.capture.storage.file_states import LARGEST_FILE, LARGEST_TOTAL, StoredPaths
from harness.capture.storage.file_writes import BINARY, WRITES, FileEvent, FileVersion, FileWrites, version_of
from harness.formats.recording import Call
from harness.formats.trace import FileState
from harness.isolation import audit, databases, file_calls
from harness.isolation.file_calls import FileUse
from harness.isolation.paths import real
from harness.patching.frames import is_library

_WITH_CONTENT = (FileUse.READ, FileUse.UPDATE)


class FileReads(FileWrites):
    """Notes what a live run writes, and also what it sees."""

    wants_reads = True

    def __init__(self, tape: Recorder, names: StoredPaths, scratch: str) -> None:
        super().__init__(tape, names, scratch)
        self._recorder = tape
        self._spooled: dict[str, tuple[FileVersion, tuple[int, int]]] = {}
        self._temporary_events: list[FileEvent] = []  # a replay makes these files itself, unless a call does
        self._folders: set[str] = set()
        self._writers: dict[str, tuple[Call, ...]] = {}
        self._lock = threading.RLock()
        self._started = time.time_ns()
        self.room = LARGEST_TOTAL
        self.not_stored: list[str] = []
        self._mode_sources: list[FileEvent] = []

    def _install(self, scratch: str) -> None:
        super()._install(scratch)
        self._spool = real.open(os.path.join(scratch, "spool"), os.O_RDWR | os.O_CREAT | os.O_APPEND | BINARY)
        audit.listen(("shutil.copymode", "shutil.copystat"), self.note_copied_mode)

    def note_copied_mode(self, event: str, arguments: tuple[Any, ...]) -> None:
        with contextlib.suppress(OSError, TypeError):
            if not self.is_ignored(path := file_calls.resolve(arguments[0])):
                self._mode_sources.append(FileEvent(path, FileUse.LOOK, (), version_of(path)))

    def used(self, path: str, use: FileUse) -> None:
        super().used(path, use)
        top = path[len(self._temporary[1]) + 1 :].partition(os.sep)[0]
        if os.path.join(self._temporary[1], top) in self._made_by_tempfile and path.startswith(
            self._temporary[1]
        ):
            self._temporary_events.append(self._event(path, use))

    def imported(self, name: str) -> None:
        if not (name.endswith(".pyc") or is_library("", name)):
            with contextlib.suppress(OSError):
                if not self.is_ignored(path := file_calls.resolve(name)):
                    self._events.append(event := self._event(path, FileUse.READ))
                    event.is_import = True

    def store(self, calls: list[Call]) -> list[FileState]:
        """The versions to restore first. Those that one of `calls` left behind are added to it."""
        recorded, first = set(map(id, calls)), list[FileState]()
        events = self._events.copy()
        # A module that somebody edited meanwhile is not stored, or no replay would run its later versions.
        written = {event.path for event in events if event.use in WRITES}
        versions = _NeededVersions(
            [one for one in events if not one.is_import or one.path in written], recorded
        )
        for needed in versions.needed:
            path = needed.event.path
            if needed.after or self._has_changed(needed, path in versions.written):
                state = self._state(needed, has_size=path in versions.written and path not in databases.files)
                (needed.after.files if needed.after else first).append(state)
        for needed in _NeededVersions(self._temporary_events.copy(), recorded).needed:
            if needed.after and needed.is_left_by_a_call and needed.event.path not in databases.files:
                needed.after.files.append(self._state(needed, has_size=True))
        return first + self._first_modes(events)

    def _first_modes(self, events: list[FileEvent]) -> list[FileState]:
        """Of each file whose permissions the run set or copied, as they were before it touched the file."""
        wanted = {one.path for one in events if one.use is FileUse.PERMISSIONS}
        wanted |= {one.path for one in self._mode_sources}
        changes = [one for one in events if one.use in WRITES or one.use is FileUse.PERMISSIONS]
        first = {one.path: one.before for one in reversed(changes + self._mode_sources) if one.path in wanted}
        return [
            FileState(self._names.stored(path), "mode", mode=version.mode)
            for path, version in sorted(first.items())
            if version.kind == "file" and version.mode
        ]

    def store_for_bodies(self, calls: list[Call]) -> None:
        """Give each body the files that it read, and the versions that it found of those the run changed."""
        events = [event for event in self._events.copy() if not event.is_import]
        written = {event.path for event in events if event.use in WRITES}
        written |= set(map(os.path.dirname, written))
        by_body: dict[int, list[FileEvent]] = defaultdict(list)
        for event in events:
            if event.inside and event.path in written and event.path not in databases.files:
                by_body[id(event.inside[-1].place)].append(dataclasses.replace(event, inside=()))
        self._note_given([*events, *self._temporary_events.copy()])
        hints = self.not_stored.copy()
        read: dict[int, set[str]] = defaultdict(set)
        for event in events:
            for call in event.inside if event.use is FileUse.READ and event.path not in written else ():
                read[id(call.place)].add(event.path)
        for call in calls:
            if call.body:
                call.body.reads = call.body.reads or files.names_of(read[id(call.place)])
            for needed in _NeededVersions(by_body[id(call.place)], set()).needed if call.body else ():
                if call.body and (needed.event.before.kind != "folder" or needed.listing):
                    call.body.files.append(self._state(needed, has_size=True))
                if call.body and self.not_stored != hints:
                    call.body.cannot_run = self.not_stored.pop().partition(";")[0]

    def _note_given(self, events: list[FileEvent]) -> None:
        """What replayed code writes for a body to read is like an argument, and may be gone at the end."""
        own: set[str] = set()
        for event in events:
            call = event.skipped_call
            if event.use in _WITH_CONTENT and call and call.body and event.path in own:
                call.body.given = [*dict.fromkeys([*call.body.given, self._names.stored(event.path)])]
            if event.use in WRITES and event.path not in databases.files:
                (own.discard if call else own.add)(event.path)

    def _has_changed(self, needed: _NeededVersion, is_written: bool) -> bool:
        before, path = needed.event.before, needed.event.path
        if needed.listing and needed.listing.entries is not None:
            return is_written or set(needed.listing.entries) != set(_entries(path) or ())
        is_new = (before.modified or 0) >= self._started or (is_written and needed.is_left_by_a_call)
        return is_new or path in self._folders or before != version_of(path)

    def _state(self, needed: _NeededVersion, *, has_size: bool) -> FileState:
        event, before = needed.event, needed.event.before
        state = FileState(self._names.stored(event.path), before.kind, before.target)
        if has_size:
            state.size, state.modified = before.size, before.modified
            state.mode = before.mode if before.kind == "file" else None
        if event.use is FileUse.OVERWRITE and before.kind == "file":  # the app saw nothing of it
            state.size, state.modified = 0, None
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

    def _event(self, path: str, use: FileUse, *, is_moved: bool = False) -> FileEvent:
        if (
            use in (*WRITES, FileUse.DATABASE)
            and self._names.stored(folder := os.path.dirname(path))[-2:] != "/."
        ):
            self._folders.add(folder)  # which a fresh checkout may lack
            self.used(folder, FileUse.LOOK)
        event = super()._event(path, use)
        event.latest = self._recorder.latest_call()
        if use is FileUse.LIST:
            event.entries = _entries(path)
        # A log that is opened for each line need not be copied each time.
        is_next_line = use is FileUse.APPEND and _is_same(self._writers.get(path), event.inside)
        if event.before.kind == "file" and (use in _WITH_CONTENT or is_moved or use is FileUse.APPEND):
            event.site = self._tape.call_sites.here()
            if not is_next_line and (event.before.size or 0) <= LARGEST_FILE and path not in databases.files:
                event.content = self._copy_to_spool(path, event.before)
        if use in WRITES:
            self._writers[path] = event.inside
            self._spooled.pop(path, None)  # its time is too coarse to show every change
        return event

    def _copy_to_spool(self, path: str, version: FileVersion) -> tuple[int, int] | None:
        with self._lock, contextlib.suppress(OSError):
            if path not in self._spooled or self._spooled[path][0] != version:
                with open(real.open(file_calls.located(path), os.O_RDONLY | BINARY), "rb") as file:
                    content = file.read(LARGEST_FILE + 1)
                self._spooled[path] = version, self._write_spool(content)
            return self._spooled[path][1]
        return None

    def _write_spool(self, content: bytes) -> tuple[int, int]:
        return os.lseek(self._spool, 0, os.SEEK_END), os.write(self._spool, content)

    def _read_spool(self, place: tuple[int, int] | None) -> bytes | None:
        if place is None:
            return None
        with self._lock:
            os.lseek(self._spool, place[0], os.SEEK_SET)
            return os.read(self._spool, place[1])


@dataclass
class _NeededVersion:
    """A version of a path that replayed code used and did not make."""

    event: FileEvent  # the first use of it
    after: Call | None
    is_left_by_a_call: bool
    content: tuple[int, int] | None = None
    reader: FileEvent | None = None
    listing: FileEvent | None = None


class _NeededVersions:
    """Goes through a run's events in order, and finds the versions that a replay needs."""

    def __init__(self, events: list[FileEvent], recorded: set[int]) -> None:
        self.needed: list[_NeededVersion] = []
        self.written: set[str] = set()
        self._recorded = recorded
        self._basis: dict[
            str, _NeededVersion | None
        ] = {}  # what the present content comes from, once a path is used
        self._removed: dict[
            str, _NeededVersion | None
        ] = {}  # likewise, for what may turn up under another name
        self._own: set[str] = set()  # last written by replayed code
        self._left_by: dict[str, Call] = {}
        for event in events:
            if event.use in WRITES:
                self.written.add(event.path)
            if (call := event.skipped_call) is None:
                self._follow(event)
            elif event.use in WRITES:
                self._own.discard(event.path)
                self._left_by[event.path] = self._left_by[os.path.dirname(event.path)] = call

    def _follow(self, event: FileEvent) -> None:
        path = event.path
        if event.use is FileUse.OVERWRITE:
            if path not in self._basis:  # a port that leaves this write out must not find its result
                self._basis_for(event)
            self._basis[path] = self._removed.get(event.source or "")
            self._left_by.pop(path, None)
        elif basis := self._basis_for(event):
            if path not in self._own:
                basis.content = basis.content or event.content
            if event.use in _WITH_CONTENT:
                basis.reader = basis.reader or event
            if event.use is FileUse.LIST:
                basis.listing = basis.listing or event
        if event.use is FileUse.REMOVE:
            self._removed[path] = self._basis.get(path)
            self._basis[path] = None
        if event.use in WRITES:
            self._own.add(path)

    def _basis_for(self, event: FileEvent) -> _NeededVersion | None:
        path, call = event.path, self._left_by.pop(event.path, None)
        known = self._basis.get(path)
        is_changed = known is not None and known.event.before != event.before and path not in databases.files
        if call or path not in self._basis or (is_changed and path not in self._own):
            after = call or (event.latest if path in self._basis else None)
            after = after if id(after) in self._recorded else None
            known = self._basis[path] = _NeededVersion(event, after, call is not None)
            self.needed.append(known)
        return known


def _is_same(calls: tuple[Call, ...] | None, others: tuple[Call, ...]) -> bool:
    return calls is not None and list(map(id, calls)) == list(map(id, others))


def _entries(folder: str) -> list[str] | None:
    with contextlib.suppress(OSError):
        if file_calls.overlay and (names := file_calls.overlay.names(folder)) is not None:
            return [name + "/" * (version_of(os.path.join(folder, name)).kind == "folder") for name in names]
        with real.scandir(folder) as entries:
            return [entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
    return None
