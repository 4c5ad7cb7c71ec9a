"""Turns the machine with threads: a lone task on the caller's, siblings on a pool."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from agno_port.graph.actions import Action, as_action, is_runnable
from agno_port.runtime import callbacks
from agno_port.runtime.machine import Task
from agno_port.runtime.outcome import claim_command, failure, router_input, take_result, take_route
from agno_port.runtime.run import Event, Run
from agno_port.runtime.scope import Scope


def drive(run: Run) -> Generator[Event, None, None]:
    """Run to the end. Events are handed over between steps, and as each of several siblings finishes."""
    machine, events = run.machine, run.events
    if callbacks.anyone_listens(run.config):
        run.span = callbacks.open_span(run.config, run.name, machine.input, is_async=False)
    try:
        with ExitStack() as resources:
            pool = None
            while tasks := machine.due():
                while events:
                    yield events.popleft()
                if len(tasks) == 1:
                    try:
                        copy_context().run(_run_task, run, tasks[0])
                    except Exception:
                        yield from events
                        raise
                    run.finished(tasks[0])
                else:
                    pool = pool or _open_pool(run, resources)
                    yield from _run_siblings(run, tasks, pool)
                run.commit()
        while events:
            yield events.popleft()
        run.check_limit()
    except BaseException as error:
        if run.span is not None:
            run.span.on_chain_error(error)
        raise
    if run.span is not None:
        run.span.on_chain_end(run.output())


def _open_pool(run: Run, resources: ExitStack) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return resources.enter_context(ThreadPoolExecutor(run.config.get("max_concurrency")))


def _run_siblings(run: Run, tasks: list[Task], pool: Any) -> Iterator[Event]:
    from queue import SimpleQueue

    finished: SimpleQueue[Task] = SimpleQueue()

    def work(task: Task) -> None:
        try:
            _run_task(run, task)
        except BaseException as error:
            task.error = error
        finished.put(task)

    for task in tasks:
        pool.submit(copy_context().run, work, task)
    signal = None
    for _ in tasks:
        task = finished.get()
        if task.error is None:
            run.finished(task)
            while run.events:
                yield run.events.popleft()
        elif isinstance(task.error, run.dialect.bubble_ups):
            signal = signal or task.error  # not a failure, so the siblings still finish
        else:
            pool.shutdown(cancel_futures=True)
            yield from run.events
            raise task.error
    if signal is not None:
        raise signal


def _run_task(run: Run, task: Task) -> None:
    scope = Scope(run, task)
    run.config_variable.set(scope)
    node = task.node
    span = None if run.span is None else _open_task_span(scope)
    try:
        try:
            result = _call(node.action, task.input, scope)
        except Exception as error:
            result = claim_command(scope, error)
        take_result(scope, result)
        for branch in node.branches:
            view = router_input(scope, branch, result)
            if span is None:
                take_route(scope, branch, _call(branch.action, view, scope))
            else:
                take_route(scope, branch, _call_in_span(branch.action, view, scope, span))
    except Exception as error:
        if span is not None:
            span.on_chain_error(error)
        raise failure(scope, error) from error.__cause__
    if span is not None:
        span.on_chain_end(result)


def _open_task_span(scope: Scope) -> Any:
    run, task = scope.run, scope.task
    scope["callbacks"] = run.span.get_child(f"graph:step:{run.machine.step}")
    if task.node is run.plan.entry:
        if not task.node.branches:
            return None
        scope["callbacks"].add_tags([callbacks.HIDDEN], inherit=False)
    span = callbacks.open_span(scope.config, task.node.name, task.input, is_async=False)
    scope["callbacks"] = span.get_child("seq:step:1")
    return span


def _call_in_span(router: Action, value: Any, scope: Scope, task_span: Any) -> Any:
    scope["callbacks"] = task_span.get_child()
    if is_runnable(router.source):  # it opens its own
        return _call(router, value, scope)
    span = callbacks.open_span(scope.config, router.name or "condition", value, is_async=False)
    scope["callbacks"] = span.get_child()
    try:
        choice = _call(router, value, scope)
    except BaseException as error:
        span.on_chain_error(error)
        raise
    span.on_chain_end(choice)
    return choice


def _call(action: Action, value: Any, scope: Scope) -> Any:
    if action.func is None:
        raise TypeError(f"'{scope.task.node.name}' has no synchronous function; use ainvoke or astream")
    result = action.func(value, **scope.arguments(action.injected)) if action.injected else action.func(value)
    if type(result) is not dict and is_runnable(result):
        return _call(as_action(result), value, scope)
    return result
