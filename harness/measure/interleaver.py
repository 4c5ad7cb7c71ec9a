"""Measuring processes that take turns, so that a change in the machine's speed hits them all alike.

While anything is timed, only the one whose turn it is runs. The rest of their work they do at the same time.
Each writes a byte to its standard output when it wants a turn or is done with them, and then waits for a
byte on its input. `sides.py` is at the other end.
"""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from time import perf_counter

MORE, DONE = b"+", b"."
_TURN_SECONDS = 0.1  # a shared machine's slow spells last seconds; a shorter turn would run on cold caches


class Interleaver:
    """One side's end of the pipes."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = io.FileIO(os.dup(0)), io.FileIO(os.dup(1), "w")
        if hasattr(os, "register_at_fork"):  # a worker that the app leaves behind must not hide our end
            os.register_at_fork(after_in_child=self._outgoing.close)
        with open(os.devnull) as nothing:  # the app must not read or write a turn
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    @contextlib.contextmanager
    def taking_turns(self) -> Iterator[None]:
        """It begins once all sides have come to such a block, and ends once all are through it."""
        self._say(MORE)
        try:
            yield
        finally:
            self._say(DONE)

    def share(self) -> None:
        """Give the other sides a turn if this one has lasted long enough. Call it between rounds."""
        if perf_counter() - self._began >= _TURN_SECONDS:
            self._say(MORE)

    def _say(self, word: bytes) -> None:
        self._outgoing.write(word)
        self._incoming.read(1)
        self._began = perf_counter()
