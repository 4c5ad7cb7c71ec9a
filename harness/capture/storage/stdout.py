"""What the app prints to standard output, by task.

Not all output is the app's. A framework's debug lines and logs change with the framework. What a library
prints as it loads depends on what was loaded before, and engines differ in how often they call a reducer.
"""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from typing import Any, NamedTuple

from harness.capture import spawn_paths
from harness.capture.storage.file_states import LARGEST_FILE
from harness.capture.tape import Tape
from harness.formats.recording import Call, skipped_call
from harness.frameworks import names
from harness.patching.frames import callers, is_app, module_of
from harness.patching.registry import patch


class _Piece(NamedTuple):
    task: str
    spawn_path: str
    inside: tuple[Call, ...]
    data: bytes


class StdoutCapture:
    """Keeps what is written to `sys.stdout.buffer`, where apps put text layers of their own."""

    def __init__(self, tape: Tape) -> None:
        self._pieces: list[_Piece] = []
        self._room = LARGEST_FILE
        stream: Any = sys.stdout
        write = stream.buffer.write

        def noting(data: Any) -> Any:
            if self._room >= 0 and _is_the_apps():
                self._room -= len(piece := bytes(data))
                place = tape.locate()
                spawn_path = str(spawn_paths.of(place))
                self._pieces.append(_Piece(place.task or "", spawn_path, tape.open_calls(), piece))
            return write(data)

        spawn_paths.count(tape.locate)
        stream.reconfigure(write_through=True)  # so that each piece arrives while its task is running
        patch(stream.buffer, "write", noting)

    @property
    def is_cut_short(self) -> bool:
        return self._room < 0

    def by_task(self) -> dict[str, list[str]]:
        """A text for each of a task's own threads, since `print` writes a line in several pieces."""
        with contextlib.suppress(OSError, ValueError, AttributeError):  # the app has closed or replaced it
            sys.stdout.flush()
        pieces = defaultdict(list)
        for piece in self._pieces.copy():
            if skipped_call(piece.inside) is None:
                pieces[piece.task, piece.spawn_path].append(piece.data)
        encoding, texts = getattr(sys.stdout, "encoding", None) or "utf-8", defaultdict(list)
        for (task, _), data in sorted(pieces.items()):
            if text := b"".join(data).decode(encoding, "backslashreplace"):
                texts[task].append(text.replace("\r\n", "\n"))
        return texts


def _is_the_apps() -> bool:
    is_asked_by_the_app = False
    for frame in callers():
        module = module_of(frame)
        is_asked_by_the_app = is_asked_by_the_app or is_app(frame)
        if module.startswith(names.frames.reducers):
            return False
        if (module, frame.f_code.co_name) in names.frames.state_builders:
            return False
        if not is_asked_by_the_app and names.package_of(module) in (*names.FRAMEWORK_PACKAGES, "importlib"):
            return False
    return True
