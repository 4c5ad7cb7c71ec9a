"""A `DeltaChannel` in LangGraph's savers takes the room that it takes on LangGraph, and reads the same."""

import hashlib
import itertools
import sqlite3
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from agno_port import port
from tests.agno_port.bridges.langgraph.engines import THREAD


def extend(held, writes):
    return held + [item for write in writes for item in write]


class State(TypedDict):
    items: Annotated[list, DeltaChannel(extend, snapshot_frequency=10)]


def item(name):
    return {"items": [name + hashlib.shake_128(name.encode()).hexdigest(2000)]}


def build(saver):
    builder = StateGraph(State).add_edge(START, "ask").add_edge("work", "idle")
    builder.add_node("ask", lambda state: item(interrupt("?"))).add_node("work", item)
    builder.add_node("idle", lambda state: None)
    builder.add_conditional_edges("ask", lambda state: [Send("work", "a"), Send("work", "b")])
    return builder.compile(saver)


def converse(saver, engines, durability):
    """Turns, an edit, a fork and an edit of an old checkpoint. Gives each checkpoint's items."""
    graphs = itertools.cycle([engine(build(saver)) for engine in engines])
    for turn in range(5):
        next(graphs).invoke(item(f"in{turn}"), THREAD, durability=durability)
        next(graphs).invoke(Command(resume=f"yes{turn}"), THREAD, durability=durability)
        next(graphs).update_state(THREAD, item(f"edit{turn}"), "idle")
    old = next(state for state in build(saver).get_state_history(THREAD) if state.next == ("ask",)).config
    next(graphs).invoke(None, old, durability=durability)
    next(graphs).invoke(Command(resume="no"), THREAD, durability=durability)
    next(graphs).update_state(old, item("rewritten"), "idle")
    theirs, ours = (
        [state.values["items"] for state in graph.get_state_history(THREAD)]
        for graph in (build(saver), port(build(saver)))
    )
    assert theirs == ours
    return ours


def unported(graph):
    return graph


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(
    "engines", [[port], [port, unported], [unported, port]], ids=["ours", "turns", "back"]
)
def test_the_same_history_in_as_little_room(engines, durability):
    def stored(engines):
        connection = sqlite3.connect(":memory:", check_same_thread=False)
        items = converse(SqliteSaver(connection), engines, durability)
        return items, len(connection.serialize())

    (expected, their_size), (items, size) = stored([unported]), stored(engines)
    assert items == expected == converse(InMemorySaver(), engines, durability)
    assert size <= 1.1 * their_size


def test_a_command_at_an_old_checkpoint_leaves_the_later_ones_as_they_were():
    saver = InMemorySaver()
    graph = port(build(saver))
    graph.invoke({"items": ["in"]}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke({"items": ["instead"]}, THREAD)
    later = graph.get_state(THREAD).config

    result = graph.invoke(Command(resume="yes", update={"items": ["late"]}), paused)
    assert result["items"][:2] == ["in", "late"]
    assert build(saver).get_state(THREAD).values == result
    assert build(saver).get_state(later).values == {"items": ["in", "instead"]}
