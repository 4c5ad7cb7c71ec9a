"""A workflow's node as the engine calls it: announced, timed, streamed, and with its result checked."""

from __future__ import annotations

import asyncio
import functools
import inspect
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from contextvars import copy_context
from typing import Any

from agno_port import metrics
from agno_port.checkpoint.codec.copies import detached
from agno_port.compat import interop
from agno_port.control import Command
from agno_port.graph.actions import Action, as_action, injected_into
from agno_port.runtime.context import ambient_config
from agno_port.runtime.execution import for_a_future
from agno_port.runtime.scope import TaskScope
from agno_port.state.updates import Write, command_writes, commands_in
from agno_port.workflow.feed import Chunk, chunk_event
from agno_port.workflow.run import WorkflowRun, current_run
from agno_port.workflow.state import VERSION, AgnoState, Replacements
from agno_port.workflow.state_owner import ManagedState

_DONE: Any = object()


def node_action(name: str, function: Any, *, follows_routes: bool = True) -> Action:
    inner = _plain_action(function)

    async def perform(state: Any, **injected: Any) -> Any:
        scope: TaskScope = ambient_config()
        run = current_run.get()
        await run.on_node_start(name)
        stopwatch = _Stopwatch()
        try:
            if inner.afunc is not None:
                result = await inner.afunc(state, **injected)
            else:
                assert inner.func is not None
                result = await _in_thread(run, functools.partial(inner.func, state, **injected))
            if inspect.isawaitable(result):  # as from a lambda around an async function
                result = await result
            if inspect.isgenerator(result):
                result = _pulled_in_threads(run, result)
            if inspect.isasyncgen(result):
                parts = await _streamed(run, name, result, stopwatch)
            else:
                parts = list(result) if commands_in(result) and isinstance(result, list | tuple) else [result]
        finally:
            seconds = run.state.seconds[scope.task] = stopwatch.read()
            run.timings[name] = run.timings.get(name, 0.0) + seconds
            if metrics.active:
                metrics.active.agent.labels(name).observe(seconds)
        return _checked(run.state, scope, name, parts, follows_routes)

    return Action(function, None, perform, inner.injected, inner.name)


def _plain_action(function: Any) -> Action:
    bodies = (function, type(function).__call__)
    if any(inspect.isasyncgenfunction(body) or inspect.isgeneratorfunction(body) for body in bodies):

        async def start(state: Any, **injected: Any) -> Any:
            return function(state, **injected)

        return Action(function, None, start, injected_into(function), None)
    return as_action(function)


class _Stopwatch:
    def __init__(self) -> None:
        self.started = time.perf_counter()

    def read(self) -> float:
        return time.perf_counter() - self.started


async def _in_thread(run: WorkflowRun, work: Callable[[], Any], context: Any = None) -> Any:
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(run.pool, (context or copy_context()).run, for_a_future, work)


async def _pulled_in_threads(run: WorkflowRun, generator: Any) -> AsyncGenerator[Any, None]:
    context = copy_context()
    try:
        while (item := await _in_thread(run, lambda: next(generator, _DONE), context)) is not _DONE:
            yield item
    finally:
        if not generator.gi_running:
            generator.close()


async def _streamed(run: WorkflowRun, name: str, generator: Any, stopwatch: _Stopwatch) -> list[Any]:
    results, events = [], run.state.events
    async with aclosing(generator):
        async for item in generator:
            if isinstance(item, (Mapping, AgnoState, *interop.current().commands)):
                results.append(detached(item, is_for_a_node=True))
            elif events is not None:
                waiting = _Stopwatch()
                await events.send(chunk_event(name, item.data if isinstance(item, Chunk) else item))
                stopwatch.started += waiting.read()  # a slow reader's time is not the node's
    return results


def _checked(
    state: ManagedState, scope: TaskScope, name: str, parts: Iterable[Any], follows_routes: bool
) -> Any:
    """The node's results as one Command. What is wrong must fail here, before the task counts as finished."""
    store, kinds, who = state.store, interop.current(), f"The update by {name!r}"
    writes: list[Write] = []
    targets: list[Any] = []
    for part in parts:
        if isinstance(part, kinds.commands):
            if part.graph == Command.PARENT:
                return part
            targets += [part.goto] if isinstance(part.goto, (str, *kinds.sends)) else part.goto
            is_whole = isinstance(part.update, AgnoState | Replacements)
            part = part.update if is_whole else dict(command_writes(part))
        given = store.layout.as_update({} if part is None else part, state.seen, who)
        updates = detached(given, is_for_a_node=True)
        # A later state may hold the node's own updates already, and a second one repeats the first.
        if getattr(part, VERSION, None) == state.seen[VERSION] and not writes:
            updates = store.layout.as_appends(updates, state.seen)
        store.partitions.check(name, updates)
        plain = updates.keys() & store.layout.plain_keys
        tried = updates if scope.run.thread else {key: updates[key] for key in plain}
        checked = store.layout.reduced(state.seen, tried, who)
        writes = [write for write in writes if write[0] not in plain]
        writes += [(key, checked[key] if key in plain else value) for key, value in updates.items()]
    return Command(update=writes, goto=targets if follows_routes else ())
