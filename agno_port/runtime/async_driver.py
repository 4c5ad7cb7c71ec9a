"""The driver of async runs: async nodes on the loop, sync nodes on its thread pool."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, nullcontext
from contextvars import copy_context
from typing import Any

from agno_port.runtime import caching, lifecycle
from agno_port.runtime.execution import perform
from agno_port.runtime.run import Run
from agno_port.runtime.streaming.events import Event
from agno_port.runtime.task import Task

# Nodes that never suspend would keep the loop to themselves. A turn of the loop costs as much as
# several steps, so it is offered only this often.
_STEPS_BETWEEN_TURNS = 32


async def drive(run: Run) -> AsyncGenerator[Event, None]:
    """Run to the end. Events are handed over between steps, and while tasks run side by side.

    It is one generator, because a run that waits holds the frame of each.
    """
    events = run.sink.queue
    run.use_loop(asyncio.get_running_loop())
    try:
        await lifecycle.begin(run)
        try:
            while (tasks := run.next_step()) is not None:
                if run.cache:
                    tasks = await caching.take_hits(run, tasks)
                while events:
                    yield events.popleft()
                if len(tasks) == 1 and not run.is_eager:  # fast path "inline task"
                    await _Within(perform(run, tasks[0]))
                elif tasks:
                    async with aclosing(_run_side_by_side(run, list(tasks))) as progress:
                        async for event in progress:
                            yield event
                while events and run.reports_before_commit(tasks):
                    yield events.popleft()
                run.commit()
                if run.thread:
                    await run.save()
                if run.owner is not None:
                    await run.owner.after_step(run.machine.tasks)
                if run.machine.step % _STEPS_BETWEEN_TURNS == 0:
                    await asyncio.sleep(0)
        except BaseException as error:
            await lifecycle.stop(run, error)
        else:
            await lifecycle.stop(run, None)
        while events:
            yield events.popleft()
        run.check_ending()
    except BaseException as error:
        await lifecycle.end(run, error)
        raise
    await lifecycle.end(run, None)


class _Within:
    """Awaits a coroutine with its own context variables, as a Task would, at a fraction of the cost."""

    __slots__ = ("_context", "_coroutine")

    def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._context, self._coroutine = copy_context(), coroutine

    def __await__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self._context.run(self._coroutine.send, None)  # asyncio sends nothing else

    def throw(self, *error: Any) -> Any:
        return self._context.run(self._coroutine.throw, *error)

    def close(self) -> None:
        self._context.run(self._coroutine.close)


async def _run_side_by_side(run: Run, tasks: list[Task]) -> AsyncGenerator[Event, None]:
    limit = run.config.get("max_concurrency")
    slots = asyncio.Semaphore(limit) if limit else nullcontext()
    news: asyncio.Queue[bool] = asyncio.Queue()  # True when a task is done, False for an event
    can_save = True  # once it cannot, a task that started would only have to run again

    async def work(task: Task) -> None:
        nonlocal can_save
        try:
            async with slots:
                if can_save:
                    await perform(run, task)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # from the saver, or one that is no Exception
            can_save = False
            run.fail(error)
        finally:
            news.put_nowait(True)

    if run.is_eager and run.sink.modes:  # events also come from the threads of sync nodes
        run.sink.wake = lambda: run.loop.call_soon_threadsafe(news.put_nowait, False)

    def time_out() -> None:
        for worker in workers:
            if worker.cancel() and not run.has_failed():
                run.time_out()

    timer = run.loop.call_later(seconds, time_out) if (seconds := run.options.step_timeout) else None
    workers = [asyncio.create_task(work(task), name=task.node.name) for task in tasks]
    reason: tuple[Any, ...] = ()
    try:
        running = len(tasks)
        while running and not run.has_failed():
            running -= await news.get()
            while run.sink.queue:
                yield run.sink.queue.popleft()
    except asyncio.CancelledError as error:
        reason = error.args[:1]  # by which a server tells a node whether it is interrupted or rolled back
        raise
    finally:
        run.sink.wake = None
        if timer is not None:
            timer.cancel()
        if cancelled := [worker for worker in workers if worker.cancel(*reason)]:
            await asyncio.wait(cancelled)
            await _save_cancelled(run)


async def _save_cancelled(run: Run) -> None:
    for task in run.machine.tasks:
        if not task.has_returned and task.error is None:
            task.error = asyncio.CancelledError()
            if run.thread and not run.thread.defers_saving:
                await run.thread.put_writes(run.task_id(task), task.name(), task.record())
            if run.reporter:
                run.reporter.ended(task)
    run.sink.queue.clear()  # only a calling graph's reader is still there
