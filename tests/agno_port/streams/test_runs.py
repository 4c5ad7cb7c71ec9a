"""The operators on a real workflow, and the manual's examples."""

import asyncio
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from agno_port import AgnoState, AgnoWorkflow, streams
from agno_port.streams import apply_deltas, interruptible, node_chunks, node_states, state_deltas
from tests import ROOT
from tests.agno_port.streams.sources import collect, run, settle, through
from tests.manual import blocks, section

PAGE = section("workflows.md", "Streams")


@dataclass
class Draft(AgnoState):
    text: str = ""


def writing(word):
    async def node(state):
        yield word
        yield {"text": state.text + word}

    return node


@pytest.fixture
def workflow():
    workflow = AgnoWorkflow(Draft).add_node("writer", writing("写")).add_node("editor", writing("改"))
    return workflow.set_entry_point("writer").add_edge("writer", "editor")


def test_chunks_are_picked_by_node(workflow):
    assert run(collect(node_chunks(workflow.astream({})))) == ["写", "改"]
    assert run(collect(node_chunks(workflow.astream({}), "editor"))) == ["改"]
    with pytest.raises(TypeError, match="one by one"):
        node_chunks(workflow.astream({}), ["editor"])
    with pytest.raises(TypeError, match="Expected an event"):
        through(node_chunks, ["text"])


def test_the_states_of_a_run_survive_as_deltas(workflow):
    states = run(collect(node_states(workflow.astream({}))))
    assert [state["text"] for state in states] == ["写", "写改", "写改"]
    assert through(apply_deltas, through(state_deltas, states)) == states


def test_a_run_waits_for_its_consumer_and_an_interruption_stops_its_node():
    progress = []

    async def endless(state):
        try:
            while True:
                progress.append("word")
                yield "word"
        finally:
            progress.append("closed")

    async def scenario():
        stop = asyncio.Event()
        workflow = AgnoWorkflow(Draft).add_node("writer", endless).set_entry_point("writer")
        async for _ in interruptible(node_chunks(workflow.astream({})), stop):
            await settle()
            stop.set()
        assert progress == ["word", "closed"]

    run(scenario())


@pytest.mark.parametrize("example", blocks(PAGE, "python"), ids=lambda _: "")
def test_the_manuals_examples_print_what_they_say(example, capsys):
    exec(compile(example, "workflows.md", "exec"), {"__name__": __name__})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^# (.*)", example, re.MULTILINE)


def test_every_public_name_is_documented():
    assert [name for name in streams.__all__ if not re.search(rf"`{name}[`(]", PAGE)] == []


def test_importing_the_operators_needs_only_the_standard_library():
    # Without site-packages, any other import would fail.
    subprocess.run([sys.executable, "-S", "-c", "import agno_port.streams"], cwd=ROOT, check=True)
