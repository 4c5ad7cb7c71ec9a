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
from agno_port.compat import interop
from agno_port.control import Command
from agno_port.graph.actions import Action, as_action, injected_into
from agno_port.runtime.context import ambient_config, get_stream_writer
from agno_port.runtime.execution import for_a_future
from agno_port.runtime.scope import TaskScope
from agno_port.state.updates import Write, command_writes, commands_in
from agno_port.workflow.feed import Chunk, chunk_event
from agno_port.workflow.run import WorkflowRun, current_run
from agno_port.workflow.state import InnerUpdate, Replacements, Values, for_a_node
from agno_port.workflow.state_owner import ManagedState, as_updates

_DONE: Any = object()


def node_action(name: str, inner: Action, *, follows_routes: bool = True) -> Action:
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
            parts = [result] if type(result) is dict else await _parts_of(run, name, result, stopwatch)
        finally:
            seconds = run.state.seconds[scope.task] = stopwatch.read()
            run.timings[name] = run.timings.get(name, 0.0) + seconds
            if metrics.active:
                metrics.active.agent.labels(name).observe(seconds)
        fields = _whole_fields(run.state, parts) if scope.run.reporter else None
        if run.manager._is_overridden:
            parts = await _through_override(run, scope, parts)
        elif type(result) is dict and scope.run.span is None:  # a listener is always shown a Command
            return _checked(run.state, scope, _writes(run.state, scope, result))
        command = _as_command(run.state, scope, parts, follows_routes)
        if fields is not None:
            scope.task.shown = fields | (_written(run.state, command) if run.manager._is_overridden else {})
        return command

    return Action(inner.source, None, perform, inner.injected, inner.name)


def _whole_fields(state: ManagedState, parts: list[Any]) -> Values | None:
    """A node that gives a whole state writes only what has changed. As on a graph, its event has it all."""
    part = parts[0] if len(parts) == 1 else None
    if isinstance(part, InnerUpdate):
        return part.fields
    return state.store.layout.peek(part) if state.store.layout.is_state(part) else None


def _written(state: ManagedState, command: Any) -> Values:
    """The new value of each field that it writes."""
    values: Values = {}
    for updates in as_updates(command.update):
        values |= state.store.reduced(state.seen | values, updates, "The update")
    return values


def plain_action(function: Any) -> Action:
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


async def _parts_of(run: WorkflowRun, name: str, result: Any, stopwatch: _Stopwatch) -> list[Any]:
    """The updates and Commands in what a node has returned."""
    if inspect.isawaitable(result):  # as from a lambda around an async function
        result = await result
    if inspect.isgenerator(result):
        result = _pulled_in_threads(run, result)
    if inspect.isasyncgen(result):
        return await _streamed(run, name, result, stopwatch)
    return list(result) if commands_in(result) and isinstance(result, list | tuple) else [result]


async def _streamed(run: WorkflowRun, name: str, generator: Any, stopwatch: _Stopwatch) -> list[Any]:
    results, events, layout = [], run.state.chunks, run.state.store.layout
    async with aclosing(generator):
        async for item in generator:
            if isinstance(item, (Mapping, *interop.current().commands)) or layout.is_state(item):
                results.append(_as_it_is_now(run.state, item))
            elif events is not None:
                waiting = _Stopwatch()
                await events.send(chunk_event(name, item.data if isinstance(item, Chunk) else item))
                stopwatch.started += waiting.read()  # a slow reader's time is not the node's
            elif run.state.has_custom_stream:
                get_stream_writer()(item.data if isinstance(item, Chunk) else item)
    return results


def _as_it_is_now(state: ManagedState, result: Any) -> Any:
    """A copy, since the node goes on and may edit what it has yielded."""
    layout = state.store.layout
    if type(result) is not layout.cls:
        return for_a_node(result)
    values = layout.peek(result).items()
    copies = {key: value if value is state.seen.get(key) else for_a_node(value) for key, value in values}
    return layout.state_from(copies, is_for_a_node=True)


async def _through_override(run: WorkflowRun, scope: TaskScope, parts: list[Any]) -> list[Any]:
    """The node's results, with the updates that its manager's own `update_state` makes of them."""
    command = _as_command(run.state, scope, parts, True, is_checked=False)
    if command.graph == Command.PARENT:
        return [command]
    updates = await run.manager._through_override(
        run.state.seen, as_updates(command.update), scope.task.node.name
    )
    return [*updates, Command(goto=command.goto)]


def _as_command(
    state: ManagedState,
    scope: TaskScope,
    parts: Iterable[Any],
    follows_routes: bool,
    *,
    is_checked: bool = True,
) -> Any:
    """The node's results as one Command."""
    kinds, layout = interop.current(), state.store.layout
    writes: list[Write] = []
    targets: list[Any] = []
    for part in parts:
        if isinstance(part, kinds.commands):
            if part.graph == Command.PARENT:
                return part
            targets += [part.goto] if isinstance(part.goto, (str, *kinds.sends)) else part.goto
            is_whole = isinstance(part.update, Replacements) or layout.is_state(part.update)
            part = part.update if is_whole else dict(command_writes(part))
        # A later state may hold the node's own updates already, and a second one repeats the first.
        may_append = _is_from_this_step(state, scope, part) and not writes
        updates = _writes(state, scope, {} if part is None else part, may_append=may_append)
        updates = _checked(state, scope, updates) if is_checked else updates
        writes = [write for write in writes if write[0] not in updates or write[0] not in layout.plain_keys]
        writes += updates.items()
    return Command(update=writes, goto=targets if follows_routes else ())


def _is_from_this_step(state: ManagedState, scope: TaskScope, part: Any) -> bool:
    """Whether it is a whole state, or converted values, made from the state that the node was given."""
    layout = state.store.layout
    if not (isinstance(part, Replacements) or layout.is_state(part)):
        return False
    version = part.state_version if isinstance(part, Replacements) else getattr(part, layout.version, None)
    if (
        version is None and part is not scope.task.input
    ):  # it does not say, but none is later than the store's
        version = state.store.values[layout.version]
    return version in (None, state.seen[layout.version])


def _writes(state: ManagedState, scope: TaskScope, result: Any, *, may_append: bool = False) -> Values:
    """A copy of a result's writes."""
    store, who = state.store, f"The update by {scope.task.node.name!r}"
    updates = store.copier.all_in(store.layout.as_update(result, state.seen, who), is_for_a_node=True)
    return store.layout.as_appends(updates, state.seen) if may_append else updates


def _checked(state: ManagedState, scope: TaskScope, updates: Values) -> Values:
    """What is wrong must fail here, before the task counts as finished."""
    layout, name = state.store.layout, scope.task.node.name
    who = f"The update by {name!r}"
    state.store.partitions.check(name, updates)
    if layout.plain_keys.issuperset(updates):
        return state.store.reduced(state.seen, updates, who)
    plain = {key: write for key, write in updates.items() if key in layout.plain_keys}
    if scope.run.thread:
        state.store.reduced(state.seen, updates, who)
    return updates | state.store.reduced(state.seen, plain, who)
