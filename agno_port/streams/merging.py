"""Several named sources as one stream."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from agno_port.streams.buffering import BackgroundReader, stop_readers
from agno_port.streams.stream import OwnedSource, Stream

T = TypeVar("T")


class Named(NamedTuple, Generic[T]):
    """An item of a merged stream, with the name of its source."""

    name: str
    data: T


def merge(sources: Mapping[str, AsyncIterable[T]]) -> Stream[Named[T]]:
    """Every source's items as they come, each with its source's name. Sources that are ready take turns."""
    return merge_by_priority(sources, {})


def merge_by_priority(
    sources: Mapping[str, AsyncIterable[T]], priorities: Mapping[str, float]
) -> Stream[Named[T]]:
    """Like `merge`, but of the sources that are ready the highest priority goes first. The default is 0."""
    if not isinstance(sources, Mapping):
        raise TypeError(f"Give the sources by name, as a dict, not as a {type(sources).__name__}")
    if unknown := [name for name in priorities if name not in sources]:
        raise ValueError(f"Priorities are given for {unknown}, but the sources are {list(sources)}")
    inputs = {name: OwnedSource(source) for name, source in sources.items()}
    return Stream(_merged(inputs, dict(priorities)), *inputs.values())


async def _merged(
    sources: dict[str, OwnedSource[T]], priorities: dict[str, float]
) -> AsyncGenerator[Named[T], None]:
    changed = asyncio.Event()
    readers = {name: BackgroundReader(source, 1, changed) for name, source in sources.items()}
    try:
        while readers:
            # Lets the source just served offer its next item, or it would lose its turn to a lower one.
            await asyncio.sleep(0)
            changed.clear()
            for name, reader in list(readers.items()):
                if reader.task.done() and not reader.ready:
                    readers.pop(name).task.result()
            if ready := [name for name, reader in readers.items() if reader.ready]:
                name = max(ready, key=lambda name: priorities.get(name, 0))
                reader = readers[name] = readers.pop(name)  # to the back of the line
                reader.allow_one_more()
                yield Named(name, reader.ready.popleft())
            elif readers:
                await changed.wait()
    finally:
        await stop_readers(list(readers.values()))
