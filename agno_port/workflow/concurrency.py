"""What keeps the runs on one state manager from overlapping, on whatever thread or loop each is."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from agno_port.workflow import blocking


class LockRequest:
    """One run's request for a `RunLock`, and then its hold on it."""

    def __init__(self) -> None:
        self.released: Future[None] = Future()
        self.released.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
        self.loop = asyncio.get_running_loop()
        self.reader: object = None  # the `current_reader` that holds the stream's last event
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
                if blocking.holds_up(holder.loop):
                    raise RuntimeError(
                        "This sync call blocks the event loop on which another run is using the same state "
                        "manager, so it would wait forever. Use `await ainvoke` or `astream` here."
                    )
                if holder.reader is current_reader():
                    holder.cancel_run()  # it would wait for itself to read on
                await asyncio.wrap_future(holder.released)

    def release(self, request: LockRequest) -> None:
        with self._lock:
            if self.holder is not request:
                return
            self.holder = None
        request.released.set_result(None)


def current_reader() -> object:
    """The asyncio task, or what stands for the thread whose sync call this is."""
    return blocking.caller() or asyncio.current_task()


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
