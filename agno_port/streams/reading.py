"""Reading a source in the background, a bounded way ahead of its consumer."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any, Generic, TypeVar

from agno_port.streams.stream import Source

T = TypeVar("T")


class Reader(Generic[T]):
    """One task reads and closes the source, since a timeout or context variable in it belongs to a task."""

    def __init__(self, source: Source[T], ahead: int, changed: asyncio.Event) -> None:
        self.ready: deque[T] = deque()
        self._room = asyncio.Semaphore(ahead)
        self._cancelled = False
        self.task = asyncio.create_task(self._read(source, changed))
        self.task.add_done_callback(lambda _: changed.set())

    async def _read(self, source: Source[T], changed: asyncio.Event) -> None:
        async with aclosing(source):
            await self._room.acquire()
            async for item in source:
                if self._cancelled:  # and the source swallowed it
                    return
                self.ready.append(item)
                changed.set()
                await self._room.acquire()

    def allow_one_more(self) -> None:
        self._room.release()

    def cancel(self) -> None:
        # Only once: a second cancellation would cut the source's clean-up short.
        if not self._cancelled:
            self._cancelled = self.task.cancel()

    def failure_in_closing(self) -> BaseException | None:
        """An error that lay ahead of a consumer who left is dropped, as if nothing had read ahead."""
        error = None if self.task.cancelled() else self.task.exception()
        return error if self._cancelled else None


async def stop_readers(readers: Sequence[Reader[Any]]) -> None:
    """Returns only when all have ended, even if cancelled meanwhile, as anyio does at every await."""
    for reader in readers:
        reader.cancel()
    cancellation = None
    while running := [reader.task for reader in readers if not reader.task.done()]:
        try:
            await asyncio.wait(running)
        except asyncio.CancelledError as error:
            cancellation = error
    for failure in [*(reader.failure_in_closing() for reader in readers), cancellation]:
        if failure is not None:
            raise failure
