"""Operators that change when a source is read, and leave its items alone."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterable
from typing import TypeVar

from agno_port.streams.reading import Reader, stop_readers
from agno_port.streams.stream import Source, Stream, require_positive

T = TypeVar("T")


def prefetch(source: AsyncIterable[T], size: int = 8) -> Stream[T]:
    """From the first read on, keeps up to `size` items ready while the consumer is busy."""
    require_positive("size", size)
    items = Source(source)
    return Stream(_prefetched(items, size), items)


def interruptible(source: AsyncIterable[T], stop: asyncio.Event) -> Stream[T]:
    """Ends without an error once `stop` is set. A source that is waiting is cancelled where it waits."""
    if not inspect.iscoroutinefunction(getattr(stop, "wait", None)):
        raise TypeError(
            "stop must be an asyncio.Event; from a thread, use loop.call_soon_threadsafe(stop.set)"
        )
    items = Source(source)
    return Stream(_until(items, stop), items)


async def _prefetched(source: Source[T], size: int) -> AsyncGenerator[T, None]:
    changed = asyncio.Event()
    reader = Reader(source, size, changed)
    try:
        while await _has_more(reader, changed):
            reader.allow_one_more()
            yield reader.ready.popleft()
        reader.task.result()
    finally:
        await stop_readers([reader])


async def _until(source: Source[T], stop: asyncio.Event) -> AsyncGenerator[T, None]:
    changed = asyncio.Event()
    reader = Reader(source, 0, changed)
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


async def _has_more(reader: Reader[T], changed: asyncio.Event) -> bool:
    while not reader.ready and not reader.task.done():
        changed.clear()
        await changed.wait()
    return bool(reader.ready)
