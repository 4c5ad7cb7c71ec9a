"""Sync calls into async code, from any thread, even one whose own event loop is running.

Each calling thread gets an event loop on a thread of its own, which lasts as long as the caller does. So a
client that has bound itself to the loop works in the next call too, a node that blocks holds up no other
thread's run, and a call from within such a run has a further loop.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")

_local = threading.local()
_streams: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
_END: Any = object()
_SECONDS_TO_STOP = 5  # a node that blocks its loop cannot be cancelled
# The task that serves a sync call, that call's caller, and the loops that cannot turn until it returns.
_serving: ContextVar[tuple[object, object, tuple[object, ...]]] = ContextVar(
    "agno_port_sync_call", default=(None, None, ())
)


class _LoopThread:
    def __init__(self) -> None:
        self.loop, self.process = asyncio.new_event_loop(), os.getpid()
        threading.Thread(target=_turn, args=[self.loop], name="agno-port-loop", daemon=True).start()
        weakref.finalize(self, self.loop.call_soon_threadsafe, self.loop.stop).atexit = False

    def wait_for(self, work: Awaitable[Result]) -> Result:
        done: Future[Result] = Future()
        blocked = (*_serving.get()[2], asyncio._get_running_loop())

        async def serve() -> None:
            _serving.set((asyncio.current_task(), self.loop, blocked))
            try:
                done.set_result(await work)
            except BaseException as error:
                done.set_exception(error)

        served: list[asyncio.Task[None]] = []
        try:  # the run may be under way, and Ctrl-C may come, before the next line returns
            self.loop.call_soon_threadsafe(lambda: served.append(self.loop.create_task(serve())))
            if blocked[-1] is self.loop:  # the garbage collector has closed a stream on the loop's own thread
                return _END  # type: ignore[no-any-return]
            wait([done])
        except BaseException:  # such as Ctrl-C. The run is to end as a cancelled one does.
            self.loop.call_soon_threadsafe(lambda: [task.cancel() for task in served])
            wait([done], timeout=_SECONDS_TO_STOP)
            raise
        return done.result()


def _turn(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left, and closes the loop
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # the task that raised it passes it on
                return loop.run_forever()


def _own_thread() -> _LoopThread:
    found: _LoopThread | None = getattr(_local, "thread", None)
    if found is None or found.process != os.getpid():  # a fork has none of its parent's threads
        found = _local.thread = _LoopThread()
    return found


def wait_for(work: Awaitable[Result]) -> Result:
    return _own_thread().wait_for(work)


def iterate(events: AsyncGenerator[Result, None]) -> Generator[Result, None, None]:
    _streams.add(stream := _iterated(events))
    return stream


@atexit.register
def _close_streams() -> None:
    """Now, while the threads of their loops still run."""
    for stream in list(_streams):
        with suppress(ValueError):  # a daemon thread is reading it
            stream.close()


def _iterated(events: AsyncGenerator[Result, None]) -> Generator[Result, None, None]:
    """It stays on the loop where it began, though a server may read each event on another thread."""
    thread = _own_thread()
    try:
        while (event := thread.wait_for(anext(events, _END))) is not _END:
            yield event
    finally:
        if thread.process == os.getpid() and not sys.is_finalizing():  # or the loop's thread is gone
            thread.wait_for(events.aclose())


def caller() -> object:
    """What stands for the calling thread, in the task that serves its call. None in any other task."""
    task, thread, _ = _serving.get()
    return thread if task is asyncio.current_task() else None


def holds_up(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether `loop` is stuck in a sync call that waits for the calling code."""
    return loop in _serving.get()[2]
