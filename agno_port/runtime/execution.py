"""Executing one task, in a sync or an async run.

An attempt calls the node, enters its result into the task as writes, and calls the node's routers. A retry
policy repeats the attempt, and a timeout cancels it. The task is then saved as pending writes, cached and
streamed. If it has failed, its error handler runs in the same step, or else the error goes to the run.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Sequence
from typing import Any

from agno_port import sync_async
from agno_port.checkpoint.records import TaskRecord
from agno_port.control import START
from agno_port.errors import NodeCancelledError
from agno_port.graph.actions import Action, as_action, is_runnable
from agno_port.graph.plan import Branch
from agno_port.runtime import caching, callbacks, calls
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.task import Task
from agno_port.runtime.task_results import claim_command, router_input, take_result, take_route


async def perform(run: Run, task: Task) -> None:
    """Execute `task` in a context of its own. A failure goes to `run.failures` and is not raised."""
    scope, node = TaskScope(run, task, call_task), task.node
    run.config_variable.set(scope)
    try:
        if node.retry or node.timeout or (task.send_index is not None and _own_timeout(run, task)):
            await _attempts(scope)
        elif (
            run.span is not None
            or node.action.injected
            or not (call := node.action.afunc if run.is_async else node.action.func)
        ):
            await attempt(scope)
        else:  # fast path "direct call": what `attempt` comes to when nobody listens and nothing is injected
            try:
                result = await call(task.input) if run.is_async else call(task.input)
                if type(result) is not dict:
                    result = await _followed(result, task.input, scope)
            except Exception as error:
                result = claim_command(scope, error)
            take_result(scope, result)
            if node.branches:
                for branch in node.branches:
                    await route(scope, branch, result)
    except BaseException as error:
        if scope.calls and _cancels_its_calls(run, task, error):
            await calls.wait_for_all(scope, cancel=True, spared=calls.with_a_worker(run, error))
        task.error = _as_node_error(run, task, error)
    try:
        if task.error is not None:
            await _settle_failure(run, task)
        elif run.thread or run.reporter or run.cache:
            await _settle(run, task)
    finally:
        if scope.calls:
            await calls.wait_for_all(scope, cancel=False)


async def attempt(scope: TaskScope) -> None:
    run, task = scope.run, scope.task
    abandoned = task.abandoned
    span = None if run.span is None else await callbacks.open_task_span(scope)
    try:
        try:
            call = call_action if span is None or not task.node.action.is_traced else _call_traced
            result = await call(task.node.action, task.input, scope, span)
        except Exception as error:
            result = claim_command(scope, error)
            task.may_retry = False  # the child has handed over, whatever the routers do
            if span is not None:  # to listeners the node was cut short, so its messages are not streamed
                await sync_async.maybe_await(run.is_async, span.on_chain_error(error))
                span = None
        if task.abandoned != abandoned:
            return  # it ignored its cancellation after a timeout
        take_result(scope, result)
        for branch in task.node.branches:
            await route(scope, branch, result, span)
    except BaseException as error:
        if span is not None:
            await sync_async.maybe_await(run.is_async, span.on_chain_error(error))
        raise
    if span is not None:
        await callbacks.close_task_span(scope, span, result)


async def route(scope: TaskScope, branch: Branch, result: Any, task_span: Any = None) -> None:
    view, call = router_input(scope, branch, result), call_action
    if task_span is not None:
        scope["callbacks"] = task_span.get_child(callbacks.router_tag(scope, branch))
        if not is_runnable(branch.action.source):  # a Runnable opens its own span
            call = _call_traced
    take_route(scope, branch, await call(branch.action, view, scope))


async def _call_traced(action: Action, value: Any, scope: TaskScope, span: Any = None) -> Any:
    is_async = scope.run.is_async
    # Traces know an anonymous router by these names.
    name = action.name or ("Unnamed" if is_async else "RunnableCallable")
    return await callbacks.within_span(
        scope.config, name, value, is_async, lambda: call_action(action, value, scope)
    )


def _own_timeout(run: Run, task: Task) -> Any:
    """That of the Send which made the task."""
    is_sent = task.send_index is not None and task.caller is None
    return getattr(run.machine.sends[task.send_index or 0], "timeout", None) if is_sent else None


async def _attempts(scope: TaskScope) -> None:
    run, task, keys = scope.run, scope.task, scope.run.interop.keys
    timeout = _own_timeout(run, task) or task.node.timeout
    for number in itertools.count(1):
        try:
            if timeout is None:
                return await attempt(scope)
            from agno_port.runtime.timeouts import within_limits

            return await within_limits(scope, timeout, attempt)
        except Exception as error:
            if isinstance(error, run.interop.bubble_ups) or not task.may_retry:
                raise
            if not await pause_before_retry(task.node.retry, error, number, is_async=run.is_async):
                raise
        task.reset()
        runtime, pad = (scope["configurable"][key] for key in (keys.runtime, keys.scratchpad))
        info = dataclasses.replace(runtime.execution_info, node_attempt=number + 1)
        if run.plan.flags.retries_keep_resume_values:
            pad = dataclasses.replace(pad, interrupt_counter=itertools.count().__next__)
        scope.amend(
            **{
                keys.resuming: True,  # a subgraph goes on from where it failed
                keys.runtime: dataclasses.replace(runtime, execution_info=info),
                keys.scratchpad: pad,
            }
        )
    return None


async def call_action(action: Action, value: Any, scope: TaskScope, span: Any = None) -> Any:
    arguments = scope.arguments(action.injected) if action.injected else {}
    if not scope.run.is_async:
        if action.func is None:
            raise TypeError(f"No synchronous function for '{scope.task.node.name}'; use ainvoke or astream")
        result = action.func(value, **arguments)
    elif span is not None and is_runnable(action.source) and callbacks.taps_in(span):
        result = None
        async for chunk in action.source.astream(value, **arguments):
            result = chunk
    elif action.afunc is not None:
        result = await action.afunc(value, **arguments)
    else:
        import asyncio

        result = await asyncio.to_thread(for_a_future, action.func, value, **arguments)
    return result if type(result) in (dict, str) else await _followed(result, value, scope)


async def _followed(result: Any, value: Any, scope: TaskScope) -> Any:
    """A Runnable that a node or router returns is run in its place."""
    if is_runnable(result) and scope.task.caller is None and not scope.run.plan.is_entrypoint:
        return await call_action(as_action(result), value, scope)
    return result


def for_a_future(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a node's `function` on the thread behind a Future."""
    try:
        return function(*args, **kwargs)
    except StopIteration as error:  # a Future cannot carry it, and would never finish
        raise RuntimeError("a node raised StopIteration") from error


def _cancels_its_calls(run: Run, task: Task, error: BaseException) -> bool:
    """As on LangGraph, a failure does if it ends the run, unless the task runs inline."""
    is_caught = (
        task.caller is not None or task.node.error_handler or isinstance(error, run.interop.bubble_ups)
    )
    is_inline = len(run.machine.tasks) == 1 and not run.is_eager
    return not ((is_caught or is_inline) and isinstance(error, Exception))


def _as_node_error(run: Run, task: Task, error: BaseException) -> BaseException:
    if type(error).__name__ == "CancelledError" and not isinstance(error, Exception):
        import asyncio

        current = asyncio.current_task() if run.is_async else None
        if current is None or not current.cancelling():
            cancelled = run.interop.error(NodeCancelledError)(task.node.name)
            cancelled.__cause__ = error
            return cancelled
    if not isinstance(error, Exception):
        raise error
    if not isinstance(error, run.interop.bubble_ups):
        error.add_note(f"During task with name '{task.node.name}' and id '{run.task_id(task)}'")
    return error


async def _settle(run: Run, task: Task) -> None:
    if run.thread:
        # An eager run shows a task's result before its step is saved, so the result must be saved by then.
        is_shown_early = run.is_eager and run.reporter and task.node.name != START
        ends_step = task.error is None and not is_shown_early and run.machine.tasks == [task]
        await run.thread.put_writes(run.task_id(task), task.name(), task.record(), ends_step=ends_step)
    if run.cache and task.node.spec.cache_policy and task.error is None:
        await caching.store(run, task)
    if run.reporter:
        run.reporter.ended(task)


async def _settle_failure(run: Run, task: Task) -> None:
    error = task.error
    if not isinstance(error, run.interop.bubble_ups):
        task.is_handled = task.node.error_handler is not None
        await _settle(run, task)
    elif isinstance(error, run.interop.interrupts) and error.args and error.args[0]:
        interrupts = [run.plan.own_interrupt(raised) for raised in error.args[0]]
        if run.thread:
            await run.thread.put_writes(
                run.task_id(task),
                task.name(),
                TaskRecord(interrupts=interrupts, resume_values=task.resume_values),
            )
        if task.caller is None:
            run.add_interrupts(interrupts)
        if run.reporter:
            run.reporter.ended(task, interrupts)
    if task.is_handled:
        handler = run.handler_for(task)
        if not run.take_record(handler):
            await perform(run, handler)
    elif task.caller is None or isinstance(error, run.interop.interrupts):
        # A call's error belongs to whoever reads its future, but its interrupt pauses the run in any case.
        run.fail(error)


call_task = functools.partial(calls.start_call, perform)


async def pause_before_retry(
    policies: Sequence[Any], error: Exception, attempt: int, *, is_async: bool
) -> bool:
    """Wait and return True, or return False at once. The first policy that covers the error rules."""
    policy = next((policy for policy in policies if _covers(policy.retry_on, error)), None)
    if policy is None or attempt >= policy.max_attempts:
        return False
    seconds = min(policy.max_interval, policy.initial_interval * policy.backoff_factor ** (attempt - 1))
    if policy.jitter:
        seconds += os.urandom(1)[0] / 256  # not from `random`, whose sequence is the app's
    if is_async:
        import asyncio

        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)
    return True


def _covers(retry_on: Any, error: Exception) -> bool:
    if isinstance(retry_on, Sequence):
        return isinstance(error, tuple(retry_on))
    if isinstance(retry_on, type) and issubclass(retry_on, Exception):
        return isinstance(error, retry_on)
    if callable(retry_on):
        return bool(retry_on(error))
    raise TypeError("retry_on must be an Exception class, a sequence of them, or a function")
