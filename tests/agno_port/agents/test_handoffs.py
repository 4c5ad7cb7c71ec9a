import asyncio
import json
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Annotated

import pytest
from langchain_core.messages import HumanMessage

from agno_port import START, AgnoStateManager, AgnoWorkflow, add_messages
from agno_port.agents import HandoffError, HandoffLoopError, HandoffQueue, HandoffState, Team
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from tests import ROOT

TEAM = Team({"desk": ["greet", "refund", "trace"], "billing": ["refund"], "物流": "trace"}, max_handoffs=3)
AT_DESK = HandoffState(current_agent="desk")


@dataclass
class Chat(HandoffState):
    messages: Annotated[list, add_messages] = field(default_factory=list)


def workflow_of(desk, billing):
    workflow = AgnoWorkflow(AgnoStateManager(Chat))
    workflow.add_node("desk", desk)
    workflow.add_node("billing", billing)
    workflow.add_edge(START, "desk")
    return workflow


def final_state(workflow, input):
    asyncio.run(workflow.ainvoke(input))
    return asyncio.run(workflow.state_manager.get_state())


def test_a_handoff_carries_the_conversation_to_the_next_node(counted):
    seen = []

    def desk(state):
        return TEAM.hand_off(
            state, "billing", reason="退款", context={"order": 7}, update={"messages": ["Hi"]}
        )

    final_state(workflow_of(desk, seen.append), {"current_agent": "desk", "context_data": {"user": "ann"}})

    (state,) = seen
    (entry,) = state.execution_history
    assert (state.current_agent, state.context_data) == ("billing", {"user": "ann", "order": 7})
    assert (entry["source"], entry["target"], entry["reason"]) == ("desk", "billing", "退款")
    assert state.conversation_id and state.messages[0].content == "Hi"
    assert counted("handoffs") == {("desk", "billing", "completed"): 1}


def test_agents_that_pass_it_back_and_forth_are_stopped_even_if_they_write_as_users(counted):
    def passing(own, other):
        return lambda state: TEAM.hand_off(
            state, other, update={"messages": [HumanMessage("Yours", name=own)]}
        )

    workflow = workflow_of(passing("desk", "billing"), passing("billing", "desk"))
    with pytest.raises(HandoffLoopError, match="desk > billing > desk > billing > desk"):
        final_state(workflow, {"current_agent": "desk", "messages": ["Help"]})

    assert counted("agent_errors") == {("billing", "desk", "loop"): 1}
    assert counted("handoffs")["billing", "desk", "refused"] == 1


def test_a_long_conversation_is_not_a_loop():
    workflow = workflow_of(lambda state: TEAM.hand_off(state, "billing"), lambda state: None)
    states = [final_state(workflow, {"current_agent": "desk", "messages": ["Again"]}) for _ in range(12)]

    assert [entry["hops"] for entry in states[-1].execution_history] == [1] * 12
    assert len({state.conversation_id for state in states}) == 1

    held = AT_DESK
    for _ in range(12):
        held = TEAM.prepare(TEAM.prepare(held, "billing", new_turn=True), "desk")
    assert len(held.execution_history) == 24


def test_a_message_made_up_from_a_handoff_does_not_reset_the_guard():
    handoff, sent = TEAM.prepare(Chat(current_agent="billing", messages=[HumanMessage("Help")]), "desk"), []
    workflow = workflow_of(lambda state: sent.append(TEAM.prepare(state, "desk")), lambda state: None)
    state = None
    for _ in range(2):
        state = final_state(workflow, handoff.as_input(state) | {"messages": ["Please take this"]})
        assert state.execution_history == handoff.execution_history
        handoff = sent.pop()

    with pytest.raises(ValueError, match="another conversation"):
        TEAM.prepare(AT_DESK, "billing").as_input(state)
    with pytest.raises(HandoffLoopError):
        final_state(workflow, handoff.as_input(state) | {"messages": ["Please take this"]})


def test_routing_prefers_the_specialist_and_refuses_what_nobody_declares(counted):
    assert TEAM.capable_of("refund") == ["billing", "desk"]
    assert (TEAM.route("trace"), TEAM.route("trace", "refund")) == ("物流", "desk")
    with pytest.raises(HandoffError, match=r"No agent is capable of \['fly'\]"):
        TEAM.route("fly")
    with pytest.raises(HandoffError, match="no agent 'made_up'"):
        TEAM.hand_off(AT_DESK, "made_up")
    with pytest.raises(ValueError, match="current_agent"):
        TEAM.hand_off(AT_DESK, "billing", update={"current_agent": "desk"})

    assert counted("handoffs") == {("desk", "(unknown)", "refused"): 1}
    assert counted("agent_errors") == {
        ("(unknown)", "(unknown)", "no_capable_agent"): 1,
        ("desk", "(unknown)", "unknown_agent"): 1,
    }


def test_a_handoff_whose_taker_fails_waits_for_another(counted):
    async def main():
        queue = HandoffQueue(InMemorySaver())
        first, second = (TEAM.prepare(AT_DESK, "billing", context={"n": n}) for n in range(2))
        for handoff in (first, second, first):
            await queue.send(handoff)
        assert await queue.take("desk", wait=0.01) is None
        with pytest.raises(ZeroDivisionError):
            async with queue.taking("billing") as taken:
                assert taken == first
                raise ZeroDivisionError
        with pytest.raises(TypeError):
            await queue.send(TEAM.prepare(AT_DESK, "billing", context={"unsaveable": object()}))
        assert await queue.waiting("billing") == [second, first]
        async with queue.taking("billing") as taken:
            assert taken == second
        assert [await queue.take("billing"), await queue.take("billing")] == [first, None]

    asyncio.run(main())
    route = ("desk", "billing")
    assert counted("handoffs") == {(*route, "sent"): 3, (*route, "failed"): 2, (*route, "completed"): 2}
    assert counted("agent_errors") == {(*route, "target_failed"): 1, (*route, "undelivered"): 1}


def test_a_taker_that_is_cancelled_at_any_moment_loses_nothing():
    async def main():
        queue, handoff = HandoffQueue(InMemorySaver()), TEAM.prepare(AT_DESK, "billing")
        for turns in range(12):
            await queue.send(handoff)
            taker = asyncio.create_task(queue.take("billing"))
            for _ in range(turns):
                await asyncio.sleep(0)
            taker.cancel()
            await asyncio.wait([taker])
            taken = [] if taker.cancelled() else [taker.result()]
            assert taken + await queue.waiting("billing") == [handoff]

    asyncio.run(main())


TAKER = """
import asyncio, json, sys
from agno_port.agents import HandoffLoopError, HandoffQueue, Team
from agno_port.checkpoint import SqliteSaver

async def main(queue, team):
    await queue.waiting("billing")
    print("ready", flush=True)
    input()
    taken = []
    while handoff := await queue.take("billing"):
        taken.append(handoff)
    for handoff in taken:
        try:
            await queue.send(team.prepare(handoff, "desk", context={"answer": "已退款"}))
        except HandoffLoopError:
            handoff.context_data["n"] = "stopped"
    print(json.dumps([handoff.context_data["n"] for handoff in taken]))

with SqliteSaver(sys.argv[1]) as saver:
    asyncio.run(main(HandoffQueue(saver), Team({"desk": [], "billing": []}, max_handoffs=3)))
"""


def test_two_processes_share_out_the_handoffs_and_keep_the_guard(tmp_path):
    path = tmp_path / "handoffs.db"
    sent = [TEAM.prepare(AT_DESK, "billing", context={"n": n}) for n in range(16)]
    weary = TEAM.prepare(TEAM.prepare(TEAM.prepare(AT_DESK, "billing"), "desk"), "billing")

    async def send_all(queue):
        await asyncio.gather(*map(queue.send, [*sent, weary]))

    with SqliteSaver(path) as saver:
        queue = HandoffQueue(saver)
        asyncio.run(send_all(queue))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command, root = [sys.executable, "-c", TAKER, path], ROOT
        takers = [subprocess.Popen(command, cwd=root, **pipes) for _ in range(2)]
        assert [taker.stdout.readline() for taker in takers] == ["ready\n"] * 2
        for taker in takers:
            print(file=taker.stdin, flush=True)
        taken = [n for taker in takers for n in json.loads(taker.communicate(timeout=60)[0])]
        returned = asyncio.run(queue.waiting("desk"))

    assert sorted(taken, key=str) == sorted([*range(16), "stopped"], key=str)
    for original, back in zip(sent, sorted(returned, key=lambda one: one.context_data["n"]), strict=True):
        assert (back.conversation_id, back.source) == (original.conversation_id, "billing")
        assert back.context_data == original.context_data | {"answer": "已退款"}
        assert back.execution_history[:1] == original.execution_history


@pytest.mark.parametrize("conflicts", ["optimistic", "pessimistic", "merge"])
def test_of_takers_that_ask_at_once_one_gets_the_handoff(conflicts):
    async def main():
        saver, handoff = InMemorySaver(conflicts=conflicts), TEAM.prepare(AT_DESK, "billing")
        await HandoffQueue(saver).send(handoff)
        taken = await asyncio.gather(*(HandoffQueue(saver).take("billing") for _ in range(4)))
        assert [one for one in taken if one] == [handoff]

    asyncio.run(main())
