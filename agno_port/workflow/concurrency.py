"""What keeps the runs on one state manager from overlapping, on whatever thread or loop each is."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class LockRequest:
    """One run's request for a `RunLock`, and then its hold on it."""

    def __init__(self) -> None:
        self.released: Future[None] = Future()
        self.released.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
        self.reader: asyncio.Task[object] | None = None  # the task that holds the stream's last event
        self.cancel_run: Callable[[], object] = bool


class RunLock:
    """Lets one run at a time use a state manager."""

    def __init__(self) -> None:
        self.holder: LockRequest | None = None
        self._lock = threading.Lock()

    def try_acquire(self, request: LockRequest) -> bool:
        with self._lock:
            self.holder = self.holder or request
            return self.holder is request

    async def acquire(self, request: LockRequest) -> None:
        while not self.try_acquire(request):
            if holder := self.holder:
                if holder.reader is asyncio.current_task():
                    holder.cancel_run()  # this task would wait for itself to read on
                await asyncio.wrap_future(holder.released)

    def release(self, request: LockRequest) -> None:
        with self._lock:
            if self.holder is not request:
                return
            self.holder = None
        request.released.set_result(None)


async def wait_until_done(task: asyncio.Future[Any]) -> None:
    """Wait for `task` even if cancelled meanwhile, as anyio does at every await. Cancel only after that."""
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation
