"""Where Python starts a thread or a task, and where it waits for one. Each becomes a link between moments.

Most waits end in a future's `result`, so a future keeps the moment at which it was resolved. That also covers
`gather`, `shield` and `to_thread`, whose callbacks read one future and resolve another. Each callback of an
event loop is therefore a flow of its own.

A lock or a semaphore gives no link: it keeps two flows apart, but does not say which goes first.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import queue
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Generic, TypeVar

from harness.capture import spawn_paths
from harness.capture.order import moments
from harness.capture.order.moments import Flow, Link, current
from harness.formats.trace import Place
from harness.frameworks.names import ENGINE_PACKAGE, LANGGRAPH_PACKAGE
from harness.patching.frames import callers, is_app, is_app_through, is_judge_code, module_of
from harness.patching.registry import on_undo, patch
from harness.patching.wrapping import copy_of, redirect, wrap_method

_Note = TypeVar("_Note")
_Call = Callable[..., Any]

_RESOLVERS = ("asyncio.futures", "asyncio.tasks", "asyncio.taskgroups", "concurrent.", LANGGRAPH_PACKAGE)
_LOCKS = ("asyncio.locks", "asyncio.queues")


class _Notes(Generic[_Note]):
    """A note on each of the app's objects. It neither changes them, nor hashes them, nor keeps them alive."""

    def __init__(self, new: Callable[[], _Note]) -> None:
        self._new = new
        self._notes: dict[int, tuple[_Note, object]] = {}

    def __getitem__(self, thing: object) -> _Note:
        if (key := id(thing)) not in self._notes:
            forget = weakref.ref(thing, lambda _: self._notes.pop(key, None))
            self._notes.setdefault(key, (self._new(), forget))
        return self._notes[key][0]

    def clear(self) -> None:
        self._notes.clear()


@dataclass
class _Result:
    """Of a future."""

    links: list[Link] = field(default_factory=list)
    races: dict[Flow, int] = field(default_factory=dict)  # who takes it as it comes, and since which moment


@dataclass
class _Channel:
    """A queue or an event. It orders things only between one sender and one receiver."""

    sent: deque[int] = field(default_factory=deque)
    senders: set[Flow] = field(default_factory=set)
    receivers: dict[Flow, int] = field(default_factory=dict)  # each with the moment at which it first asked
    finished: list[Link] = field(default_factory=list)

    def has_one_sender(self) -> bool:
        return len(self.senders) <= 1

    def is_in_order(self) -> bool:
        return self.has_one_sender() and len(self.receivers) == 1


_results = _Notes(_Result)
_channels = _Notes(_Channel)
_started: _Notes[list[Flow]] = _Notes(list)  # by a thread, a pool or a task group


def follow(locate: Callable[[], Place]) -> None:
    """Note the happens-before relation from now on."""
    moments.start(locate)
    for notes in (_results, _channels, _started):
        on_undo(notes.clear)
    _follow_threads()
    _follow_futures()
    _follow_tasks()
    _follow_races()
    _follow_queues()
    _follow_events()


# Threads and pools


def _follow_threads() -> None:
    def start(original: _Call, thread: Any) -> None:
        flow, run = moments.spawn(is_the_apps=spawn_paths.is_the_apps_spawn()), thread.run
        starter = next((frame for frame in callers() if not is_judge_code(frame.f_code.co_filename)), None)
        flow.takes_any_job = not (
            starter and (is_app(starter) or module_of(starter).startswith(ENGINE_PACKAGE))
        )
        _started[thread].append(flow)

        def run_in_flow() -> None:
            moments.enter(flow)
            run()

        thread.run = run_in_flow
        original(thread)

    def join(original: _Call, thread: Any, *args: Any, **kwargs: Any) -> None:
        original(thread, *args, **kwargs)
        if not thread.is_alive():
            _join(_started[thread])

    def submit(original: _Call, pool: Any, function: _Call, /, *args: Any, **kwargs: Any) -> Any:
        flow, jobs = moments.spawn(is_the_apps=spawn_paths.is_the_apps_spawn()), _started[pool]
        channel, before = _channels[pool], jobs[-1:] if flow.is_the_apps and pool._max_workers == 1 else []
        channel.senders.add(current())
        jobs.append(flow)

        def job(*args: Any, **kwargs: Any) -> Any:
            moments.enter(flow)  # it stays, for the future's result and its callbacks
            flow.follow((one.moment, channel.has_one_sender) for one in before)
            return function(*args, **kwargs)

        return original(pool, job, *args, **kwargs)

    def shutdown(original: _Call, pool: Any, wait: bool = True, **kwargs: Any) -> None:
        original(pool, wait, **kwargs)
        if wait:
            _join(_started[pool])

    wrap_method(threading.Thread, "start", start)
    wrap_method(threading.Thread, "join", join)
    wrap_method(concurrent.futures.ThreadPoolExecutor, "submit", submit)
    wrap_method(concurrent.futures.ThreadPoolExecutor, "shutdown", shutdown)


def _join(flows: list[Flow]) -> None:
    current().follow([link for flow in flows for link in flow.whole()])


# Futures and asyncio's tasks


def _links_of(future: Any) -> list[Link]:
    if isinstance(flow := getattr(future, "flow", None), Flow):
        return [] if flow is current() else flow.whole(not future.cancelled())
    return _results[future].links


def _waited_for(future: Any, *, is_sure: bool = True) -> None:
    if future.done() and (links := _links_of(future)):
        flow = current()
        is_sure = is_sure and flow not in _results[future].races
        flow.follow((moment, is_sure and sureness) for moment, sureness in links)


def _with_waits(cls: type) -> dict[str, _Call]:
    """Methods that do what those of a class of futures do, and note it."""

    def reading(original: _Call) -> _Call:
        def read(future: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(future, *args, **kwargs)
            finally:
                _waited_for(future)

        return read

    def resolving(original: _Call) -> _Call:
        def resolve(future: Any, *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1)
            # The judge's own futures make Agno's branches take turns, which is no order of the app's.
            if not (is_judge_code(caller.f_code.co_filename) or module_of(caller) in _LOCKS or future.done()):
                _results[future].links = current().whole(
                    is_app(caller) or module_of(caller).startswith(_RESOLVERS)
                )
            return original(future, *args, **kwargs)

        return resolve

    def awaiting(original: _Call) -> _Call:
        def wait(future: Any) -> Generator[Any, None, Any]:
            try:
                return (yield from original(future))
            finally:
                _waited_for(future)

        return wait

    wraps = {"result": reading, "exception": reading, "set_result": resolving, "set_exception": resolving}
    wraps |= {"__await__": awaiting, "__iter__": awaiting}
    return {name: wrap(getattr(cls, name)) for name, wrap in wraps.items() if hasattr(cls, name)}


def _follow_futures() -> None:
    for cls in (concurrent.futures.Future, vars(asyncio.tasks)["_GatheringFuture"]):
        for name, method in _with_waits(cls).items():
            patch(cls, name, method)
    # asyncio's own classes are written in C, and cannot be changed.
    future = type("Future", (asyncio.Future,), _with_waits(asyncio.Future))
    patch(asyncio.BaseEventLoop, "create_future", lambda loop: future(loop=loop))


def _only_starts_a_task(frame: FrameType) -> bool:
    code = frame.f_code
    is_passing_on = is_judge_code(code.co_filename) or code.co_name.endswith(("create_task", "ensure_future"))
    return is_passing_on and frame.f_back is not None


def _follow_tasks() -> None:
    plain, run_handle = asyncio.tasks.Task, asyncio.Handle._run

    def initialise(task: Any, *args: Any, **kwargs: Any) -> None:
        # Before Python 3.12, `wait_for` puts what it awaits into a task.
        starter = next(frame for frame in callers() if not _only_starts_a_task(frame))
        is_inline = starter.f_code is asyncio.wait_for.__code__
        task.flow = current() if is_inline else moments.spawn(is_the_apps=spawn_paths.is_the_apps_spawn())
        plain.__init__(task, *args, **kwargs)

    def _run(handle: asyncio.Handle) -> None:
        before = moments.enter(Flow(is_callback=True))
        try:
            run_handle(handle)
        finally:
            moments.enter(before or Flow())

    def call_soon(original: _Call, loop: Any, callback: _Call, *args: Any, **kwargs: Any) -> Any:
        flow = moments.spawn(is_the_apps=False)
        flow.is_callback = True

        def call(*args: Any) -> Any:
            moments.enter(flow)
            return callback(*args)

        return original(loop, call, *args, **kwargs)

    def add_to_group(original: _Call, group: Any, *args: Any, **kwargs: Any) -> Any:
        task = original(group, *args, **kwargs)
        _started[group].extend([task.flow] if hasattr(task, "flow") else [])
        return task

    async def leave_group(original: _Call, group: Any, *args: Any) -> Any:
        result = await original(group, *args)
        _join(_started[group])
        return result

    patch(asyncio.tasks, "Task", type("Task", (plain,), {**_with_waits(plain), "__init__": initialise}))
    patch(asyncio.Handle, "_run", _run)
    wrap_method(asyncio.BaseEventLoop, "call_soon_threadsafe", call_soon)
    wrap_method(asyncio.TaskGroup, "create_task", add_to_group)
    wrap_method(asyncio.TaskGroup, "__aexit__", leave_group)


# Taking futures as they come


class _Race:
    """A loop that takes futures in the order in which they finish."""

    def __init__(self, futures: Iterable[Any]) -> None:
        self._futures, self._flow = list(futures), current()
        self._since = len(self._flow.rounds)
        notes = [_results[future].races for future in self._futures]
        # A loop around `wait` comes back with the futures that are still pending.
        starts = [races[self._flow] for races in notes if self._flow in races]
        self._start = min(starts, default=self._flow.moment)
        self._is_race = len(notes) > 1 or bool(starts)
        for races in notes if self._is_race else ():
            races[self._flow] = self._start

    def next_round(self) -> None:
        if self._is_race:
            self._flow.next_round(self._start)

    def end(self) -> None:
        self._flow.end_rounds(self._since)
        for future in self._futures:
            _results[future].races.pop(self._flow, None)
            _waited_for(future)


def _follow_races() -> None:
    def as_completed(original: _Call, fs: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        race = _Race(fs := list(fs))
        for future in original(fs, *args, **kwargs):
            race.next_round()
            yield future
        race.end()

    def as_tasks_complete(original: _Call, fs: Any, **kwargs: Any) -> Any:
        if not isinstance(fs, Iterable) or asyncio.isfuture(fs) or not asyncio._get_running_loop():
            return original(fs, **kwargs)
        tasks = [asyncio.ensure_future(one) for one in dict.fromkeys(fs)]
        return _AsCompleted(_Race(tasks), original(tasks, **kwargs))

    def wait(original: _Call, fs: Any, timeout: Any = None, return_when: str = asyncio.ALL_COMPLETED) -> Any:
        return _after_wait(original(fs, timeout, return_when), return_when)

    async def wait_for_tasks(original: _Call, fs: Any, **kwargs: Any) -> Any:
        return _after_wait(await original(fs, **kwargs), kwargs.get("return_when"))

    through: list[tuple[Any, _Call]] = [
        (concurrent.futures.as_completed, as_completed),
        (concurrent.futures.wait, wait),
        (asyncio.as_completed, as_tasks_complete),
        (asyncio.wait, wait_for_tasks),
    ]
    for function, wrapper in through:  # libraries hold these under names of their own
        redirect(function, functools.partial(wrapper, copy_of(function)), is_async=wrapper is wait_for_tasks)


def _after_wait(result: Any, return_when: str | None) -> Any:
    done, pending = result
    race = _Race([*done, *pending])
    if pending or return_when == asyncio.FIRST_COMPLETED:
        race.next_round()
        for future in done:
            _waited_for(future)
    else:
        race.end()
    if len(done) < 2:
        return result
    return result._replace(done=_Done(done)) if hasattr(result, "_replace") else (_Done(done), pending)


class _Done(set[Any]):
    """The futures that `wait` found done. A set gives them in any order."""

    def __init__(self, futures: Iterable[Any]) -> None:
        super().__init__(futures)
        self._start: int | None = None

    def __iter__(self) -> Iterator[Any]:
        flow = current()
        start, since = flow.moment, len(flow.rounds)
        for future in super().__iter__():
            flow.next_round(start)
            yield future
        flow.end_rounds(since)

    def pop(self) -> Any:
        self._start = current().moment if self._start is None else self._start
        current().next_round(self._start)
        return super().pop()


class _AsCompleted:
    """What `asyncio.as_completed` returns. From Python 3.13 it can be read with `async for` too."""

    def __init__(self, race: _Race, items: Any) -> None:
        self._race, self._items = race, items

    def __iter__(self) -> _AsCompleted:
        return self

    def __next__(self) -> Any:
        try:
            item = next(self._items)
        except StopIteration:
            self._race.end()
            raise
        return self._in_a_round(item)

    async def _in_a_round(self, item: Any) -> Any:
        self._race.next_round()
        return await item

    async def __aiter__(self) -> Any:
        async for item in self._items:
            self._race.next_round()
            yield item
        self._race.end()


# The app's own queues and events


def _if_the_app_calls(cls: type, name: str, through: _Call) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_the_apps(sys._getframe(1)):
            return original(owner, *args, **kwargs)
        return through(_channels[owner], lambda: original(owner, *args, **kwargs))

    patch(cls, name, call)


def _is_the_apps(frame: FrameType) -> bool:
    if module_of(frame) == "asyncio.queues":  # `put` and `get`, which may be the whole of a task
        return frame.f_back is not None and (
            is_app(frame.f_back) or frame.f_back.f_code.co_name in ("_run", "wait_for")
        )
    return is_app_through(frame, ("queue",))


def _send(channel: _Channel, send: _Call) -> None:
    channel.senders.add(flow := current())
    channel.sent.append(flow.moment)
    try:
        send()
    except (queue.Full, asyncio.QueueFull):
        channel.sent.pop()
        raise


def _follow_queues() -> None:
    def get(channel: _Channel, get: _Call) -> Any:
        flow = current()
        flow.next_round(channel.receivers.setdefault(flow, flow.moment), channel.is_in_order)
        item = get()
        if not channel.has_one_sender():  # nothing tells whose item it is
            flow.follow((moment, False) for moment in list(channel.sent))
        if channel.sent:
            flow.follow([(channel.sent.popleft(), channel.is_in_order)])
        return item

    def task_done(channel: _Channel, task_done: _Call) -> None:
        channel.finished.append((current().moment, True))
        task_done()

    for cls, suffix in ((queue.Queue, ""), (asyncio.Queue, "_nowait")):
        _if_the_app_calls(cls, f"put{suffix}", _send)
        _if_the_app_calls(cls, f"get{suffix}", get)
        _if_the_app_calls(cls, "task_done", task_done)
        _after_waiting(cls, "join", lambda channel, _: channel.finished)


def _follow_events() -> None:
    def setters(channel: _Channel, is_set: bool) -> list[Link]:
        # How often it has been set by now is down to timing, so only the first time is sure.
        sent = list(channel.sent) if is_set else []
        return [(moment, not index and channel.has_one_sender) for index, moment in enumerate(sent)]

    for cls in (threading.Event, asyncio.Event):
        _if_the_app_calls(cls, "set", _send)
        _after_waiting(cls, "wait", setters)


def _after_waiting(cls: type, name: str, links: Callable[[_Channel, Any], list[Link]]) -> None:
    def wait(channel: _Channel, wait: _Call) -> Any:
        current().follow(list(links(channel, result := wait())))
        return result

    async def wait_async(channel: _Channel, wait: _Call) -> Any:
        current().follow(list(links(channel, result := await wait())))
        return result

    _if_the_app_calls(cls, name, wait_async if cls.__module__.startswith("asyncio") else wait)
