"""Telling listeners of updates, in order, and outside any lock."""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from agno_port.checkpoint.codec.copies import detached
from agno_port.workflow.keeper import Change

Listener = Callable[[dict[str, Any], str], Any]

_MOST_ECHOES = 100  # updates that listeners may make in answer to one; they may be answering each other
_log = logging.getLogger("agno_port")


async def call_quietly(function: Callable[..., Any], *arguments: Any) -> None:
    """An observer's failure is not that of what it observes."""
    try:
        if inspect.isawaitable(result := function(*arguments)):
            await result
    except Exception:
        _log.exception("The listener %r failed", function)


class _Round:
    def __init__(self, changes: Iterable[Change]) -> None:
        self.waiting, self.echoes = deque(changes), 0


class Listeners:
    def __init__(self) -> None:
        self.functions: list[Listener] = []

    def refuse_endless_echo(self) -> None:
        if (ongoing := self._ongoing()) and ongoing.echoes >= _MOST_ECHOES:
            raise RecursionError(f"Listeners have answered one update with {_MOST_ECHOES} more")

    async def tell(self, changes: Iterable[Change]) -> None:
        """What a listener updates is told once all have heard of the update that it answers."""
        if not self.functions or self.postpones(changes):
            return
        ongoing = _Round(changes)
        token = _rounds.set({**_rounds.get({}), self: ongoing})
        try:
            while ongoing.waiting:
                change = ongoing.waiting[0]
                for function in tuple(self.functions):
                    await call_quietly(function, detached(change.updates), change.node_name)
                ongoing.waiting.popleft()
        finally:
            ongoing.waiting.clear()
            _rounds.reset(token)

    def postpones(self, changes: Iterable[Change]) -> bool:
        if ongoing := self._ongoing():
            ongoing.waiting += changes
            ongoing.echoes += 1
        return bool(ongoing)

    def _ongoing(self) -> _Round | None:
        found = _rounds.get({}).get(self)
        return found if found and found.waiting else None  # a task that a listener started may outlive it


_rounds: ContextVar[dict[Listeners, _Round]] = ContextVar("agno_port_listening")
