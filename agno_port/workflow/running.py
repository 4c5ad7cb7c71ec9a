"""One run of a workflow from its input to its last event, awaited or streamed."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import AsyncGenerator, Mapping
from typing import Any

from agno_port import dialect
from agno_port.checkpoint.codec.copies import detached
from agno_port.control import END
from agno_port.results import INTERRUPT
from agno_port.workflow import outing as outings
from agno_port.workflow.feed import Event, Feed
from agno_port.workflow.managed_run import ManagedGraph
from agno_port.workflow.outing import Outing
from agno_port.workflow.state import TIMESTAMPS, VERSION
from agno_port.workflow.waiting import waited_out


async def run(outing: Outing, graph: ManagedGraph, given: Any, config: dict[str, Any], context: Any) -> Event:
    """The last event. The outing has its manager's turn."""
    manager, token = outing.manager, outings.current.set(outing)
    keeper, settings = manager._keeper, config.get("configurable") or {}

    def begin() -> None:
        outing.saved_version = keeper.begin_run()

    try:
        await _uninterrupted(outing, begin)
        # A node passes its own config on, and the thread in that is its graph's.
        if settings.get("thread_id") is not None and dialect.current().keys.task_id not in settings:
            keeper.keep_to(str(settings["thread_id"]))
        if manager.saver is not None:
            graph = graph.copy({"checkpointer": manager.saver})
            config["configurable"] = {**settings, "thread_id": manager.thread_id}
        output = await graph.ainvoke(_as_input(outing, given), config, context=context)
        if questions := (output or {}).get(INTERRUPT):
            return {INTERRUPT: questions}
        return {END: detached(keeper.values)}
    finally:
        outings.current.reset(token)
        outing.pool.shutdown(wait=False, cancel_futures=True)
        await _uninterrupted(outing, keeper.end_run, outing.saved_version)


async def streamed(outing: Outing, running: Any) -> AsyncGenerator[Event, None]:
    """`running` is the coroutine that gives the last event."""
    feed = outing.feed = Feed()
    turn, task = outing.turn, asyncio.create_task(running)
    task.add_done_callback(lambda _: outing.manager._turns.end(turn))  # even if it never starts
    task.add_done_callback(lambda _: feed.post(None))
    turn.abandon = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
    try:
        while (event := await feed.receive()) is not None:
            turn.reader = asyncio.current_task()
            yield event
            turn.reader = None
    finally:
        task.cancel()
        await waited_out(task)
        if not task.cancelled():
            task.exception()  # it counts as seen, even if the reader has left
    if task.cancelled():
        raise RuntimeError("This run was stopped: its reader started another on the same state manager")
    yield task.result()


def _as_input(outing: Outing, given: Any) -> Any:
    keeper, who = outing.manager._keeper, "The initial state"
    if isinstance(given, dialect.current().commands):
        if given.update is not None:
            outing.opening_update = keeper.layout.as_update(given.update, keeper.values, who)
        return dataclasses.replace(given, update=None) if given.goto or given.resume is not None else None
    if given is None:
        return None if keeper.thread is not None and keeper.thread.is_unfinished else {}
    if isinstance(given, Mapping) and not given.keys().isdisjoint((VERSION, TIMESTAMPS)):
        given = keeper.layout.state_from(keeper.layout.loaded(dict(given)))  # such as an earlier result
    updates = detached(keeper.layout.as_update(given, keeper.values, who))
    keeper.layout.state_from(keeper.values | keeper.layout.reduced(keeper.values, updates, who))
    return updates


async def _uninterrupted(outing: Outing, work: Any, *arguments: Any) -> None:
    """A cancelled run must not leave its beginning or end to land later, in the middle of the next."""
    if outing.manager.saver is None:
        return work(*arguments)  # type: ignore[no-any-return]
    working = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    await waited_out(working)
    return working.result()  # type: ignore[no-any-return]
