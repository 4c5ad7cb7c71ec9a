"""Letting the branches of an Agno `Parallel` overlap as they do live, where each call keeps one waiting.

One step at a time, `state["cost"] += ask()` comes out right in any order. Live, it loses an update.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import Future

from harness.capture.player import PlayerListener
from harness.frameworks.agno.scheduler import Branch

# A branch that waits for another's lock never gets to a call. Once that has happened, it will again.
_FIRST_PATIENCE, _LATER_PATIENCE = 0.5, 0.02


class Overlap(PlayerListener):
    """Replaces a `BranchScheduler`. A call is answered once every branch has got to a call or its end."""

    def __init__(self, is_in_a_branch: Callable[[], bool]) -> None:
        self._is_in_a_branch = is_in_a_branch
        self._lock = threading.Lock()
        self._running = 1
        self._waiting: list[Future[None]] = []
        self._patience = _FIRST_PATIENCE

    def add_running(self, count: int) -> None:
        with self._lock:
            self._running += count
            if self._running <= 0:
                self._release()

    def wait(self, branch: Branch, *, is_step: bool) -> None:
        """No step waits for its turn."""

    def before_call(self) -> None:
        # On a loop's thread the other branches could not go on meanwhile.
        if self._is_in_a_branch() and asyncio._get_running_loop() is None:
            concurrent.futures.wait([turn := self._arrive()], self._patience)
            self._leave(turn)

    async def before_async_call(self) -> None:
        if self._is_in_a_branch():
            await asyncio.wait([asyncio.wrap_future(turn := self._arrive())], timeout=self._patience)
            self._leave(turn)

    def _arrive(self) -> Future[None]:
        with self._lock:
            self._waiting.append(turn := Future[None]())
        self.add_running(-1)
        return turn

    def _leave(self, turn: Future[None]) -> None:
        with self._lock:
            if not turn.done():
                self._patience = _LATER_PATIENCE
                self._release()

    def _release(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._running += len(waiting)
        for turn in waiting:
            turn.set_result(None)
