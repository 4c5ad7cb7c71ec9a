"""The process that starts the sides of a measurement, and gives them their turns. See `interleaver.py`.

They stay in its group, and so end with it. One that dies or hangs takes nothing from the others.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from pydantic import BaseModel

from harness.measure.interleaver import GO, MORE, SETTLED, STOP
from harness.runner.process import PYTHON, ending_of

ENDING_FILE = "ending"


class Sides(BaseModel):
    module: str  # whose `main` each side calls with its folder
    folders: list[str]
    are_forks: bool  # of this process, or else new ones
    python: tuple[str, ...] = PYTHON  # that starts a new one, given the module and the folder
    timeout: float  # for which each may keep the others waiting, in all


def main(request_path: Path, _: Path) -> None:
    """It leaves no answer, but a file in each side's folder that says how that one ended."""
    request = Sides.model_validate_json(request_path.read_bytes())
    sides: list[_Side] = []
    for folder in request.folders:
        (incoming, to_side), (from_side, outgoing) = os.pipe(), os.pipe()
        process: subprocess.Popen[bytes] | int
        if not request.are_forks:
            process = subprocess.Popen(
                [*request.python, request.module, folder], stdin=incoming, stdout=outgoing
            )
        elif not (process := os.fork()):
            os.dup2(incoming, 0)
            os.dup2(outgoing, 1)
            _close(incoming, outgoing, to_side, from_side, *(end for side in sides for end in side.pipes))
            importlib.import_module(request.module).main(Path(folder))
            return
        _close(incoming, outgoing)
        sides.append(_Side(process, (to_side, from_side), request.timeout))
    _give_turns(sides)
    for folder, side in zip(request.folders, sides, strict=True):
        Path(folder, ENDING_FILE).write_text(ending_of(side.wait(), request.timeout), encoding="utf-8")


def _give_turns(sides: list[_Side]) -> None:
    while sides := [side for side in sides if side.listen()]:
        timing, order = sides, GO
        while timing:
            said = [side.listen(order) for side in timing]
            timing = [side for side, word in zip(timing, said, strict=True) if word in (MORE, SETTLED)]
            order = GO if MORE in said else STOP  # all at once, so that their times cover the same seconds
        for side in sides:
            side.tell(GO)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


class _Side:
    def __init__(
        self, process: subprocess.Popen[bytes] | int, pipes: tuple[int, int], timeout: float
    ) -> None:
        """A fork is given by its id."""
        self._process, self.pipes, self._seconds_left = process, pipes, timeout
        self._is_late = False

    def tell(self, order: bytes) -> None:
        with contextlib.suppress(OSError):  # it has ended
            os.write(self.pipes[0], order)

    def listen(self, order: bytes | None = None) -> bytes:
        """What it says next, which is nothing if it has ended."""
        began, deadline = time.monotonic(), threading.Timer(self._seconds_left, self._give_up)
        deadline.start()
        if order:
            self.tell(order)
        said = os.read(self.pipes[1], 1)
        deadline.cancel()
        deadline.join()
        self._seconds_left -= time.monotonic() - began
        return said

    def wait(self) -> int | None:
        if isinstance(self._process, int):
            status = os.waitstatus_to_exitcode(os.waitpid(self._process, 0)[1])
        else:
            status = self._process.wait()
        return None if self._is_late else status

    def _give_up(self) -> None:
        self._is_late = True
        if isinstance(self._process, int):
            os.kill(self._process, signal.SIGKILL)
        else:
            self._process.kill()
