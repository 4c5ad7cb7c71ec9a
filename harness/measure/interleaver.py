"""Two measuring processes that take turns, so that a change in the machine's speed hits both alike.

Only the one whose turn it is runs the app. Each one's standard output is the other's input, and a turn
is handed over as one byte: the number of meetings that its sender has come to.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path
from time import perf_counter

_TURN_SECONDS = 0.1  # a shared machine's slow spells last seconds; a shorter turn would run on cold caches


def main(request_path: Path, _: Path) -> None:
    """Start the sides, joined by pipes. They stay in this process's group, and so end with it.

    It leaves no answer of its own, and ends as the worse of them did.
    """
    commands = json.loads(request_path.read_bytes())["commands"]
    pipes = [os.pipe() for _ in commands]
    os.write(pipes[0][1], bytes(1))  # the first turn
    sides = [
        subprocess.Popen(command, stdin=own[0], stdout=other[1])
        for command, own, other in zip(commands, pipes, reversed(pipes), strict=True)
    ]
    for end in (end for pipe in pipes for end in pipe):
        os.close(end)
    status = max((side.wait() for side in sides), key=abs)
    if status < 0:
        signal.raise_signal(-status)
    sys.exit(status)


class Interleaver:
    """One side's end of the pipes. Making it waits for a turn, which lasts until `share` or `meet`."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        with open(os.devnull) as nothing:  # the app must not read or write a turn
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._meetings = 0
        self._wait()

    def share(self) -> None:
        """Give the other side a turn if this one has lasted long enough. Call it between rounds."""
        if perf_counter() - self._began >= _TURN_SECONDS:
            self._hand_over()

    def meet(self) -> None:
        """Returns once the other side has come as far, or has ended."""
        self._meetings += 1
        while self._others_meetings < self._meetings:
            self._hand_over()

    def _hand_over(self) -> None:
        with contextlib.suppress(OSError):  # the other side has ended
            os.write(self._outgoing, bytes([self._meetings]))
        self._wait()

    def _wait(self) -> None:
        turn = os.read(self._incoming, 1)
        self._others_meetings = turn[0] if turn else math.inf
        self._began = perf_counter()
