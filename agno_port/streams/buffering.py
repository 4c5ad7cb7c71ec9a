"""Reading a source in the background, a bounded way ahead, and the operators that do only that."""

from __future__ import annotations

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import aclosing
from typing import Any, Generic, TypeVar

from agno_port.streams.stream import OwnedSource, Stream, require_positive

T = TypeVar("T")


class BackgroundReader(Generic[T]):
    """One task reads and closes the source, since a timeout or context variable in it belongs to a task."""

    def __init__(self, source: OwnedSource[T], ahead: int, changed: asyncio.Event) -> None:
        self.ready: deque[T] = deque()
        self._room = asyncio.Semaphore(ahead)
        self._cancelled = False
        self.task = asyncio.create_task(self._read(source, changed))
        self.task.add_done_callback(lambda _: changed.set())

    async def _read(self, source: OwnedSource[T], changed: asyncio.Event) -> None:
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


async def stop_readers(readers: Sequence[BackgroundReader[Any]]) -> None:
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


def prefetch(source: AsyncIterable[T], size: int = 8) -> Stream[T]:
    """From the first read on, keeps up to `size` items ready while the consumer is busy."""
    require_positive("size", size)
    items = OwnedSource(source)
    return Stream(_prefetched(items, size), items)


def interruptible(source: AsyncIterable[T], stop: asyncio.Event) -> Stream[T]:
    """Ends without an error once `stop` is set. A source that is waiting is cancelled where it waits."""
    if not inspect.iscoroutinefunction(getattr(stop, "wait", None)):
        raise TypeError(
            "stop must be an asyncio.Event; from a thread, use loop.call_soon_threadsafe(stop.set)"
        )
    items = OwnedSource(source)
    return Stream(_until(items, stop), items)


async def _prefetched(source: OwnedSource[T], size: int) -> AsyncGenerator[T, None]:
    changed = asyncio.Event()
    reader = BackgroundReader(source, size, changed)
    try:
        while await _has_more(reader, changed):
            reader.allow_one_more()
            yield reader.ready.popleft()
        reader.task.result()
    finally:
        await stop_readers([reader])


async def _until(source: OwnedSource[T], stop: asyncio.Event) -> AsyncGenerator[T, None]:
    changed = asyncio.Event()
    reader = BackgroundReader(source, 0, changed)
    # The source stops at once, even while the consumer is busy with an earlier item.
    watcher = asyncio.create_task(stop.wait())
    watcher.add_done_callback(lambda _: reader.cancel())
    try:
        while not stop.is_set():
            reader.allow_one_more()
            if not await _has_more(reader, changed):
                if not (watcher.done() and reader.task.cancelled()):
                    reader.task.result()
                return
            if not stop.is_set():
                yield reader.ready.popleft()
    finally:
        watcher.cancel()
        await stop_readers([reader])


async def _has_more(reader: BackgroundReader[T], changed: asyncio.Event) -> bool:
    while not reader.ready and not reader.task.done():
        changed.clear()
        await changed.wait()
    return bool(reader.ready)
