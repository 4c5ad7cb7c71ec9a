"""Takers that are killed while they hold a handoff."""

import asyncio
import os
import signal
from dataclasses import dataclass

from agno_port.agents import HandoffQueue, HandoffState, Team
from benchmarks.durability.places import Place
from benchmarks.durability.workers import forked


@dataclass(frozen=True)
class Deliveries:
    killed: int
    lost: int
    repeated: int  # finished more than once


def kill_takers(place: Place, kills: int, lease_seconds: float) -> Deliveries:
    """Half of the handoffs meet a taker that dies. A last taker then finishes all that it is given."""
    name, team, sent = os.urandom(6).hex(), Team({"desk": [], "billing": []}), 2 * kills

    async def send() -> None:
        with place.open() as saver:
            for number in range(sent):
                handoff = team.prepare(HandoffState(current_agent="desk"), "billing", context={"n": number})
                await HandoffQueue(saver, name=name).send(handoff)

    async def die(of: signal.Signals) -> None:
        async with HandoffQueue(place.open(lease_seconds=lease_seconds), name=name).taking("billing") as held:
            if held is not None:
                os.kill(os.getpid(), of)

    async def finish() -> list[int]:
        finished: list[int] = []
        with place.open() as saver:
            queue = HandoffQueue(saver, name=name)
            while True:
                async with queue.taking("billing", wait=1.5 * lease_seconds) as handoff:
                    if handoff is None:
                        return finished
                    finished.append(handoff.context_data["n"])

    asyncio.run(send())
    killed = 0
    for number in range(kills):
        of = (signal.SIGTERM, signal.SIGKILL)[number % 2]
        with forked(lambda: asyncio.run(die(of))) as [taker]:  # noqa: B023
            taker.join()
        killed += taker.exitcode == -of
    finished = asyncio.run(finish())
    return Deliveries(killed, sent - len(set(finished)), len(finished) - len(set(finished)))
