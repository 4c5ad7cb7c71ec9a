"""`create_react_agent`, langgraph-supervisor and langgraph-swarm, unmodified."""

import pytest
from langchain.agents import create_agent
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

from tests.agno_port.bridges.langgraph.conversations import converse, says, texts
from tests.agno_port.bridges.langgraph.models import call, script

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


def add(a: int, b: int):
    """Adds."""
    return a + b


def book(hotel: str):
    """Books, if the user agrees."""
    return f"{hotel}: {interrupt(f'Book {hotel}?')}"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_react_agent_with_hooks_pauses_before_and_in_its_tools(version):
    def build(saver):
        model = script(call("add", a=1, b=2), call("book", hotel="Ritz"), "All done")
        graph = create_react_agent(
            model,
            [add, book],
            prompt="Be brief",
            pre_model_hook=lambda state: {"llm_input_messages": state["messages"][-2:]},
            post_model_hook=(lambda state: None) if version == "v2" else None,  # v1 has no route to it
            interrupt_before=["tools"],
            checkpointer=saver,
            version=version,
        )
        return graph, model

    results = converse(build, says("Go"), None, None, Command(resume="yes"))
    assert texts(results[-1]) == ["Go", "", "3", "", "Ritz: yes", "All done"]


@pytest.mark.parametrize("output_mode", ["last_message", "full_history"])
def test_a_supervisor_delegates_in_turn_and_a_worker_pauses(output_mode):
    def build(saver):
        boss = script(call("transfer_to_maths"), call("transfer_to_travel"), "All done")
        maths, travel = script(call("add", a=1, b=2), "It is 3"), script(call("book", hotel="Ritz"), "Booked")
        workers = [
            create_react_agent(maths, [add], name="maths"),
            create_agent(travel, [book], name="travel"),
        ]
        graph = create_supervisor(workers, model=boss, output_mode=output_mode).compile(checkpointer=saver)
        return graph, boss, maths, travel

    paused, done = converse(build, says("Add, then book"), Command(resume="yes"))
    assert paused["__interrupt__"][0].value == "Book Ritz?"
    assert ("Ritz: yes" in texts(done)) == (output_mode == "full_history")
    assert texts(done)[-1] == "All done"


def test_supervisors_nest():
    def build(saver):
        top, lead = (
            script(call("transfer_to_team"), "All done"),
            script(call("transfer_to_maths"), "Team done"),
        )
        maths = script("It is 3")
        team = create_supervisor([create_agent(maths, name="maths")], model=lead, supervisor_name="lead")
        graph = create_supervisor([team.compile(name="team")], model=top).compile(checkpointer=saver)
        return graph, top, lead, maths

    (result,) = converse(build, says("Add"))
    assert "Team done" in texts(result)


@pytest.mark.parametrize("create", [create_agent, create_react_agent])
def test_a_swarm_remembers_who_is_active(create):
    def build(saver):
        ann = script(call("transfer_to_bob"), "Ann again")
        bob = script(call("book", hotel="Ritz"), "Booked", call("transfer_to_ann"))
        agents = [
            create(ann, [add, create_handoff_tool(agent_name="bob")], name="ann"),
            create(bob, [book, create_handoff_tool(agent_name="ann")], name="bob"),
        ]
        return create_swarm(agents, default_active_agent="ann").compile(checkpointer=saver), ann, bob

    results = converse(build, says("Book"), Command(resume="yes"), says("Back to Ann"))
    assert [result["active_agent"] for result in results] == ["bob", "bob", "ann"]
    assert texts(results[-1])[-1] == "Ann again"
