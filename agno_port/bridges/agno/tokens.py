"""What a node's models say, as the events with which an Agno agent streams its answer."""

from __future__ import annotations

import asyncio
import queue
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from agno.run.agent import RunContentEvent

from agno_port.bridges.agno import values
from agno_port.bridges.agno.driver import Driver, Hear, TaskResult
from agno_port.sync_async import run_sync


def streamed(driver: Driver, task: Any, run_id: str) -> Generator[RunContentEvent | TaskResult, None, None]:
    """The task's events and then its result. It runs on another thread, so that they come as it goes."""
    events: queue.SimpleQueue[RunContentEvent | None] = queue.SimpleQueue()
    with ThreadPoolExecutor(1, "agno-port-node") as pool:
        performing = driver.perform(task, _hearing(events.put, run_id))
        work = pool.submit(copy_context().run, run_sync, performing)
        work.add_done_callback(lambda _: events.put(None))
        yield from iter(events.get, None)
    yield work.result()


async def astreamed(
    driver: Driver, task: Any, run_id: str
) -> AsyncGenerator[RunContentEvent | TaskResult, None]:
    events: asyncio.Queue[RunContentEvent | None] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def put(event: RunContentEvent | None) -> None:
        loop.call_soon_threadsafe(events.put_nowait, event)

    work = asyncio.create_task(driver.perform(task, _hearing(put, run_id)))
    work.add_done_callback(lambda _: put(None))
    try:
        while (event := await events.get()) is not None:
            yield event
    finally:
        work.cancel()
    yield work.result()


def _hearing(put: Callable[[RunContentEvent], object], run_id: str) -> Hear:
    def hear(message: Any, node: str) -> None:
        if text := values.text_of(message):
            # To Agno's clients, the events with one `run_id` make one answer.
            put(RunContentEvent(content=text, run_id=message.id, parent_run_id=run_id, agent_name=node))

    return hear
