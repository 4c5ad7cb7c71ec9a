"""Measuring processes that take turns, so that a change in the machine's speed hits them all alike.

While a time or a peak is taken, only the one whose turn it is runs. The rest they do at the same time.
Each writes a byte to its standard output before its first turn and after every turn, and then waits for a
byte on its input. `sides.py` is at the other end.
"""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from time import perf_counter

MORE, SETTLED, DONE = b"+", b"=", b"."  # a settled side goes on only as long as another wants more
GO, STOP = b">", b"|"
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
        """It begins once each side has come to such a block or has ended, and ends once all are through."""
        self._say(MORE)
        try:
            yield
        finally:
            self._say(DONE)

    def goes_on(self, is_settled: Callable[[], bool]) -> bool:
        """Call it between rounds. If this turn has lasted long enough, the other sides get theirs."""
        if perf_counter() - self._began < _TURN_SECONDS:
            return True
        return self._say(SETTLED if is_settled() else MORE) == GO

    def _say(self, word: bytes) -> bytes:
        self._outgoing.write(word)
        answer = self._incoming.read(1)
        self._began = perf_counter()
        return answer
