"""What every operator returns, and the one place that sees to it that sources are closed."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Sequence
from contextlib import AsyncExitStack, aclosing
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")


class OwnedSource(Generic[T]):
    """An operator's input. It is closed once, however many ask."""

    def __init__(self, iterable: AsyncIterable[T]) -> None:
        if not isinstance(iterable, AsyncIterable):
            raise TypeError(
                f"Expected an async iterable, like model.astream(...), not {type(iterable).__name__}"
            )
        self._iterator = aiter(iterable)
        # An iterable may hold a connection that its iterator knows nothing of.
        self._open: list[Any] = [iterable] if self._iterator is iterable else [iterable, self._iterator]

    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[T]:
        return anext(self._iterator)

    async def aclose(self) -> None:
        parts, self._open = self._open, []
        await _close_all([part for part in parts if hasattr(part, "aclose")])


class Stream(Generic[T]):
    """An async iterator that closes its sources when it ends, fails, is cancelled or is closed.

    A plain async generator would not do: closing one that has not started runs none of its code.
    """

    def __init__(self, body: AsyncGenerator[T, None], *sources: OwnedSource[Any]) -> None:
        self._sources = sources
        self._items = _closing_after(body, sources)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        return await anext(self._items)

    async def aclose(self) -> None:
        await self._items.aclose()
        await _close_all(self._sources)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()


async def _closing_after(
    body: AsyncGenerator[T, None], sources: Sequence[OwnedSource[Any]]
) -> AsyncGenerator[T, None]:
    # A generator, so that the event loop also finishes a stream that was simply dropped.
    try:
        async with aclosing(body):
            async for item in body:
                yield item
    finally:
        await _close_all(sources)


async def _close_all(parts: Sequence[Any]) -> None:
    """One that fails to close does not leave the others open."""
    async with AsyncExitStack() as stack:
        for part in parts:
            stack.push_async_callback(part.aclose)


def require_positive(name: str, value: int) -> None:
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
