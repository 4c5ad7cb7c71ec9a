"""`@task` calls. Each is a task of its caller's step, and is saved so that a resume does not repeat it.

A caller waits for its calls, so it cannot share their workers: with all of them waiting, none would be left.
Each depth of calls therefore has its own, as many as `max_concurrency` allows.
"""

from __future__ import annotations

import contextlib
import inspect
import os
from collections.abc import Callable, Coroutine
from contextvars import copy_context
from typing import Any

from agno_port import sync_async
from agno_port.graph.actions import Action, function_action
from agno_port.graph.blueprint import NodeSpec
from agno_port.graph.plan import Node, writable
from agno_port.runtime import caching
from agno_port.runtime.context import ambient_config
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.task import Task

Perform = Callable[[Run, Task], Coroutine[Any, Any, None]]

_NO_KEYS = writable(())


def start_call(
    perform: Perform,
    scope: TaskScope,
    function: Any,
    arguments: Any,
    *,
    retry_policy: Any = None,
    cache_policy: Any = None,
    timeout: Any = None,
    callbacks: Any = None,
) -> Any:
    """Returns its future. LangGraph's `@task` calls this too."""
    run, caller = scope.run, scope.task
    action = run.made_once(function, _action_of)
    if action.func is None and not run.is_async:
        raise RuntimeError(f"The task '{action.name}' is async, so run the graph with ainvoke or astream")
    spec = NodeSpec(action, None, caller.node.spec.metadata, timeout=timeout)
    spec.retry_policy = retry_policy or run.plan.retry_policy
    spec.cache_policy = cache_policy or run.plan.cache_policy
    position = scope["configurable"][run.interop.keys.scratchpad].call_counter()
    call = Task(Node(action.name, spec, caller.node.reader, _NO_KEYS), arguments, position)
    call.caller, call.depth = caller, caller.depth + 1
    call.callbacks = callbacks or ambient_config().get("callbacks")
    if run.reporter:
        run.reporter.started(call)

    async def complete() -> Any:
        if not run.take_record(call) and (not run.cache or await caching.take_hits(run, [call])):
            await perform(run, call)
        if call.error is not None:
            raise call.error
        return call.result

    future = _start(run, complete, call.depth)
    if scope.calls is None:
        scope.calls = []
    scope.calls.append(future)
    return future


def with_a_worker(run: Run, error: BaseException) -> int:
    """How many calls of a failed task count as started. Their threads may not have woken yet."""
    has_all_workers = not run.is_async and len(run.machine.tasks) == 1
    return (_limit(run) or _default_threads()) if has_all_workers and isinstance(error, Exception) else 0


async def wait_for_all(scope: TaskScope, *, cancel: bool, spared: int = 0) -> None:
    """A step does not end while a call that nobody waited for is still running."""
    futures = scope.calls or []
    for future in [one for one in futures if not one.done()][spared:] if cancel else ():
        future.cancel()
    if scope.run.is_async:
        import asyncio

        # Asking for the error keeps asyncio from logging it.
        running = [one for one in futures if not one.done() or (not one.cancelled() and one.exception())]
        await asyncio.gather(*map(asyncio.wrap_future, running), return_exceptions=True)
    else:
        from concurrent.futures import CancelledError

        for future in futures:
            with contextlib.suppress(CancelledError):
                future.exception()


def named_arguments(call: Task) -> dict[str, Any]:
    """A call's input as traces show it."""
    signature, (args, kwargs) = inspect.signature(call.node.action.source), call.input
    bound = signature.bind_partial(*args, **kwargs)
    bound.apply_defaults()
    named = {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            named |= named.pop(name)
    return named


def _action_of(function: Any) -> Action:
    plain = function_action(function)

    def spread(body: Any) -> Any:
        return body and (lambda arguments, **injected: body(*arguments[0], **(injected | arguments[1])))

    return Action(function, spread(plain.func), spread(plain.afunc), plain.injected, plain.name)


def _limit(run: Run) -> Any:
    """As on LangGraph, a caller that has a worker counts against it."""
    return (given := run.config.get("max_concurrency")) and max(1, given - run.is_eager)


def _default_threads() -> int:
    return min(32, (os.cpu_count() or 1) + 4)  # as in the standard library


def _start(run: Run, complete: Callable[[], Coroutine[Any, Any, Any]], depth: int) -> Any:
    limit = _limit(run)
    if not run.is_async:
        from concurrent.futures import ThreadPoolExecutor

        pool = run.made_once(depth, lambda _: ThreadPoolExecutor(limit or _default_threads()))
        return pool.submit(copy_context().run, lambda: sync_async.run_sync(complete()))
    import asyncio

    async def in_turn() -> Any:
        async with run.made_once(depth, lambda _: asyncio.Semaphore(limit)):
            return await complete()

    work = in_turn() if limit else complete()
    if asyncio._get_running_loop() is run.loop:
        return asyncio.create_task(work)
    return asyncio.run_coroutine_threadsafe(work, run.loop)  # from a sync function, on a thread
