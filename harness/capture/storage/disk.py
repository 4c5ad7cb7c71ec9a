"""A run's files, SQLite databases and standard output: watched in a live run, and isolated in a replay."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.capture.network import Guard
from harness.capture.player import Player, PlayerListener, blocked
from harness.capture.programs import Programs
from harness.capture.recorder import Recorder
from harness.capture.storage import contents, file_states, native_libraries, statements
from harness.capture.storage.file_reads import FileReads
from harness.capture.storage.file_states import LARGEST_TOTAL, StoredPaths
from harness.capture.storage.file_writes import FileWrites
from harness.capture.storage.hidden_files import HiddenFiles
from harness.capture.storage.rehearsed_rows import RehearsedRows
from harness.capture.storage.stdout import StdoutCapture
from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.outcome import HiddenVersion
from harness.formats.recording import Body, Call, Recording, named, with_inner_calls
from harness.formats.trace import FileState, Place, Written
from harness.isolation import connections, databases, file_calls, imports
from harness.isolation.sandbox import Sandbox, ThreadFrames
from harness.isolation.snapshot import Snapshot
from harness.values.frozen import TextMap

Savers = Collection[tuple[str, str]]  # the kind and the database of each that saved a thread


class LiveDisk:
    """Watches a live run's files, databases and output, and stores what a replay will need of them."""

    def __init__(self, recorder: Recorder, root: Path, scratch: Path) -> None:
        self._names = names = StoredPaths(root)
        self.files = FileReads(recorder, names, str(scratch))
        self.statements = statements.SqlRecorder(recorder, names)
        self._stdout = StdoutCapture(recorder)
        file_calls.install(report_to=self.files)
        imports.install()
        connections.install(report_to=self.statements)
        recorder.add_live_listener(self.noting_writes)

    def noting_writes(self, call: Call) -> AbstractContextManager[None]:
        return noting_writes(self.files, self.statements, call)

    def watch_programs(self, guard: Guard) -> None:
        Programs(guard).install()
        native_libraries.install_readers(guard)

    def finish(self, home: str | None, savers: Savers) -> Written:
        return _written(self.files, self.statements, self._stdout, self._names, home, savers, {}).storable()

    def store(self, recording: Recording) -> None:
        recording.files = self.files.store(recording.calls)
        recording.databases = self.statements.store(self.files)
        recording.umask = None if os.name == "nt" else self.files.umask
        recording.not_stored = self.files.not_stored
        self.files.store_for_bodies(calls := with_inner_calls(recording.calls))
        self.statements.store_for_bodies(calls, self.files)


class RenewalDisk(LiveDisk):
    """Watches a renewal, which works on private copies that start as a replay's do."""

    def __init__(self, recorder: Recorder, root: Path, scratch: Path, old: Recording) -> None:
        self._names, self._old = StoredPaths(root), old
        self._overlay = Sandbox(tempfile.mkdtemp(dir=scratch), str(scratch), _refuse).overlay
        holders: list[Recording | Body] = [
            old,
            *(one.body for one in with_inner_calls(old.calls) if one.body),
        ]
        at_first: dict[str, FileState] = {}
        for file in (file for holder in holders for file in holder.files):
            if at_first.setdefault(file.path, file) is file:
                file_states.restore(self._overlay, file, self._names.path(file.path))
        statements.roll_back(
            self._overlay, self._names, [one for holder in holders for one in holder.databases]
        )
        super().__init__(recorder, root, scratch)

    def has_private_files(self) -> bool:
        return not self._overlay.is_empty()

    def store(self, recording: Recording) -> None:
        super().store(recording)
        # It may only have read what was restored.
        stored = {(file.path, file.kind == "mode") for file in recording.files}
        recording.files += [one for one in self._old.files if (one.path, one.kind == "mode") not in stored]


class ReplayDisk(PlayerListener):
    """Isolates a replay, restores the recorded files and rows in its overlay, and watches what it writes."""

    def __init__(
        self,
        player: Player,
        root: Path,
        scratch: Path,
        recorded: Recording,
        *,
        is_timed: bool,
        reads_natively: bool,
    ) -> None:
        """A timed replay pays for redirecting native reads only if the checked one had any to redirect."""
        self._player, self._names = player, StoredPaths(root)
        self._programs: Programs | None = None
        self._given: dict[str, list[FileState]] = {}
        self._is_timed = is_timed
        if recorded.umask is not None:
            os.umask(recorded.umask & 0o077)
        self._files = HiddenFiles(player, self._names, str(scratch))
        self.sandbox = Sandbox(tempfile.mkdtemp(dir=scratch), str(scratch), player.reaches_out)
        self._restore_files(recorded.files)
        self._statements = statements.SqlPlayer(
            player, self._names, recorded.databases, notes_writes=not is_timed
        )
        connections.install(report_to=self._statements)
        statements.roll_back(self.sandbox.overlay, self._names, recorded.databases)
        if not is_timed:
            self._stdout = StdoutCapture(player)
            file_calls.install(report_to=self._files)
            player.add_live_listener(partial(noting_writes, self._files, self._statements))
        self.sandbox.enforce(
            self._refused_by_the_kernel,
            notes_writes=not is_timed,
            filters_reads=reads_natively or not is_timed,
        )
        if not (is_timed or self.sandbox.is_enforced):
            self._files.watch()
        player.add_listener(self)

    def watch_programs(self, guard: Guard) -> None:
        self._programs = Programs(guard, self.sandbox, self._player.call_sites.here)
        self._programs.install()
        if not self.sandbox.is_enforced:
            native_libraries.install_readers(guard)

    def matched(self, recorded: Call, position: int) -> None:
        if recorded.body and recorded.body.given and not self._is_timed:
            self._given[f"{named(recorded)} (call {position + 1})"] = self._files.as_now(recorded.body.given)

    def restore(self, call: Call) -> None:
        self._restore_files(call.files)
        self._statements.answered(call)

    def before_rerun(self, recorded: Call) -> None:
        self._restore_files(recorded.body.files if recorded.body else [])
        self._statements.before_rerun(recorded)

    def _restore_files(self, files: list[FileState]) -> None:
        for file in files:
            file_states.restore(self.sandbox.overlay, file, self._names.path(file.path))

    def failed(self, problem: Problem) -> None:
        if self.sandbox.is_in_a_child():
            attempt = problem.summary.removeprefix("the app tried to ").partition(", but ")[0]
            self.sandbox.pass_on(attempt if problem.kind == "blocked" else "make a call that is not recorded")

    def finish(self, home: str | None, savers: Savers) -> Written:
        """What the replay wrote. This also completes the ledger."""
        for attempt in dict.fromkeys(self.sandbox.attempts_of_children()):
            self._enter_for_a_child(attempt)
        for problem in self._statements.ledger():
            self._player.enter(problem)
        return _written(self._files, self._statements, self._stdout, self._names, home, savers, self._given)

    def hidden_from_native_code(self) -> tuple[list[HiddenVersion], list[str]]:
        """Once the run is finished: the versions, and the libraries that may have read the real files."""
        return self._files.versions(), self._files.readers()

    def bookmark(self) -> tuple[Callable[[], None], Callable[[], None]]:
        """A function that takes the files back to how they are now, and one for the recorded results."""
        return Snapshot(self.sandbox.overlay).restore, self._statements.bookmark()

    def rehearsing(self) -> AbstractContextManager[RehearsedRows]:
        return self._statements.rehearsing(self.sandbox.overlay)

    def _refused_by_the_kernel(self, thread: int, attempt: str, frames: ThreadFrames) -> None:
        if thread:
            self._player.enter(
                blocked(attempt, Place([]), self._player.call_sites.in_threads(thread, frames))
            )
        else:
            self._enter_for_a_child(attempt)

    def _enter_for_a_child(self, attempt: str) -> None:
        site = self._programs.latest_start if self._programs else None
        self._player.enter(blocked(f"{attempt} in a child process", Place([]), site))


def _refuse(attempt: str) -> None:
    raise PermissionError(f"a renewal works on private copies of files, so the app cannot {attempt}")


@contextmanager
def noting_writes(files: FileWrites, statements: statements.SqlWrites, call: Call) -> Iterator[None]:
    """Give a body what it has written, before anything else can change those files."""
    before = files.count(), statements.count()
    try:
        yield
    finally:
        if call.body is not None and before != (files.count(), statements.count()):
            # Whether a log was there already is not the body's doing.
            states = [replace(state, is_appended=False) for state in files.written(call)]
            for state in (one for one in states if one != one.storable()):
                call.body.cannot_run = f"it writes {state.path}, whose content cannot be stored"
            written = Written(states, list(statements.written(files.is_ignored, call))).storable()
            call.body.written = written if written.files or written.statements else None


def _written(
    files: FileWrites,
    statements: statements.SqlWrites,
    stdout: StdoutCapture,
    names: StoredPaths,
    home: str | None,
    savers: Savers,
    given: dict[str, list[FileState]],
) -> Written:
    """`home` is the folder of the target's module."""
    portable = TextMap(lambda text: names.in_text(contents.without_internals(text))).of
    printed, room = stdout.by_task(), LARGEST_TOTAL
    if files.has_writes():
        contents.flush_open_files()
    # The statements show what happens to a database. A saver's file is made only where that saver connects.
    opened = set(map(names.stored, databases.files))
    states = [one for one in files.written() if one.kind != "file" or one.path not in opened]
    written = Written(
        [replace(state, text=portable(state.text)) for state in states],
        printed={task: portable("".join(texts)) for task, texts in printed.items()},
        concurrent=sorted(
            {task for task in printed if len(printed[task]) > 1} | statements.concurrent_tasks()
        ),
        logs=files.logs(),
        home=names.stored(os.path.realpath(home)).removesuffix("/.") if home else "",
        is_cut_short=stdout.is_cut_short,
        has_modes=os.name != "nt",
        given={call: [replace(one, text=portable(one.text)) for one in given[call]] for call in given},
    )
    for kind, database in savers:
        if os.path.isabs(database):
            database = "a temporary file" if files.is_ignored(database) else names.stored(database)
        written.savers[kind] = sorted({*written.savers.get(kind, ()), database})
    for write in statements.written(files.is_ignored):
        if (room := room - len(json.dumps(storage.plain(write)))) < 0:
            written.is_cut_short = True
            break
        written.statements.append(replace(write, parameters=portable(write.parameters)))
    return written
