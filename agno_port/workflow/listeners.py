"""Telling listeners of updates, in order, and outside any lock."""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from agno_port.checkpoint.codec.copies import detached
from agno_port.workflow.state_store import StateChange

Listener = Callable[[dict[str, Any], str], Any]

# How many updates listeners may make in answer to one. They may be answering each other.
_MOST_NESTED_UPDATES = 100
_log = logging.getLogger("agno_port")


async def call_quietly(function: Callable[..., Any], *arguments: Any) -> None:
    """Call a sync or async listener. Its failure is logged, and does not fail the update."""
    try:
        if inspect.isawaitable(result := function(*arguments)):
            await result
    except Exception:
        _log.exception("The listener %r failed", function)


class _Delivery:
    """An update that is being passed to the listeners, with those that they have made in answer."""

    def __init__(self, changes: Iterable[StateChange]) -> None:
        self.waiting, self.nested_updates = deque(changes), 0


class Listeners:
    """The functions that a manager calls after each update."""

    def __init__(self) -> None:
        self.functions: list[Listener] = []

    def refuse_endless_updates(self) -> None:
        if (ongoing := self._ongoing()) and ongoing.nested_updates >= _MOST_NESTED_UPDATES:
            raise RecursionError(f"Listeners have answered one update with {_MOST_NESTED_UPDATES} more")

    async def notify(self, changes: Iterable[StateChange]) -> None:
        """What a listener updates is told once all have heard of the update that it answers."""
        if not self.functions or self.postpones(changes):
            return
        ongoing = _Delivery(changes)
        token = _deliveries.set({**_deliveries.get({}), self: ongoing})
        try:
            while ongoing.waiting:
                change = ongoing.waiting[0]
                for function in tuple(self.functions):
                    await call_quietly(function, detached(change.updates), change.node_name)
                ongoing.waiting.popleft()
        finally:
            ongoing.waiting.clear()
            _deliveries.reset(token)

    def postpones(self, changes: Iterable[StateChange]) -> bool:
        if ongoing := self._ongoing():
            ongoing.waiting += changes
            ongoing.nested_updates += 1
        return bool(ongoing)

    def _ongoing(self) -> _Delivery | None:
        found = _deliveries.get({}).get(self)
        return found if found and found.waiting else None  # a task that a listener started may outlive it


_deliveries: ContextVar[dict[Listeners, _Delivery]] = ContextVar("agno_port_listening")
