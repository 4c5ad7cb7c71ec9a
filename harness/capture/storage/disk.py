"""A run's files, SQLite databases and standard output: watched in a live run, and isolated in a replay."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness.capture.network import Guard
from harness.capture.player import Player, PlayerListener, blocked
from harness.capture.programs import Programs
from harness.capture.recorder import Recorder
from harness.capture.storage import file_states, native_readers, statements
from harness.capture.storage import file_writes as files
from harness.capture.storage.file_reads import FileReads
from harness.capture.storage.file_states import LARGEST_TOTAL, Names
from harness.capture.storage.stdout import Printed
from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.recording import Call, Recording
from harness.formats.trace import FileState, Place, Written
from harness.isolation import connections, file_calls, imports
from harness.isolation.sandbox import Frames, Sandbox
from harness.isolation.snapshot import Snapshot


class LiveDisk:
    def __init__(self, recorder: Recorder, root: Path, scratch: Path) -> None:
        names = Names(root)
        self._files = file_calls.listener = FileReads(recorder, names, str(scratch))
        self._statements = connections.listener = statements.Queries(recorder, names)
        self._printed = Printed(recorder)
        file_calls.install()
        imports.install()
        connections.install()

    def watch_programs(self, guard: Guard) -> None:
        Programs(guard).install()
        native_readers.install(guard)

    def finish(self) -> Written:
        return _written(self._files, self._statements, self._printed)

    def store(self, recording: Recording) -> None:
        recording.files = self._files.store(recording.calls)
        recording.databases = self._statements.store(self._files)
        recording.not_stored = self._files.not_stored


class ReplayDisk(PlayerListener):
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
        self._player, self._names = player, Names(root)
        self._programs: Programs | None = None
        self._files = files.Writes(player, self._names, str(scratch))
        self.sandbox = Sandbox(tempfile.mkdtemp(dir=scratch), str(scratch), player.reaches_out)
        self._restore_files(recorded.files)
        self._statements = connections.listener = statements.Answers(player, self._names, recorded.databases)
        self._statements.take_back(self.sandbox.overlay)
        self._statements.is_noting = not is_timed
        if not is_timed:
            file_calls.listener, self._printed = self._files, Printed(player)
        self.sandbox.enforce(
            self._refused_by_the_kernel, notes_writes=not is_timed, holds_reads=reads_natively or not is_timed
        )
        player.add_listener(self)

    def watch_programs(self, guard: Guard) -> None:
        self._programs = Programs(guard, self.sandbox, self._player.call_sites.here)
        self._programs.install()
        if not self.sandbox.is_enforced:
            native_readers.install(guard)

    def restore(self, call: Call) -> None:
        self._restore_files(call.files)
        self._statements.answered(call)

    def _restore_files(self, files: list[FileState]) -> None:
        for file in files:
            file_states.restore(self.sandbox.overlay, file, self._names.path(file.path))

    def failed(self, problem: Problem) -> None:
        if self.sandbox.is_in_a_child():
            attempt = problem.summary.removeprefix("the app tried to ").partition(", but ")[0]
            self.sandbox.pass_on(attempt if problem.kind == "blocked" else "make a call that is not recorded")

    def finish(self) -> Written:
        """It also completes the ledger."""
        for attempt in dict.fromkeys(self.sandbox.attempts_of_children()):
            self._enter_for_a_child(attempt)
        for problem in self._statements.ledger():
            self._player.enter(problem)
        return _written(self._files, self._statements, self._printed)

    def bookmark(self) -> Callable[[], None]:
        """A function that takes files and databases back to how they are now."""
        snapshot, rewind_results = Snapshot(self.sandbox.overlay), self._statements.bookmark()

        def rewind() -> None:
            snapshot.restore()
            rewind_results()

        return rewind

    def _refused_by_the_kernel(self, thread: int, attempt: str, frames: Frames) -> None:
        if thread:
            self._player.enter(
                blocked(attempt, Place([]), self._player.call_sites.in_threads(thread, frames))
            )
        else:
            self._enter_for_a_child(attempt)

    def _enter_for_a_child(self, attempt: str) -> None:
        site = self._programs.latest_start if self._programs else None
        self._player.enter(blocked(f"{attempt} in a child process", Place([]), site))


def _written(files: files.Writes, statements: statements.Writes, printed: Printed) -> Written:
    written, room = Written(files.written(), [], printed.by_task(), printed.is_cut_short), LARGEST_TOTAL
    for write in statements.written(files.is_ignored):
        if (room := room - len(json.dumps(storage.plain(write)))) < 0:
            written.is_cut_short = True
            break
        written.statements.append(write)
    return written
