"""A handoff outlives its taker, on each database."""

import asyncio
import time

from agno_port.agents import HandoffQueue, HandoffState, Team
from agno_port.checkpoint import InMemorySaver
from benchmarks.durability.handoffs import Deliveries, kill_takers

HANDOFF = Team({"desk": [], "billing": []}).prepare(HandoffState(current_agent="desk"), "billing")


def test_a_handoff_whose_taker_is_terminated_or_killed_is_delivered_again(place):
    assert kill_takers(place, 2, lease_seconds=0.3) == Deliveries(killed=2, lost=0, repeated=0)


def test_a_live_taker_keeps_its_handoff_even_while_it_blocks_the_loop():
    async def main():
        queue = HandoffQueue(InMemorySaver(lease_seconds=0.4))
        await queue.send(HANDOFF)
        async with queue.taking("billing"):
            time.sleep(0.6)
            assert (await queue.waiting("billing"), await queue.take("billing")) == ([], None)
        assert await queue.take("billing") is None

    asyncio.run(main())


def test_a_taker_can_send_its_handoff_again_for_later():
    async def main():
        queue = HandoffQueue(InMemorySaver())
        await queue.send(HANDOFF)
        for _ in range(3):
            async with queue.taking("billing") as handoff:
                await queue.send(handoff)
            assert await queue.waiting("billing") == [HANDOFF]

    asyncio.run(main())
