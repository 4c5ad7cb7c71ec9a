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


class MethodScope(Protocol):
    """What is told of one call of a method."""

    waits_for: Future[None] | None  # the method does not start before this is done

    def start(self) -> None: ...

    def inside(self) -> AbstractContextManager[None]:
        """Wraps each stretch of time in which the method runs."""

    def on_result(self, item: Any) -> None:
        """Told of its result, or of each item that it yields."""

    def end(self, error: BaseException | None) -> None: ...


# Given the method's object and keyword arguments. None lets the method run as it is.
BeginScope = Callable[[Any, dict[str, Any]], MethodScope | None]


@contextmanager
def _running(scope: MethodScope) -> Iterator[None]:
    scope.start()
    try:
        yield
    except BaseException as error:
        scope.end(error)
        raise
    scope.end(None)


def scoped(cls: Any, name: str, begin: BeginScope) -> None:
    """Run a method, of whichever of the four kinds, in the scope that `begin` gives."""
    patch(cls, name, in_scope(begin, getattr(cls, name)))


def in_scope(begin: BeginScope, original: Any) -> Callable[..., Any]:
    """A method of the same kind as `original`, which runs it in the scope that `begin` gives."""

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, kwargs)) is None:
            return original(owner, *args, **kwargs)
        if scope.waits_for:
            scope.waits_for.result()
        with _running(scope), scope.inside():
            scope.on_result(result := original(owner, *args, **kwargs))
        return result

    async def acall(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, kwargs)) is None:
            return await original(owner, *args, **kwargs)
        if scope.waits_for:
            await asyncio.wrap_future(scope.waits_for)
        with _running(scope), scope.inside():
            scope.on_result(result := await original(owner, *args, **kwargs))
        return result

    def stream(owner: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if (scope := begin(owner, kwargs)) is None:
            yield from original(owner, *args, **kwargs)
            return
        if scope.waits_for:
            scope.waits_for.result()
        with _running(scope), closing(original(owner, *args, **kwargs)) as items:
            while True:
                with scope.inside():  # not across the yield: the reader's code is outside it
                    item = next(items, _END)
                if item is _END:
                    return
                scope.on_result(item)
                yield item

    async def astream(owner: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(original(owner, *args, **kwargs)) as items:
            if (scope := begin(owner, kwargs)) is None:
                async for item in items:
                    yield item
                return
            if scope.waits_for:
                await asyncio.wrap_future(scope.waits_for)
            with _running(scope):
                while True:
                    with scope.inside():
                        item = await anext(items, _END)
                    if item is _END:
                        return
                    scope.on_result(item)
                    yield item

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.isasyncgenfunction, astream),
        (inspect.iscoroutinefunction, acall),
        (inspect.isgeneratorfunction, stream),
        (callable, call),
    ]
    return functools.wraps(original)(next(wrapper for fits, wrapper in kinds if fits(original)))
