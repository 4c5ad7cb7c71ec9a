"""The order in which the app's concurrent work ends, which `as_completed` and `wait` let it see.

A replay answers calls at once, so its futures end in any order. A live run therefore notes, for each such
call by app code, the positions of the futures that it was handed, and a replay waits for those in turn.

Where the original did not call `as_completed`, a port that does gets the last future first, so that it cannot
keep the original's order by luck. A recording too old to hold orders leaves them to the real functions.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

from harness.capture.nondeterminism.sequences import SequenceTracker
from harness.formats.readings import Completion
from harness.patching.app_only import AppOnlyPatches
from harness.patching.wrapping import wrap_method

_FIRST, _ALL = concurrent.futures.FIRST_COMPLETED, concurrent.futures.ALL_COMPLETED
_RANK = "_agno_port_rank"


class Completions:
    """Stands behind `as_completed` and `wait`, of `concurrent.futures` and of `asyncio`."""

    def __init__(self, tracker: SequenceTracker, *, has_orders: bool) -> None:
        self._tracker, self._has_orders = tracker, has_orders

    def install(self, patches: AppOnlyPatches) -> None:
        patches.patch_function(concurrent.futures, "as_completed", self._as_completed)
        patches.patch_function(concurrent.futures, "wait", self._wait)
        patches.patch_function(asyncio, "as_completed", self._tasks_as_completed)
        patches.patch_function(asyncio, "wait", self._wait_for_tasks)
        if self._tracker.is_live or any(one.completions for one in self._tracker.readings.sequences.values()):
            ranks = itertools.count()

            def ranked(initialise: Callable[..., None], future: Any) -> None:
                initialise(future)
                setattr(future, _RANK, next(ranks))

            wrap_method(concurrent.futures.Future, "__init__", ranked)

    def _next(self, futures: list[Any], *, else_reversed: bool = False) -> Completion:
        """A live run fills it in."""
        tracker, fresh = self._tracker, Completion(len(futures))
        cursor = tracker.current()
        with tracker.lock:
            index = cursor.next_of("completions")
            if tracker.is_live:
                noted = tracker.entry(cursor).completions  # a renewal has the old ones
                if index >= len(noted) or noted[index].count != len(futures):
                    noted[index : index + 1] = [fresh]
                return noted[index]
        if else_reversed and self._has_orders:
            fresh.order = list(reversed(range(len(futures))))
        sequence = tracker.readings.sequences.get(cursor.key)
        recorded = sequence.completions[index : index + 1] if sequence else []
        return next((one for one in recorded if one.count == len(futures)), fresh)

    def _as_completed(self, fs: Iterable[Any], timeout: float | None = None) -> Iterator[Any]:
        futures = _in_starting_order(fs)
        completion = self._next(futures, else_reversed=True)
        if self._tracker.is_live and not completion.order:
            positions = {future: position for position, future in enumerate(futures)}
            for future in concurrent.futures.as_completed(futures, timeout):
                completion.order.append(positions[future])
                yield future
            return
        for future in completion.of(futures):
            yield from concurrent.futures.as_completed([future], timeout)
        yield from concurrent.futures.as_completed(completion.rest_of(futures), timeout)

    def _wait(self, fs: Iterable[Any], timeout: float | None = None, return_when: str = _ALL) -> Any:
        if return_when != _FIRST:
            return concurrent.futures.wait(fs, timeout, return_when)
        futures = _in_starting_order(fs)
        completion = self._next(futures)
        if completion.order:
            found = concurrent.futures.wait(completion.of(futures), timeout)
            return found._replace(not_done=set(futures) - found.done)
        found = concurrent.futures.wait(futures, timeout, return_when)
        completion.order += [position for position, one in enumerate(futures) if one in found.done]
        return found

    def _tasks_as_completed(self, fs: Iterable[Any], *, timeout: float | None = None) -> Any:
        if asyncio.isfuture(fs) or asyncio.iscoroutine(fs):
            return asyncio.as_completed(fs, timeout=timeout)  # which says what is wrong
        given = _in_starting_order(fs)
        completion = self._next(given, else_reversed=True)
        tasks = [asyncio.ensure_future(one) for one in given]
        if completion.order:
            return _InRecordedOrder(completion.of(tasks), completion.rest_of(tasks), timeout)
        positions = {task: position for position, task in enumerate(tasks)}
        ended: list[int] = completion.order
        for task in tasks:
            task.add_done_callback(lambda task: ended.append(positions[task]))
        return asyncio.as_completed(tasks, timeout=timeout)

    async def _wait_for_tasks(
        self, fs: Iterable[Any], *, timeout: float | None = None, return_when: str = _ALL
    ) -> Any:
        if return_when != _FIRST or asyncio.isfuture(fs) or asyncio.iscoroutine(fs):
            return await asyncio.wait(fs, timeout=timeout, return_when=return_when)
        tasks = _in_starting_order(fs)
        completion = self._next(tasks)
        if completion.order:
            done, _ = await asyncio.wait(completion.of(tasks), timeout=timeout)
            return done, set(tasks) - done
        done, pending = await asyncio.wait(tasks, timeout=timeout, return_when=return_when)
        completion.order += [position for position, one in enumerate(tasks) if one in done]
        return done, pending


class _InRecordedOrder:
    """What `asyncio.as_completed` gives: an iterator, and from Python 3.13 an async one too."""

    def __init__(self, ended: list[Any], rest: list[Any], timeout: float | None) -> None:
        self._count, self._ended = len(ended), iter(ended)
        self._rest: Any = asyncio.as_completed(rest, timeout=timeout)

    def __iter__(self) -> _InRecordedOrder:
        return self

    def __next__(self) -> Awaitable[Any]:
        self._count -= 1
        return self._next_result() if self._count >= 0 else next(self._rest)

    async def _next_result(self) -> Any:
        await asyncio.wait([task := next(self._ended)])
        return task.result()

    async def __aiter__(self) -> AsyncIterator[Any]:
        for task in self._ended:
            await asyncio.wait([task])
            yield task
        async for task in self._rest:
            yield task


def _in_starting_order(futures: Iterable[Any]) -> list[Any]:
    """Each once. A set's own order, and so that of a list made from it, is down to addresses."""
    return sorted(dict.fromkeys(futures), key=_rank)


def _rank(future: Any) -> tuple[int, str]:
    if isinstance(future, asyncio.Task):
        number = re.fullmatch(r"Task-(\d+)", future.get_name())  # asyncio numbers them as they are made
        return (int(number[1]), "") if number else (0, future.get_name())
    return getattr(future, _RANK, 0), ""
