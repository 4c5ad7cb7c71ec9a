"""Spawn paths: telling apart the calls that one task makes side by side.

Such calls reach a seam in any order, but their threads, pool jobs and asyncio tasks are started in a fixed
one. Each is numbered as it starts, and a call's spawn path is the list of numbers that leads to it: `[1, 0]`
is the first thing started by the second thing that the task started. A tool call adds its id in place of a
number, and a `@task` call adds "task N", by a count of its own.

Only what the app starts is counted, itself or through LangChain's `batch`: each engine starts others of its
own. The stack tells which it is. The path travels in a context variable for asyncio tasks, and in a
thread-local one for threads.
"""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from threading import Thread
from typing import Any

from langchain_core.tools import BaseTool

from harness.formats.trace import TASK_CALL, Place
from harness.patching import threads
from harness.patching.frames import callers, is_app, module_of
from harness.patching.registry import on_undo, patch, patched
from harness.patching.wrapping import when_imported, wrap_method
from harness.per_run import PerRun

# The modules that may lie between the app's code and the start of a thread or task.
_PASSED_THROUGH = (
    __package__,
    threads.__package__,
    "asyncio",
    "concurrent.futures",
    "threading",
    "langchain_core.runnables.config",
    "langchain_core.runnables.utils",
)
# A pool's own workers, what a loop or a thread starts with, and a task that only Python 3.11 makes.
_NOT_A_SPAWN = ("_adjust_thread_count", "_run_once", "_bootstrap_inner", "run", "wait_for")
_LANGCHAIN_SPAWNS = re.compile(r"batch|\.agenerate|RunnableParallel")

_PLAIN_CREATE_TASK = asyncio.BaseEventLoop.create_task

_Path = tuple[tuple[str | None, int | str], ...]  # each step with the task that took it

_thread_path = threads.PerThread()
_starting_call = threads.PerThread()
_task_path: ContextVar[_Path] = ContextVar("spawn_path", default=())
_enclosing: ContextVar[str] = ContextVar("enclosing_call", default="")
_counters = PerRun(dict[Hashable, Iterator[int]])
_locate: list[Callable[[], Place]] = []  # empty until `count`


def count(locate: Callable[[], Place]) -> None:
    """Number threads and tasks from now on. `locate` says which graph task is running."""
    if not _locate:
        _install()
    _locate[:] = [locate]


def of(place: Place) -> list[int | str]:
    """The spawn path of the running code, within the task of `place`."""
    return [step for task, step in (*_thread_path.get(), *_task_path.get()) if task == place.task]


@contextmanager
def task_call(place: Place) -> Iterator[None]:
    """Around the start of a `@task` call, which copies the context. A probe and a profiler may both ask."""
    caller = (TASK_CALL, place.task, _enclosing.get(), *of(place))
    was_starting = _starting_call.get()
    counter = _counters.get().setdefault(caller, itertools.count())
    _starting_call.set((True,))
    try:
        with _extended_by(() if was_starting else ((place.task, f"{TASK_CALL}{next(counter)}"),)):
            yield
    finally:
        _starting_call.set(was_starting)


@contextmanager
def inside(call: str) -> Iterator[None]:
    """Count what a call's body starts apart from the rest, since a replay may not run that body."""
    token = _enclosing.set(call)
    try:
        yield
    finally:
        _enclosing.reset(token)


@contextmanager
def paused() -> Iterator[None]:
    """Meanwhile, threads and asyncio tasks start at full speed, with no number and nothing carried over."""
    with threads.paused(), patched(asyncio.BaseEventLoop, "create_task", _PLAIN_CREATE_TASK):
        yield


@contextmanager
def noticing(on_spawn: Callable[[], object]) -> Iterator[None]:
    """Meanwhile, `on_spawn` is told of each thread, job or task that the app itself starts."""

    def noticed(owner: type, name: str) -> AbstractContextManager[None]:
        original = vars(owner)[name]

        def start(*args: Any, **options: Any) -> Any:
            if is_the_apps_spawn():
                on_spawn()
            return original(*args, **options)

        return patched(owner, name, start)

    with (
        noticed(Thread, "start"),
        noticed(ThreadPoolExecutor, "submit"),
        noticed(asyncio.BaseEventLoop, "create_task"),
    ):
        yield


def bookmark() -> Callable[[], None]:
    """A function after which threads and tasks are numbered again as they are from now on."""
    counts = {parent: next(counter) for parent, counter in _counters.get().items()}

    def rewind() -> None:
        _counters.get().clear()
        _counters.get().update({parent: itertools.count(count) for parent, count in counts.items()})

    rewind()
    return rewind


def is_the_apps_spawn() -> bool:
    """Whether it is the app that is starting a thread or a task."""
    for frame in callers():
        module, code = module_of(frame), frame.f_code
        if is_app(frame) or (
            module.startswith("langchain_core") and _LANGCHAIN_SPAWNS.search(code.co_qualname)
        ):
            return True
        if not module.startswith(_PASSED_THROUGH) or code.co_name in _NOT_A_SPAWN:
            break
    return False


def _next_step() -> _Path:
    if not is_the_apps_spawn():
        return ()
    place = _locate[0]()
    counter = _counters.get().setdefault((place.task, _enclosing.get(), *of(place)), itertools.count())
    return ((place.task, next(counter)),)


@contextmanager
def _extended_by(step: _Path) -> Iterator[None]:
    token = _task_path.set(_task_path.get() + step)
    try:
        yield
    finally:
        _task_path.reset(token)


def _install() -> None:
    threads.carry(_thread_path, lambda: _thread_path.get() + _next_step())
    threads.carry(_task_path)
    threads.carry(_enclosing)
    run, arun = BaseTool.run, BaseTool.arun

    def create_numbered_task(create_task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        step, context = _next_step(), kwargs.get("context")
        if step and context is not None:
            with suppress(RuntimeError):  # it is the context that is running
                context.run(_task_path.set, _task_path.get() + step)
        with _extended_by(step):  # a task that is given no context copies this one
            return create_task(*args, **kwargs)

    # The engines start a message's tool calls each in its own way, but both pass on the call's id.
    def by_id(options: dict[str, Any]) -> _Path:
        return ((_locate[0]().task, str(id)),) if (id := options.get("tool_call_id")) else ()

    def run_by_id(*args: Any, **kwargs: Any) -> Any:
        with _extended_by(by_id(kwargs)):
            return run(*args, **kwargs)

    async def arun_by_id(*args: Any, **kwargs: Any) -> Any:
        with _extended_by(by_id(kwargs)):
            return await arun(*args, **kwargs)

    wrap_method(asyncio.BaseEventLoop, "create_task", create_numbered_task)
    when_imported("uvloop", lambda uvloop: wrap_method(uvloop.Loop, "create_task", create_numbered_task))
    patch(BaseTool, "run", run_by_id)
    patch(BaseTool, "arun", arun_by_id)
    on_undo(_locate.clear)
    on_undo(_counters.get().clear)
