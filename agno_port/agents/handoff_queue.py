"""Handoffs between processes. Each agent's inbox is a thread of a saver that they share.

A handoff stays in the inbox until its taker is done. Meanwhile the taker holds a lease in the handoff's name,
which runs out if the taker dies.
"""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from agno_port.agents.handoff import Handoff, count_agent_error, count_handoff
from agno_port.checkpoint.log.session import Lease
from agno_port.checkpoint.log.version_stamps import new_writer
from agno_port.errors import ConflictError
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.state import AgnoState

_Waiting = dict[str, dict[str, Any]]
_POLL_SECONDS = 0.1
_jitter = random.SystemRandom()  # leaves the app's own seeded generator alone


@dataclass
class _Inbox(AgnoState):
    waiting: _Waiting = field(default_factory=dict)  # by id, oldest first


@dataclass
class _Claim:
    agent: str
    key: str
    handoff: Handoff
    lease: Lease


class HandoffQueue:
    """Gives each handoff to one taker at a time, oldest first. Queues of different `name` share a saver."""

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
        count_handoff(handoff.source, handoff.current_agent, "sent")

    async def waiting(self, agent: str) -> list[Handoff]:
        """Those that no taker holds."""
        inbox = await self._inbox(agent).get_state()
        return [Handoff(**kept) for key, kept in inbox.waiting.items() if not await self._is_held(agent, key)]

    async def take(self, agent: str, *, wait: float = 0.0) -> Handoff | None:
        """Remove the agent's oldest handoff for good and return it; None if there is none within `wait` s."""
        if (claim := await self._claim(agent, wait)) is None:
            return None
        removal = asyncio.ensure_future(self._settle(claim, is_done=True))
        try:
            await asyncio.shield(removal)
        except asyncio.CancelledError:
            # The saver's write cannot be called back, and nobody will be given what it removes.
            await removal
            await self._put(claim.handoff)
            raise
        count_handoff(claim.handoff.source, agent, "completed")
        return claim.handoff

    @asynccontextmanager
    async def taking(self, agent: str, *, wait: float = 0.0) -> AsyncIterator[Handoff | None]:
        """Hold the oldest handoff, and remove it when the block succeeds.

        If the block fails or is cancelled, it goes to the back of the queue. If the process dies, it is
        delivered again within the saver's `lease_seconds`.

        If there is no handoff, it looks again ten times a second, and gives None after `wait` seconds.
        """
        if (claim := await self._claim(agent, wait)) is None:
            yield None
            return
        try:
            yield claim.handoff
        except BaseException as error:
            if isinstance(error, Exception):
                _failed(claim.handoff, "target_failed")
            await asyncio.shield(self._settle(claim, is_done=False))
            raise
        await asyncio.shield(self._settle(claim, is_done=True))
        count_handoff(claim.handoff.source, agent, "completed")

    async def _put(self, handoff: Handoff) -> None:
        agent, key = handoff.current_agent, handoff.execution_history[-1]["id"]
        while await self._is_held(agent, key):  # its taker is about to remove that copy
            key += "+"
        await self._change(agent, lambda waiting: waiting | {key: dict(vars(handoff))})

    async def _claim(self, agent: str, wait: float) -> _Claim | None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + wait
        while True:
            attempt = asyncio.ensure_future(self._claim_oldest(agent))
            try:
                claim = await asyncio.shield(attempt)
            except asyncio.CancelledError:
                if claim := await attempt:
                    await self._saver.backend.off_loop(claim.lease.release)
                raise
            if claim is not None or clock() >= deadline:
                return claim
            await asyncio.sleep(min(_POLL_SECONDS, deadline - clock()))

    async def _claim_oldest(self, agent: str) -> _Claim | None:
        manager, off_loop = self._inbox(agent), self._saver.backend.off_loop
        for key in (await manager.get_state()).waiting:
            lease = Lease(
                self._saver.backend, self._lease_name(agent, key), new_writer(), self._saver.lease_seconds
            )
            if await self._is_held(agent, key) or not await off_loop(lease.take):
                continue
            # Another taker may have finished it since the inbox was read.
            if kept := (await manager.get_state()).waiting.get(key):
                claim = _Claim(agent, key, Handoff(**kept), lease)
                lease.keep_while(claim)
                return claim
            await off_loop(lease.release)
        return None

    async def _settle(self, claim: _Claim, *, is_done: bool) -> None:
        def edit(waiting: _Waiting) -> _Waiting:
            others = {key: kept for key, kept in waiting.items() if key != claim.key}
            return others if is_done else others | waiting

        try:
            await self._change(claim.agent, edit)
        finally:
            await self._saver.backend.off_loop(claim.lease.release)

    async def _is_held(self, agent: str, key: str) -> bool:
        self._inbox(agent)  # it refuses a saver that is not ours
        backend = self._saver.backend
        return bool(await backend.off_loop(backend.is_leased, self._lease_name(agent, key)))

    async def _change(self, agent: str, edit: Callable[[_Waiting], _Waiting]) -> None:
        """Edit the inbox as it is at one version."""
        manager, pause = self._inbox(agent), 0.002
        while True:  # a conflict means that someone else got through, so the queue as a whole moves on
            inbox = await manager.get_state()
            edited = edit(inbox.waiting)
            if list(edited) == list(inbox.waiting):
                return
            try:
                await manager.update_state({"waiting": edited}, agent, expected_version=inbox.state_version)
            except ConflictError:
                await asyncio.sleep(_jitter.uniform(0, pause))
                pause = min(2 * pause, _POLL_SECONDS)
            else:
                return

    def _lease_name(self, agent: str, key: str) -> str:
        return f"{self._name}/{agent}/{key}"

    def _inbox(self, agent: str) -> AgnoStateManager[_Inbox]:
        if agent not in self._inboxes:
            thread_id = f"{self._name}/{agent}"
            self._inboxes[agent] = AgnoStateManager(_Inbox, 1, self._saver, thread_id=thread_id)
        return self._inboxes[agent]


def _failed(handoff: Handoff, kind: str) -> None:
    count_handoff(handoff.source, handoff.current_agent, "failed")
    count_agent_error(handoff.source, handoff.current_agent, kind)
