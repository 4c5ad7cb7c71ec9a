"""The events that a workflow streams, and the queue that hands them to the reader.

A checkpoint that holds a `Chunk` names this module, so the class must stay here.
"""

from __future__ import annotations

import asyncio
import threading
from typing import Any, NamedTuple

from agno_port import metrics

Event = dict[str, Any]

CHUNK = "__chunk__"


class Chunk(NamedTuple):
    """What a node has streamed while it runs."""

    node: str
    data: Any


class EventQueue:
    """After `send`, the run goes on only once the reader asks for the next event."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._queue: asyncio.Queue[tuple[Event | None, asyncio.Future[None] | None]] = asyncio.Queue()
        self._being_read: asyncio.Future[None] | None = None

    async def send(self, event: Event) -> None:
        is_read = self._loop.create_future()
        self._queue.put_nowait((event, is_read))
        await is_read

    def post(self, event: Event | None) -> None:
        """From any thread, without waiting. None ends the stream."""
        if threading.get_ident() == self._thread:
            self._queue.put_nowait((event, None))
        else:
            self._loop.call_soon_threadsafe(self._queue.put_nowait, (event, None))

    async def receive(self) -> Event | None:
        if self._being_read is not None and not self._being_read.done():
            self._being_read.set_result(None)
        event, self._being_read = await self._queue.get()
        return event


def chunk_event(node: str, data: Any) -> Event:
    if metrics.active:
        content = getattr(data, "content", data)  # of a LangChain message
        if isinstance(content, str | bytes):
            size = len(content.encode(errors="replace") if isinstance(content, str) else content)
            metrics.active.stream_chunk.observe(size)
    return {CHUNK: Chunk(node, data)}
