"""Being told when a method starts and ends, whether it is plain or a generator, sync or async.

A wrapped method first calls `begin`, which gives a `MethodScope` for this call, or None to leave it alone.
A generator counts as running only while it makes its next item, so the scope is entered and left again for
each item: between two of them, the code that runs is the reader's.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, aclosing, closing, contextmanager, nullcontext
from typing import Any, NamedTuple

from harness.patching.registry import patch

_END = object()


class MethodScope:
    """One call of a wrapped method. Its methods are listed in the order in which they are called."""

    waits_for: Future[None] | None = None  # the method does not start before this is done

    def start(self) -> None:
        pass

    def inside(self) -> AbstractContextManager[None]:
        """Wraps each stretch of time in which the method runs."""
        return nullcontext()

    def on_result(self, item: Any) -> None:
        """Told of its result, or of each item that it yields."""

    def abandoned(self) -> None:
        """The reader of a generator stops, before that is closed."""

    def close(self, items: Any) -> None:
        """A generator's last item has been read. It is closed anyway, so this is for doing that sooner."""

    async def aclose(self, items: Any) -> None:
        """Likewise for an async one, which is otherwise closed only after `end`."""

    def end(self, error: BaseException | None) -> None:
        pass

    def after(self) -> None:
        """A sync method has run to its end without an error."""

    async def after_async(self) -> None:
        """An async one has."""


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


Method = Callable[..., Any]
# It gets the method's `self`.
BeginScope = Callable[[Any, Arguments], MethodScope | None]


def scoped(cls: Any, name: str, begin: BeginScope) -> None:
    """Run a method, of whichever of the four kinds, in the scope that `begin` gives."""
    patch(cls, name, in_scope(begin, getattr(cls, name)))


def in_scope(begin: BeginScope, original: Method) -> Method:
    """A wrapper of the same kind as `original`."""
    if inspect.isasyncgenfunction(original):
        return as_async_generator(begin, original)
    if inspect.iscoroutinefunction(original):
        return as_coroutine(begin, original)
    return (as_generator if inspect.isgeneratorfunction(original) else as_function)(begin, original)


def as_function(begin: BeginScope, original: Method) -> Method:
    @functools.wraps(original)
    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, Arguments(args, kwargs))) is None:
            return original(owner, *args, **kwargs)
        if scope.waits_for:
            scope.waits_for.result()
        with _running(scope), scope.inside():
            scope.on_result(result := original(owner, *args, **kwargs))
        scope.after()
        return result

    return call


def as_coroutine(begin: BeginScope, original: Method) -> Method:
    @functools.wraps(original)
    async def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := begin(owner, Arguments(args, kwargs))) is None:
            return await original(owner, *args, **kwargs)
        if scope.waits_for:
            await asyncio.wrap_future(scope.waits_for)
        with _running(scope), scope.inside():
            scope.on_result(result := await original(owner, *args, **kwargs))
        await scope.after_async()
        return result

    return call


def as_generator(begin: BeginScope, original: Method) -> Method:
    @functools.wraps(original)
    def stream(owner: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        if (scope := begin(owner, Arguments(args, kwargs))) is None:
            yield from original(owner, *args, **kwargs)
            return
        if scope.waits_for:
            scope.waits_for.result()
        with _running(scope), closing(original(owner, *args, **kwargs)) as items:
            try:
                while True:
                    with scope.inside():
                        item = next(items, _END)
                    if item is _END:
                        break
                    with _handing_over(scope, item):
                        yield item
            finally:
                scope.close(items)
        scope.after()

    return stream


def as_async_generator(begin: BeginScope, original: Method) -> Method:
    @functools.wraps(original)
    async def stream(owner: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with aclosing(original(owner, *args, **kwargs)) as items:
            if (scope := begin(owner, Arguments(args, kwargs))) is None:
                async for item in items:
                    yield item
                return
            if scope.waits_for:
                await asyncio.wrap_future(scope.waits_for)
            with _running(scope):
                try:
                    while True:
                        with scope.inside():
                            item = await anext(items, _END)
                        if item is _END:
                            break
                        with _handing_over(scope, item):
                            yield item
                finally:
                    await scope.aclose(items)
        await scope.after_async()

    return stream


@contextmanager
def _running(scope: MethodScope) -> Iterator[None]:
    scope.start()
    try:
        yield
    except BaseException as error:
        scope.end(error)
        raise
    scope.end(None)


@contextmanager
def _handing_over(scope: MethodScope, item: Any) -> Iterator[None]:
    scope.on_result(item)
    try:
        yield
    except (GeneratorExit, asyncio.CancelledError):  # asyncio closes an abandoned stream with either
        scope.abandoned()
        raise
