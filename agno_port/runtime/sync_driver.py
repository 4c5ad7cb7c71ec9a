"""The driver of sync runs: a lone task on the caller's thread, siblings on a pool."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from contextvars import copy_context
from typing import Any

from agno_port.runtime import caching, lifecycle
from agno_port.runtime.execution import perform
from agno_port.runtime.run import Run
from agno_port.runtime.streaming.events import Event
from agno_port.runtime.task import Task
from agno_port.sync_async import run_sync

_ENDED: Any = object()


def drive(run: Run) -> Generator[Event, None, None]:
    """Run to the end. Events are handed over between steps, and while tasks run on the pool."""
    try:
        run_sync(lifecycle.begin(run))
        try:
            yield from _steps(run)
        except BaseException as error:
            run_sync(lifecycle.stop(run, error))
        else:
            run_sync(lifecycle.stop(run, None))
        yield from _flush(run)
        run.check_ending()
    except BaseException as error:
        run_sync(lifecycle.end(run, error))
        raise
    run_sync(lifecycle.end(run, None))


def _steps(run: Run) -> Iterator[Event]:
    events, pool = run.sink.queue, None
    try:
        while (tasks := run.next_step()) is not None:
            if run.cache:
                tasks = run_sync(caching.take_hits(run, tasks))
            while events:
                yield events.popleft()
            if len(tasks) == 1 and not run.is_eager:  # fast path "inline task"
                # As `run_sync` does, without the cost of catching the coroutine's end.
                if copy_context().run(next, perform(run, tasks[0]).__await__(), _ENDED) is not _ENDED:
                    raise RuntimeError("a sync run tried to wait for the event loop")
            elif tasks:
                pool = pool or _open_pool(run)
                yield from _run_on_pool(run, list(tasks), pool)
            if events and run.reports_before_commit(tasks):
                yield from _flush(run)
            run.commit()
            if run.thread:
                run_sync(run.save())
    finally:
        if pool is not None:
            pool.shutdown()


def _flush(run: Run) -> Iterator[Event]:
    while run.sink.queue:
        yield run.sink.queue.popleft()


def _open_pool(run: Run) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(run.config.get("max_concurrency"))


def _run_on_pool(run: Run, tasks: list[Task], pool: Any) -> Iterator[Event]:
    from queue import Empty, SimpleQueue

    news: SimpleQueue[bool] = SimpleQueue()  # True when a task is done, False for an event
    can_save = True  # once it cannot, a task that started would only have to run again

    def work(task: Task) -> None:
        nonlocal can_save
        try:
            if can_save:
                run_sync(perform(run, task))
        except BaseException as error:  # from the saver, or one that is no Exception
            can_save = False
            run.fail(error)
        news.put(True)

    if run.is_eager and run.sink.modes:
        run.sink.wake = lambda: news.put(False)
    for task in tasks:
        task.has_a_worker = True
        pool.submit(copy_context().run, work, task)
    running, deadline = len(tasks), run.step_deadline()
    while running and not run.has_failed():
        try:
            running -= news.get(timeout=deadline and max(0, deadline - time.monotonic()))
        except Empty:
            run.time_out()
        yield from _flush(run)
    if running:
        yield from _flush(run)
        pool.shutdown(cancel_futures=True)
        run.sink.queue.clear()  # siblings that had started finish and are saved, but are not shown
