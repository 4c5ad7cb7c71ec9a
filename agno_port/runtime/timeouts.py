"""Cancelling an async attempt that runs too long, or goes too long without a sign of life."""

from __future__ import annotations

import asyncio
import dataclasses
import sys
import time
from collections.abc import Callable, Coroutine
from typing import Any

from agno_port.errors import NodeTimeoutError
from agno_port.graph.plan import require_async
from agno_port.policies import timeout_policy
from agno_port.runtime import config as configs
from agno_port.runtime.scope import TaskScope


async def within_limits(
    scope: TaskScope, timeout: Any, attempt: Callable[[TaskScope], Coroutine[Any, Any, None]]
) -> None:
    run, name, policy = scope.run, scope.task.node.name, timeout_policy(timeout)
    assert policy is not None
    require_async(name, scope.task.node.action if run.is_async else None)
    started = last_seen = time.monotonic()
    is_over = False
    observer = run.interop.attempt_observer(scope, policy)

    def touch() -> None:
        nonlocal last_seen
        last_seen = time.monotonic()
        if observer and not is_over:
            observer.progressed()

    def write(chunk: Any) -> None:
        if not is_over:  # a thread that the node left behind
            run.stream_writer(chunk)
            if policy.refresh_on == "auto":
                touch()

    key, callbacks = run.interop.keys.runtime, scope["callbacks"]
    scope.amend(
        **{key: dataclasses.replace(scope["configurable"][key], stream_writer=write, heartbeat=touch)}
    )
    if policy.idle_timeout and policy.refresh_on == "auto" and "langchain_core.callbacks" in sys.modules:
        from agno_port.runtime.streaming.handlers import ActivityListener

        scope.listeners = [ActivityListener(touch)]
        scope["callbacks"] = configs.both_callbacks(callbacks, scope.listeners)

    work = asyncio.create_task(attempt(scope))
    try:
        while not work.done():
            limits: Any = (("run", started, policy.run_timeout), ("idle", last_seen, policy.idle_timeout))
            deadline, kind = min((since + seconds, kind) for kind, since, seconds in limits if seconds)
            if (now := time.monotonic()) >= deadline:
                raise run.interop.error(NodeTimeoutError)(
                    name,
                    now - started,
                    kind=kind,
                    idle_timeout=policy.idle_timeout,
                    run_timeout=policy.run_timeout,
                )
            await asyncio.wait([work], timeout=deadline - now)
    except BaseException as error:
        if observer:
            observer.finished(error)
        # The node may ignore its cancellation, so it is cut off from the task rather than waited for.
        scope.task.abandoned += 1
        scope.task.reset()
        work.cancel()
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        raise
    finally:
        is_over = True
        scope["callbacks"] = callbacks
    if observer:
        failure = asyncio.CancelledError() if work.cancelled() else work.exception()
        observer.finished(None if isinstance(failure, run.interop.bubble_ups) else failure)
    return work.result()
