"""What a run prints to standard output, by task."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from typing import Any

from harness.capture.storage.file_states import LARGEST_FILE
from harness.capture.tape import Tape
from harness.formats.recording import Call, skipped_call
from harness.patching.registry import patch


class StdoutCapture:
    """Keeps what is written to `sys.stdout.buffer`, where apps put text layers of their own."""

    def __init__(self, tape: Tape) -> None:
        self._pieces: list[tuple[str, tuple[Call, ...], bytes]] = []
        self._room = LARGEST_FILE
        stream: Any = sys.stdout
        write = stream.buffer.write

        def noting(data: Any) -> Any:
            if self._room >= 0:
                self._room -= len(piece := bytes(data))
                self._pieces.append((tape.locate().task or "", tape.open_calls(), piece))
            return write(data)

        stream.reconfigure(write_through=True)  # so that each piece arrives while its task is running
        patch(stream.buffer, "write", noting)

    @property
    def is_cut_short(self) -> bool:
        return self._room < 0

    def by_task(self) -> dict[str, str]:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # the app has closed or replaced it
            sys.stdout.flush()
        pieces = defaultdict(list)
        for task, inside, piece in self._pieces.copy():
            if skipped_call(inside) is None:
                pieces[task].append(piece)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        texts = {task: b"".join(pieces[task]).decode(encoding, "backslashreplace") for task in sorted(pieces)}
        return {task: text.replace("\r\n", "\n") for task, text in texts.items()}
