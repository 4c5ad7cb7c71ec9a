"""A step stores what it changed, and all of what it changed."""

import operator
import random
from typing import Annotated, TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage, RemoveMessage

from agno_port import START, Overwrite, Send, StateGraph, add_messages
from agno_port.checkpoint import InMemorySaver
from tests.agno_port.checkpoint.graphs import THREAD, chain, history, loop, stored_bytes


class Debate(pydantic.BaseModel):
    text: str = ""
    turns: list[str] = []


def extend_each(old, new):
    for key, items in new.items():
        old.setdefault(key, []).extend(items)
    return old


def count_in_first(old, new):
    if old:
        old[0]["seen"] += 1
    return old + new


class Chat(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    by_agent: Annotated[dict, extend_each]
    counted: Annotated[list, count_in_first]
    plain: list
    debate: Debate
    count: int


def text():
    return random.randbytes(250).hex()


def say(state):
    return {"messages": [AIMessage(text())]}


def window(state):
    old = [RemoveMessage(message.id) for message in state["messages"][:-5]]
    return {"messages": [*old, AIMessage(text())]}


def debate(state):
    so_far = state.get("debate") or Debate()
    return {"debate": Debate(text=so_far.text + text(), turns=[*so_far.turns, "bull"])}


def fan_out():
    graph = StateGraph(Chat).add_node("speak", say)
    return graph.add_conditional_edges(START, lambda state: [Send("speak", {"state": state})]).compile()


GROWING = {
    "messages": say,
    "sliding window": window,
    "a whole list returned": lambda state: {"plain": [*state.get("plain", ()), text()]},
    "text inside a model": debate,
    "lists inside a dict": lambda state: {"by_agent": {"bull": [text()]}},
    "a subgraph": chain(None, say, schema=Chat),
    "the state sent": fan_out(),
}


@pytest.mark.parametrize("way", GROWING)
def test_the_bytes_grow_with_the_steps_and_not_with_their_square(way):
    sizes = []
    for steps in (25, 75):
        saver = InMemorySaver()
        graph = loop(saver, GROWING[way], steps, Chat)
        result = graph.invoke({"messages": [], "by_agent": {}}, THREAD)
        assert result.items() >= graph.get_state(THREAD).values.items() >= result.items()
        sizes.append(stored_bytes(saver))

    assert sizes[1] < 4.5 * sizes[0]  # 3, and a whole copy now and then; one at each step would give 9


def test_ten_thousand_steps_stay_linear_and_open_without_their_history(monkeypatch):
    saver = InMemorySaver()
    loop(saver, lambda state: {"plain": [state.get("count")]}, 500, Chat).invoke({"plain": []}, THREAD)
    at_a_tenth = stored_bytes(saver)
    graph = loop(saver, lambda state: {"plain": [state.get("count")]}, 5000, Chat)
    graph.invoke({"plain": []}, THREAD)
    fetched, read = [], saver.backend.checkpoints
    monkeypatch.setattr(
        saver.backend, "checkpoints", lambda *where: fetched.append(read(*where)) or fetched[-1]
    )

    assert graph.get_state(THREAD).values["plain"] == [4999]
    assert next(graph.get_state_history(THREAD)).metadata["step"] > 10_000
    assert sum(map(len, fetched)) < 400
    assert stored_bytes(saver) < 10.5 * at_a_tenth


def append_in_place(state):
    state["plain"].append("new")
    return {"plain": state["plain"]}


def edit_a_message(state):
    state["messages"][0].content = "edited"
    return {"messages": [state["messages"][0], AIMessage("more")]}


def edit_a_note(state):
    state["notes"][0]["seen"] = 5
    return {"notes": Overwrite([*state["notes"], {}])}


def edit_inside(state):
    state["debate"].turns.append("bear")
    return {"debate": state["debate"]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize(
    "node",
    [
        *(append_in_place, edit_a_message, edit_a_note, edit_inside),
        lambda state: {"by_agent": {"bull": ["b"]}},
        lambda state: {"counted": [{}]},
        lambda state: {"plain": [True, 0]},
    ],
)
def test_a_change_made_in_place_and_returned_is_saved(node, durability):
    graph = chain(InMemorySaver(), node, schema=Chat, interrupt_before=["node0"])
    start = {"messages": ["hi"], "notes": [{"seen": 0}], "counted": [{"seen": 0}], "plain": [1, 0.0]}
    graph.invoke({**start, "by_agent": {"bull": ["a"]}, "debate": Debate(turns=[])}, THREAD)
    before = graph.get_state(THREAD)

    result = graph.invoke(None, THREAD, durability=durability)

    assert repr(graph.get_state(THREAD).values) == repr(result) != repr(before.values)
    assert repr(graph.get_state(before.config).values) == repr(before.values)


def test_every_checkpoint_of_a_long_history_reads_back():
    graph = loop(InMemorySaver(), lambda state: {"plain": [text()] * 8, "notes": [state["count"]]}, 60, Chat)
    states = list(graph.stream({"count": 0}, THREAD, stream_mode="values"))

    assert [values for values, _, _ in history(graph)][-2::-1] == states
    assert [one.metadata["step"] for one in graph.get_state_history(THREAD, limit=40)] == [
        *range(120, 80, -1)
    ]
