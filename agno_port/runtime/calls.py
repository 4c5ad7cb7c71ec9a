"""`@task`: a function that a node calls, whose result is saved so that a resumed node does not repeat it."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from agno_port import sync_async
from agno_port.compat import interop
from agno_port.graph.actions import Action, as_action
from agno_port.graph.blueprint import NodeSpec
from agno_port.graph.plan import Node, writable
from agno_port.runtime import caching
from agno_port.runtime.context import get_config
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.task import Task

Perform = Callable[[Run, Task], Coroutine[Any, Any, None]]


def task(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    retry_policy: Any = None,
    cache_policy: Any = None,
    timeout: Any = None,
) -> Any:
    """Decorate a function so that calling it inside a node starts it and returns a future."""

    def decorate(body: Callable[..., Any]) -> Callable[..., Any]:
        named = functools.wraps(body)(functools.partial(body))
        named.__name__ = name or getattr(body, "__name__", type(body).__name__)

        @functools.wraps(named)
        def start(*args: Any, **kwargs: Any) -> Any:
            call = get_config()["configurable"][interop.current().keys.call]
            return call(
                named, (args, kwargs), retry_policy=retry_policy, cache_policy=cache_policy, timeout=timeout
            )

        return start

    return decorate if function is None else decorate(function)


def start_call(perform: Perform, scope: TaskScope, function: Any, arguments: Any, **policies: Any) -> Any:
    run = scope.run
    position = scope["configurable"][run.interop.keys.scratchpad].call_counter()
    call = Task(_node_for(function, scope, policies), arguments, position)
    call.caller, call.callbacks = scope.task, get_config().get("callbacks")
    if run.reporter:
        run.reporter.started(call)

    async def complete() -> Any:
        if not run.take_record(call) and (not run.cache or await caching.take_hits(run, [call])):
            await perform(run, call)
        if call.error is not None:
            raise call.error
        return call.result

    future = _on_loop(complete, run.loop) if run.is_async else _on_thread(complete)
    scope.calls = [*(scope.calls or ()), future]
    return future


async def wait_for_all(scope: TaskScope) -> None:
    """A step does not end while a call that nobody waited for is still running."""
    futures = scope.calls or []
    if scope.run.is_async:
        import asyncio

        await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
    else:
        for future in futures:
            future.exception()


def _node_for(function: Any, scope: TaskScope, policies: dict[str, Any]) -> Node:
    plain = as_action(function)

    def spread(body: Any) -> Any:
        return body and (lambda arguments, **injected: body(*arguments[0], **(injected | arguments[1])))

    name = plain.name or type(function).__name__
    action = Action(function, spread(plain.func), spread(plain.afunc), plain.injected, name)
    policies.pop("callbacks", None)  # they are in the ambient config too
    for kind in ("retry_policy", "cache_policy"):
        policies[kind] = policies.get(kind) or getattr(scope.run.plan, kind)
    spec = NodeSpec(action, None, **policies)
    return Node(name, spec, scope.task.node.reader, writable(()))


def _on_thread(complete: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    from concurrent.futures import Future

    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(sync_async.run_sync(complete()))
        except BaseException as error:
            future.set_exception(error)

    # Not the step's pool: callers that wait for their calls could fill it.
    threading.Thread(target=contextvars.copy_context().run, args=(work,)).start()
    return future


def _on_loop(complete: Callable[[], Coroutine[Any, Any, Any]], loop: Any) -> Any:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:  # a sync node, on a thread
        return asyncio.run_coroutine_threadsafe(complete(), loop)
    return asyncio.create_task(complete())
