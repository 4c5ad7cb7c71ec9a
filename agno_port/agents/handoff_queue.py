"""Handoffs between processes. Each agent's inbox is a thread of a saver that they share."""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from agno_port.agents import counting
from agno_port.agents.handoff import Handoff
from agno_port.errors import ConflictError
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.state import AgnoState

_Waiting = dict[str, dict[str, Any]]
_POLL_SECONDS = 0.1
_jitter = random.SystemRandom()  # leaves the app's own seeded generator alone


@dataclass
class _Inbox(AgnoState):
    waiting: _Waiting = field(default_factory=dict)  # by id, oldest first


class HandoffQueue:
    """Gives each handoff to one taker, oldest first. Queues of different `name` can share a saver."""

    def __init__(self, saver: Any, *, name: str = "handoffs") -> None:
        if saver is None:
            raise ValueError("A HandoffQueue needs a saver, such as SqliteSaver(path)")
        self._saver, self._name = saver, name
        self._inboxes: dict[str, AgnoStateManager[_Inbox]] = {}

    async def send(self, handoff: Handoff) -> None:
        """Save a handoff from `Team.prepare`. While it waits, sending it again changes nothing."""
        try:
            await self._put(handoff)
        except Exception:
            _failed(handoff, "undelivered")
            raise
        counting.handoff(handoff.source, handoff.current_agent, "sent")

    async def waiting(self, agent: str) -> list[Handoff]:
        inbox = await self._inbox(agent).get_state()
        return [Handoff(**stored) for stored in inbox.waiting.values()]

    async def take(self, agent: str, *, wait: float = 0.0) -> Handoff | None:
        """Remove the agent's oldest handoff and return it; None if there is none within `wait` seconds."""
        handoff = await self._take(agent, wait)
        if handoff is not None:
            counting.handoff(handoff.source, agent, "completed")
        return handoff

    @asynccontextmanager
    async def taking(self, agent: str, *, wait: float = 0.0) -> AsyncIterator[Handoff | None]:
        """As `take`, but if the block fails or is cancelled, the handoff goes to the back of the queue."""
        handoff = await self._take(agent, wait)
        if handoff is None:
            yield None
            return
        try:
            yield handoff
        except BaseException as error:
            if isinstance(error, Exception):
                _failed(handoff, "target_failed")
            await asyncio.shield(self._put(handoff))
            raise
        counting.handoff(handoff.source, agent, "completed")

    async def _put(self, handoff: Handoff) -> None:
        key = handoff.execution_history[-1]["id"]
        await self._change(handoff.current_agent, lambda waiting: waiting | {key: dict(vars(handoff))})

    async def _take(self, agent: str, wait: float) -> Handoff | None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + wait
        while (handoff := await self._pop(agent)) is None and clock() < deadline:
            await asyncio.sleep(min(_POLL_SECONDS, deadline - clock()))
        return handoff

    async def _pop(self, agent: str) -> Handoff | None:
        change = asyncio.ensure_future(self._change(agent, lambda waiting: dict(list(waiting.items())[1:])))
        try:
            return _oldest(await asyncio.shield(change))
        except asyncio.CancelledError:
            # The saver's write cannot be called back, and nobody will be given what it removes.
            if handoff := _oldest(await change):
                await self._put(handoff)
            raise

    async def _change(self, agent: str, edit: Callable[[_Waiting], _Waiting]) -> _Waiting:
        """Edit the inbox as it is at one version, and return what it held then."""
        manager, pause = self._inbox(agent), 0.002
        while True:  # a conflict means that someone else got through, so the queue as a whole moves on
            inbox = await manager.get_state()
            edited = edit(inbox.waiting)
            if edited.keys() == inbox.waiting.keys():
                return inbox.waiting
            try:
                await manager.update_state({"waiting": edited}, agent, expected_version=inbox.state_version)
            except ConflictError:
                await asyncio.sleep(_jitter.uniform(0, pause))
                pause = min(2 * pause, _POLL_SECONDS)
            else:
                return inbox.waiting

    def _inbox(self, agent: str) -> AgnoStateManager[_Inbox]:
        if agent not in self._inboxes:
            thread_id = f"{self._name}/{agent}"
            self._inboxes[agent] = AgnoStateManager(_Inbox, 1, self._saver, thread_id=thread_id)
        return self._inboxes[agent]


def _oldest(waiting: _Waiting) -> Handoff | None:
    return next((Handoff(**stored) for stored in waiting.values()), None)


def _failed(handoff: Handoff, kind: str) -> None:
    counting.handoff(handoff.source, handoff.current_agent, "failed")
    counting.agent_error(handoff.source, handoff.current_agent, kind)
