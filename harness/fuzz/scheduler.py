"""Makes parallel tasks run in one repeatable order, the same on every engine.

Each order chosen here is one that real threads or a real event loop could produce.
"""

from __future__ import annotations

import asyncio
import selectors
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from langgraph.errors import GraphBubbleUp
from langgraph.pregel import _runner


class Deadlock(BaseException):
    """An async call waits for something that cannot happen. No engine may take it for a node's error."""


@contextmanager
def repeatable_order() -> Iterator[None]:
    """Within this, a thread pool finishes each job as it is submitted."""
    with (
        patch.object(ThreadPoolExecutor, "submit", _run_at_once),
        patch.object(_runner, "set", _OrderedSet, create=True),
        patch("concurrent.futures.wait", _wait_in_order),
    ):
        yield


def run_sync(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """With sync calls it never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise Deadlock


def _run_at_once(_: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
    future: Future[Any] = Future()
    try:
        future.set_result(function(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


def _wait_in_order(futures: Iterable[Future[Any]], *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    """LangGraph starts the handlers of tasks that failed together in the order of this set."""
    done, pending = wait(futures, *args, **kwargs)
    return _OrderedSet(future for future in futures if future in done), pending


class _OrderedSet(dict[Any, None]):
    """LangGraph picks among finished tasks by popping a set, that is, by memory address."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        super().__init__(dict.fromkeys(items))

    def add(self, item: Any) -> None:
        self[item] = None

    def union(self, items: Iterable[Any]) -> _OrderedSet:
        return _OrderedSet([*self, *items])

    def pop(self) -> Any:  # type: ignore[override]
        """The oldest error, or else the oldest task."""
        future = next(filter(_has_failed, self), next(iter(self)))
        del self[future]
        return future


def _has_failed(future: Any) -> bool:
    return future.done() and not isinstance(future.exception(), GraphBubbleUp | None)


class DeterministicLoop(selectors.SelectSelector):
    """Holds async nodes at their start, and lets one through whenever the loop has nothing else to do."""

    def __init__(self, *, reverse: bool) -> None:
        super().__init__()
        self._pick = max if reverse else min
        self._waiting: list[tuple[str, asyncio.Future[None]]] = []

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        loop = asyncio.SelectorEventLoop(self)
        try:
            return loop.run_until_complete(coroutine)
        finally:
            loop.close()

    async def wait(self, rank: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((rank, turn))
        await turn

    async def drain(self) -> None:
        """Let the tasks that a call left behind finish, so that what they do counts as that call's."""
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.gather(*others, return_exceptions=True)

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout is None:
            self._waiting = [entry for entry in self._waiting if not entry[1].done()]
            if not self._waiting:
                raise Deadlock
            self._pick(self._waiting, key=lambda entry: entry[0])[1].set_result(None)
        return []
