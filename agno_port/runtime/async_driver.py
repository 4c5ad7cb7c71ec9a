"""Turns the machine with asyncio: async nodes on the loop, sync nodes on its thread pool."""

from __future__ import annotations

import asyncio
import functools
import types
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing, nullcontext
from contextvars import Context, copy_context
from typing import Any

from agno_port.errors import NodeCancelledError
from agno_port.graph.actions import Action, as_action, is_runnable
from agno_port.runtime import callbacks
from agno_port.runtime.machine import Task
from agno_port.runtime.outcome import claim_command, failure, router_input, take_result, take_route
from agno_port.runtime.run import Event, Run
from agno_port.runtime.scope import Scope

# Nodes that never suspend would keep the loop to themselves. A turn of the loop costs as much as
# several steps, so it is offered only this often.
_STEPS_BETWEEN_TURNS = 32


async def drive(run: Run) -> AsyncGenerator[Event, None]:
    """Run to the end. Events are handed over between steps, and as each of several siblings finishes."""
    machine, events = run.machine, run.events
    if callbacks.anyone_listens(run.config):
        run.span = await callbacks.open_span(run.config, run.name, machine.input, is_async=True)
    try:
        while tasks := machine.due():
            while events:
                yield events.popleft()
            if len(tasks) == 1:
                try:
                    await _within(copy_context(), _run_task(run, tasks[0]))
                except Exception:
                    while events:
                        yield events.popleft()
                    raise
                run.finished(tasks[0])
            else:
                async with aclosing(_run_siblings(run, tasks)) as progress:
                    async for event in progress:
                        yield event
            run.commit()
            if machine.step % _STEPS_BETWEEN_TURNS == 0:
                await asyncio.sleep(0)
        while events:
            yield events.popleft()
        run.check_limit()
    except BaseException as error:
        if run.span is not None:
            await asyncio.shield(run.span.on_chain_error(error))
        raise
    if run.span is not None:
        await run.span.on_chain_end(run.output())


@types.coroutine
def _within(context: Context, coroutine: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
    """Await `coroutine` with its own context variables, as a Task would, at a fraction of the cost."""
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration:
            return
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def _run_siblings(run: Run, tasks: list[Task]) -> AsyncGenerator[Event, None]:
    limit = run.config.get("max_concurrency")
    slots = asyncio.Semaphore(limit) if limit else nullcontext()
    finished: asyncio.Queue[Task] = asyncio.Queue()

    async def work(task: Task) -> None:
        try:
            async with slots:
                await _run_task(run, task)
        except BaseException as error:
            task.error = error
        finished.put_nowait(task)

    workers = [asyncio.create_task(work(task), name=task.node.name) for task in tasks]
    try:
        signal = None
        for _ in tasks:
            task = await finished.get()
            if task.error is None:
                run.finished(task)
            while run.events:
                yield run.events.popleft()
            if isinstance(task.error, run.dialect.bubble_ups):
                signal = signal or task.error  # not a failure, so the siblings still finish
            elif task.error is not None:
                raise task.error
        if signal is not None:
            raise signal
    finally:
        if cancelled := [worker for worker in workers if worker.cancel()]:
            await asyncio.wait(cancelled)


async def _run_task(run: Run, task: Task) -> None:
    scope = Scope(run, task)
    run.config_variable.set(scope)
    node = task.node
    span = None if run.span is None else await _open_task_span(scope)
    try:
        try:
            result = await _call(node.action, task.input, scope)
        except Exception as error:
            result = claim_command(scope, error)
        take_result(scope, result)
        for branch in node.branches:
            view = router_input(scope, branch, result)
            if span is None:
                take_route(scope, branch, await _call(branch.action, view, scope))
            else:
                take_route(scope, branch, await _call_in_span(branch.action, view, scope, span))
    except BaseException as error:
        if span is not None:
            await span.on_chain_error(error)
        if isinstance(error, Exception):
            raise failure(scope, error) from error.__cause__
        if isinstance(error, asyncio.CancelledError) and not _is_being_cancelled():
            raise failure(scope, run.dialect.error(NodeCancelledError)(node.name)) from error
        raise
    if span is not None:
        await span.on_chain_end(result)


def _is_being_cancelled() -> bool:
    current = asyncio.current_task()
    return current is None or current.cancelling() > 0


async def _open_task_span(scope: Scope) -> Any:
    run, task = scope.run, scope.task
    scope["callbacks"] = run.span.get_child(f"graph:step:{run.machine.step}")
    if task.node is run.plan.entry:
        if not task.node.branches:
            return None
        scope["callbacks"].add_tags([callbacks.HIDDEN], inherit=False)
    span = await callbacks.open_span(scope.config, task.node.name, task.input, is_async=True)
    scope["callbacks"] = span.get_child("seq:step:1")
    return span


async def _call_in_span(router: Action, value: Any, scope: Scope, task_span: Any) -> Any:
    scope["callbacks"] = task_span.get_child()
    if is_runnable(router.source):  # it opens its own
        return await _call(router, value, scope)
    span = await callbacks.open_span(scope.config, router.name or "condition", value, is_async=True)
    scope["callbacks"] = span.get_child()
    try:
        choice = await _call(router, value, scope)
    except BaseException as error:
        await span.on_chain_error(error)
        raise
    await span.on_chain_end(choice)
    return choice


async def _call(action: Action, value: Any, scope: Scope) -> Any:
    arguments = scope.arguments(action.injected) if action.injected else {}
    if action.afunc is not None:
        result = await action.afunc(value, **arguments)
    else:
        assert action.func is not None
        call = functools.partial(action.func, value, **arguments)
        result = await asyncio.to_thread(_without_stop_iteration, call)
    if type(result) is not dict and is_runnable(result):
        return await _call(as_action(result), value, scope)
    return result


def _without_stop_iteration(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # a Future cannot carry it, and would never finish
        raise RuntimeError("a node raised StopIteration") from error
