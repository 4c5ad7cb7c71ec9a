"""Picking one kind of event out of `AgnoWorkflow.astream`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import Any

from agno_port.streams.stream import OwnedSource, Stream

_CHUNK = "__chunk__"


def node_chunks(run: AsyncIterable[Mapping[str, Any]], *nodes: str) -> Stream[Any]:
    """What the named nodes stream, or all nodes if none is named. The run still goes on to its end."""
    if not all(isinstance(node, str) for node in nodes):
        raise TypeError('Name the nodes one by one: node_chunks(run, "writer", "editor")')
    events = OwnedSource(run)

    async def chunks() -> AsyncGenerator[Any, None]:
        async for event in events:
            key, chunk = _parts(event)
            if key == _CHUNK and (not nodes or chunk.node in nodes):
                yield chunk.data

    return Stream(chunks(), events)


def node_states(run: AsyncIterable[Mapping[str, Any]]) -> Stream[dict[str, Any]]:
    """The state after each node, then the final state."""
    events = OwnedSource(run)

    async def states() -> AsyncGenerator[dict[str, Any], None]:
        async for event in events:
            key, state = _parts(event)
            if key != _CHUNK and key != "__interrupt__":
                yield state

    return Stream(states(), events)


def _parts(event: Mapping[str, Any]) -> tuple[str, Any]:
    if not isinstance(event, Mapping) or len(event) != 1:
        raise TypeError(
            f"Expected an event of AgnoWorkflow.astream, but the source gave {type(event).__name__}"
        )
    return next(iter(event.items()))
