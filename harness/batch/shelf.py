"""Answers wait on disk for their turn and for the report, so that memory does not grow with their number."""

from __future__ import annotations

import os
import tempfile

from harness.batch import judging


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  it has no name, so nothing can leave it behind
        self._offsets: dict[str, int] = {}

    def __contains__(self, folder: str) -> bool:
        return folder in self._offsets

    def put(self, folder: str, answer: str) -> None:
        self._offsets[folder] = self._file.seek(0, os.SEEK_END)
        self._file.write(answer.encode() + b"\n")

    def get(self, folder: str) -> list[judging.Judged]:
        self._file.seek(self._offsets[folder])
        return judging.read(self._file.readline().decode())

    def close(self) -> None:
        self._file.close()
