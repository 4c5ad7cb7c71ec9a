"""One run of a workflow, from its input to its last event, awaited or streamed.

The run is made once it holds its manager's `RunLock`. It tells the store that a run is on, turns what the
caller gave into the graph's input, and runs the graph with a `ManagedState` as the owner of its state.
However that ends, the store then saves any updates that no step has, and the lock is released.

A streamed run does the same in an asyncio task of its own, which waits for the reader at each event.
"""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from agno_port.checkpoint.codec.copies import detached
from agno_port.compat import interop
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START, Overwrite
from agno_port.results import INTERRUPT
from agno_port.workflow.concurrency import LockRequest, current_reader, wait_until_done
from agno_port.workflow.feed import Event, EventQueue
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.role_dicts import in_form, is_as_for_a_graph
from agno_port.workflow.state_owner import ManagedState

_INPUT = "The initial state"


@dataclasses.dataclass(eq=False)
class WorkflowRun:
    """What belongs to one run. Its nodes find it in `current_run`."""

    workflow: object
    manager: AgnoStateManager[Any]
    lock_request: LockRequest
    state: ManagedState
    pool: ThreadPoolExecutor  # for sync nodes; the loop's own is too small to overlap many
    on_node_start: Callable[[str], Awaitable[None]]
    timings: dict[str, float]  # seconds, by node
    outer: WorkflowRun | None  # the run whose node started this one
    events: EventQueue | None = None

    async def execute(
        self, graph: CompiledGraph, given: Any, config: dict[str, Any], **options: Any
    ) -> Event:
        """Run `graph` with LangGraph's `options`, release the lock, and return the last event."""
        try:
            return await self._execute(graph, given, config, options)
        finally:
            self._release()

    async def stream(self, execution: Coroutine[Any, Any, Event], modes: Any) -> AsyncGenerator[Any, None]:
        """The events of `execution`, a call of `execute` that has not started and has these stream modes."""
        events = self.events = EventQueue()
        if modes is None:
            self.state.events = self.state.chunks = events
        else:
            self.state.has_custom_stream = "custom" in ([modes] if isinstance(modes, str) else modes)
        request, task = self.lock_request, asyncio.create_task(execution)
        task.add_done_callback(lambda _: self._release())  # even if it never starts
        task.add_done_callback(lambda _: events.post(None))
        request.cancel_run = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
        try:
            while (event := await events.receive()) is not None:
                request.reader = current_reader()
                yield event if modes is None else event["event"]
                request.reader = None
        finally:
            task.cancel()
            await wait_until_done(task)
            if not task.cancelled():
                task.exception()  # it counts as seen, even if the reader has left
        if task.cancelled():
            raise RuntimeError("This run was stopped: its reader started another on the same state manager")
        last = task.result()
        if modes is None:
            yield last

    async def _execute(self, graph: CompiledGraph, given: Any, config: dict[str, Any], options: Any) -> Event:
        manager, state, token = self.manager, self.state, current_run.set(self)
        store, settings = state.store, config.get("configurable") or {}

        def begin() -> None:
            state.saved_version = store.begin_run()

        try:
            await self._uninterrupted(begin)
            # A node passes its own config on, and the thread in that is its graph's.
            if settings.get("thread_id") is not None and interop.current().keys.task_id not in settings:
                store.bind_thread_id(str(settings["thread_id"]))
            if manager.saver is not None:
                graph = graph.copy({"checkpointer": manager.saver})
                config["configurable"] = {**settings, "thread_id": manager.thread_id}
            input = await self._as_input(given)
            if options.get("stream_mode") is not None:
                await self._pass_on(graph.astream(input, config, _state_owner=state, **options), options)
                return {}
            output = await graph.ainvoke(input, config, _state_owner=state, **options)
            if interrupts := (output or {}).get(INTERRUPT):
                return {INTERRUPT: interrupts}
            return {END: store.shown()}
        finally:
            current_run.reset(token)
            self.pool.shutdown(wait=False, cancel_futures=True)
            await self._uninterrupted(lambda: store.end_run(state.saved_version))

    async def _pass_on(self, events: Any, options: dict[str, Any]) -> None:
        """A graph's events, which hold the state's own values."""
        assert self.events is not None
        are_states = options["stream_mode"] == "values" and not options.get("subgraphs")
        copied = self.state.store.copier.all_out if are_states else detached
        async with aclosing(events):
            async for event in events:
                await self.events.send({"event": copied(event)})

    async def _as_input(self, given: Any) -> Any:
        store = self.state.store
        layout = store.layout
        if isinstance(given, interop.current().commands):
            if given.update is not None:
                self.state.opening_update = await self._as_update(given.update)
            return dataclasses.replace(given, update=None) if given.goto or given.resume is not None else None
        if given is None:
            return None if store.thread is not None and store.thread.is_unfinished else {}
        if isinstance(given, Mapping) and not given.keys().isdisjoint(layout.reserved):
            given = layout.state_from(layout.loaded(dict(given)))  # such as an earlier result
        is_chat = type(given) is dict and "messages" in layout.channels
        if is_chat and is_as_for_a_graph(given.get("messages")) and layout.holds_message_dicts:
            given = given | {"messages": in_form(given["messages"], True)}
        updates = await self._as_update(given)
        layout.require_all(store.values | store.reduced(store.values, updates, _INPUT))
        return updates

    async def _as_update(self, given: Any) -> dict[str, Any]:
        store, values = self.state.store, self.state.store.values
        update = store.copier.all_in(store.layout.as_update(given, values, _INPUT))
        if not (update and self.manager._is_overridden):
            return update
        parts, update = await self.manager._through_override(values, [update], START), {}
        for part in parts:
            values = values | store.reduced(values, part, _INPUT)
            update |= {key: Overwrite(values[key]) if key in update else part[key] for key in part}
        return update

    async def _uninterrupted(self, work: Callable[[], None]) -> None:
        """A cancelled run must not leave its beginning or end to land later, in the middle of the next."""
        if self.manager.saver is None:
            return work()
        working = asyncio.ensure_future(asyncio.to_thread(work))
        await wait_until_done(working)
        return working.result()

    def _release(self) -> None:
        self.manager._run_lock.release(self.lock_request)


current_run: ContextVar[WorkflowRun] = ContextVar("agno_port_workflow")


def enclosing_runs() -> list[WorkflowRun]:
    """The runs that the calling code is part of, innermost first."""
    run, found = current_run.get(None), []
    while run is not None:
        if not run.lock_request.released.done():  # a task that a node starts may outlive its run
            found.append(run)
        run = run.outer
    return found
