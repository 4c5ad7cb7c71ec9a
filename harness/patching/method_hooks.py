"""Being told when a method starts and ends, whether it is plain or a generator, sync or async."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, aclosing, closing, contextmanager
from typing import Any, Protocol

from harness.patching.registry import patch

_END = object()


class Scope(Protocol):
    turn: Future[None] | None  # to wait for before it starts

    def start(self) -> None: ...

    def inside(self) -> AbstractContextManager[None]:
        """Wraps each stretch of time in which the method runs."""

    def gave(self, item: Any) -> None:
        """Told of its result, or of each item that it yields."""

    def end(self, error: BaseException | None) -> None: ...


@contextmanager
def _running(scope: Scope) -> Iterator[None]:
    scope.start()
    try:
        yield
    except BaseException as error:
        scope.end(error)
        raise
    scope.end(None)


def scoped(cls: Any, name: str, begin: Callable[[Any, dict[str, Any]], Scope | None]) -> None:
    """Run a method, of whichever of the four kinds, in the scope that `begin` gives."""
    patch(cls, name, in_scope(begin, getattr(cls, name)))


def in_scope(begin: Callable[[Any, dict[str, Any]], Scope | None], original: Any) -> Callable[..., Any]:
    """A method of the same kind as `original`, which runs it in the scope that `begin` gives."""

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, kwargs)) is None:
            return original(owner, *args, **kwargs)
        if scope.turn:
            scope.turn.result()
        with _running(scope), scope.inside():
            scope.gave(result := original(owner, *args, **kwargs))
        return result

    async def acall(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, kwargs)) is None:
            return await original(owner, *args, **kwargs)
        if scope.turn:
            await asyncio.wrap_future(scope.turn)
        with _running(scope), scope.inside():
            scope.gave(result := await original(owner, *args, **kwargs))
        return result

    def stream(owner: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if (scope := begin(owner, kwargs)) is None:
            yield from original(owner, *args, **kwargs)
            return
        if scope.turn:
            scope.turn.result()
        with _running(scope), closing(original(owner, *args, **kwargs)) as items:
            while True:
                with scope.inside():  # not across the yield: the reader's code is outside it
                    item = next(items, _END)
                if item is _END:
                    return
                scope.gave(item)
                yield item

    async def astream(owner: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(original(owner, *args, **kwargs)) as items:
            if (scope := begin(owner, kwargs)) is None:
                async for item in items:
                    yield item
                return
            if scope.turn:
                await asyncio.wrap_future(scope.turn)
            with _running(scope):
                while True:
                    with scope.inside():
                        item = await anext(items, _END)
                    if item is _END:
                        return
                    scope.gave(item)
                    yield item

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.isasyncgenfunction, astream),
        (inspect.iscoroutinefunction, acall),
        (inspect.isgeneratorfunction, stream),
        (callable, call),
    ]
    return functools.wraps(original)(next(wrapper for fits, wrapper in kinds if fits(original)))
