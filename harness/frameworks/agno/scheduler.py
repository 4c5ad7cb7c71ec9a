"""Letting the branches of an Agno `Parallel` run one at a time, in an order that we choose.

They share one `session_state`, so left to themselves what they see is down to timing.
"""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass

from harness.formats.port import BranchOrder


@dataclass(eq=False)
class Branch:
    path: tuple[int, ...]  # its position in each Parallel around it
    steps: int = 0  # that it has run
    parallels: tuple[int, ...] = ()  # the number of each of those in the run


class BranchScheduler:
    """A branch is running, waiting or done. The next one is let through once none is running."""

    def __init__(self, order: BranchOrder) -> None:
        self._order = order
        self._lock = threading.Lock()
        self._running = 1
        self._waiting: list[tuple[tuple[int, ...], Future[None]]] = []

    def add_running(self, count: int) -> None:
        with self._lock:
            self._running += count
            if not self._running and self._waiting:
                first = min(self._waiting, key=lambda waiting: waiting[0])
                self._waiting.remove(first)
                self._running = 1
                if first[1].set_running_or_notify_cancel():
                    first[1].set_result(None)

    def wait(self, branch: Branch, *, is_step: bool) -> Future[None]:
        rank = {
            "in step": (branch.steps, is_step, *branch.path),  # routers first, as in a superstep
            "first to last": branch.path,
            "last to first": tuple(-position for position in branch.path),
        }[self._order]
        turn = Future[None]()
        with self._lock:
            self._waiting.append((rank, turn))
        branch.steps += is_step
        self.add_running(-1)
        return turn
