"""A node's change in place is saved as LangGraph saves it. A caller's or a reader's is never saved."""

import asyncio
import collections
import dataclasses
import enum
import operator
import sqlite3
from typing import Annotated, Any, TypedDict

import langgraph.checkpoint.memory
import langgraph.checkpoint.sqlite
import langgraph.graph
import numpy
import pydantic
import pytest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from agno_port import START, AgnoState, AgnoStateManager, Command, StateGraph, add_messages, interrupt
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.log import deltas
from tests.agno_port.checkpoint.graphs import THREAD, chain, loop, stored_bytes


@dataclasses.dataclass
class Card:
    number: str


class Profile(pydantic.BaseModel):
    cards: list[Card]


class Chat(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    profile: Any
    count: int


def start():
    return {
        "messages": [HumanMessage("4111", id=str(number)) for number in range(70)],
        "notes": [{"seen": 1}, Card("4111"), {1: ["a"]}, numpy.zeros(2), collections.deque([1])],
        "profile": Profile(cards=[Card("4111")]),
    }


EDITS = {
    "the first message": lambda state: setattr(state["messages"][0], "content", "x"),
    "the last message": lambda state: setattr(state["messages"][-1], "content", "x"),
    "inside a message": lambda state: state["messages"][40].additional_kwargs.update(a=1),
    "a message taken out": lambda state: state["messages"].pop(3),
    "the order": lambda state: state["messages"].reverse(),
    "an equal value": lambda state: state["notes"][0].update(seen=True),
    "a dataclass": lambda state: setattr(state["notes"][1], "number", "x"),
    "under a number": lambda state: state["notes"][2][1].append("b"),
    "an array": lambda state: state["notes"][3].resize((1, 2)),
    "a deque": lambda state: state["notes"][4].append(2),
    "a key that is not written again": lambda state: state["profile"].cards.clear(),
}
SAVERS = {
    "memory": (langgraph.checkpoint.memory.InMemorySaver, InMemorySaver),
    "SQLite": (
        lambda: langgraph.checkpoint.sqlite.SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)),
        lambda: SqliteSaver(":memory:"),
    ),
}


@pytest.mark.parametrize("savers", SAVERS)
@pytest.mark.parametrize("edit", EDITS)
def test_each_checkpoint_holds_what_langgraphs_does(edit, savers):
    def change(state):
        EDITS[edit](state)

    def reply(state):
        return {"messages": [AIMessage("ok", id="reply")], "notes": ["more"]}

    histories = []
    for builder, saver in zip((langgraph.graph.StateGraph, StateGraph), SAVERS[savers], strict=True):
        graph = builder(Chat).add_sequence([change, reply]).add_edge(START, "change").compile(saver())
        for pauses in (["change"], []):  # so that the second run edits what it has loaded
            graph.invoke(start() if pauses else None, THREAD, interrupt_before=pauses, durability="sync")
        histories.append([repr(one.values) for one in graph.get_state_history(THREAD)])

    assert histories[1] == histories[0]


def test_keys_that_become_enums_are_saved_as_enums():
    Side = enum.Enum("Side", {"BUY": 1})
    graph = chain(InMemorySaver(), lambda state: {"value": {Side.BUY: 0}})
    graph.invoke({"value": {1: 0}}, THREAD)

    assert graph.get_state(THREAD).values["value"] == {Side.BUY: 0}


def test_an_edit_at_each_step_stores_and_encodes_little_more_than_itself(monkeypatch):
    def mark(state):
        state["messages"][0].additional_kwargs["step"] = state.get("count")
        return {"messages": [AIMessage("more")]}

    saver, encoded, encode = InMemorySaver(), [], deltas.plain_value
    chat = [HumanMessage(numpy.random.default_rng(number).bytes(100).hex()) for number in range(500)]
    graph = loop(saver, mark, 10, Chat)
    graph.invoke({"messages": chat}, THREAD, interrupt_before=["step"])
    before = stored_bytes(saver)
    monkeypatch.setattr(deltas, "plain_value", lambda *given: encoded.append(given[0]) or encode(*given))
    graph.invoke(None, THREAD)

    assert graph.get_state(THREAD).values["messages"][0].additional_kwargs == {"step": 9}
    assert stored_bytes(saver) - before < before / 5
    assert sum(len(value) for value in encoded if type(value) is list) < 500


def spoil(value):
    if isinstance(value, BaseMessage):
        value.content = "spoiled"
    elif isinstance(value, Command):
        spoil([value.update, value.resume])
    elif isinstance(value, dict | list | tuple):
        for item in list(value.values() if isinstance(value, dict) else value):
            spoil(item)
        if isinstance(value, dict):
            value["spoiled"] = True


def read_stream(graph, given):
    modes = ["values", "updates", "messages", "checkpoints", "tasks", "debug"]
    for event in graph.stream(given, THREAD, stream_mode=modes, subgraphs=True):
        spoil([event, given])


def read_async(method, **options):
    async def read(graph, given):
        async for event in getattr(graph, method)(given, THREAD, **options):
            spoil(event.get("data", event))

    return lambda graph, given: asyncio.run(read(graph, given))


READERS = {
    "invoke": lambda graph, given: spoil([graph.invoke(given, THREAD), given]),
    "stream": read_stream,
    "astream": read_async("astream", stream_mode="values", durability="exit"),
    "astream_events": read_async("astream_events"),
}


@pytest.mark.parametrize("reader", READERS)
def test_what_a_caller_does_to_its_values_never_reaches_the_thread(reader):
    def say(state):
        return {"messages": [AIMessage("said")], "notes": [{"by": "node"}]}

    def ask(state):
        return {"notes": [interrupt("ok?")]}

    graph = chain(SqliteSaver(":memory:"), say, chain(None, say, schema=Chat), ask, say, schema=Chat)
    for given in (
        {"messages": [HumanMessage("hi")], "profile": {"name": "Ada"}},
        Command(resume={"answer": "yes"}, update={"notes": [{"by": "caller"}]}),
    ):
        READERS[reader](graph, given)
        spoil([graph.get_state(THREAD), *graph.get_state_history(THREAD)])

    assert len(graph.get_state(THREAD).values["messages"]) == 4
    assert "spoiled" not in repr(list(graph.get_state_history(THREAD)))


def test_each_event_of_a_long_chat_shows_the_nodes_edits_and_not_the_readers():
    def edit(state):
        state["messages"][0].content += "!"
        return {"messages": [AIMessage("more")]}

    graph, shown = chain(InMemorySaver(), edit, edit, schema=Chat), []
    for values in graph.stream(start(), THREAD, stream_mode="values"):
        shown.append([values["messages"][at].content for at in (0, 40)])
        spoil(values["messages"][40])

    assert shown == [["4111", "4111"], ["4111!", "4111"], ["4111!!", "4111"]]


def test_a_message_from_a_state_manager_is_the_callers_own():
    @dataclasses.dataclass
    class Desk(AgnoState):
        messages: Annotated[list, add_messages] = dataclasses.field(default_factory=list)

    async def main():
        saver, given = InMemorySaver(), HumanMessage("hi")
        manager = AgnoStateManager(Desk, saver=saver)
        await manager.update_state({"messages": [given]}, "a")
        spoil([given, (await manager.get_state()).messages])
        await manager.update_state({"messages": [AIMessage("more")]}, "b")
        return await AgnoStateManager(Desk, saver=saver).get_state()

    assert [message.content for message in asyncio.run(main()).messages] == ["hi", "more"]


def test_a_merged_run_does_not_undo_anothers_change_in_place():
    saver = SqliteSaver(":memory:", conflicts="merge")
    other = chain(saver, lambda state: state["profile"].update(card="x"), schema=Chat)
    other.update_state(THREAD, {"profile": {"card": "4111"}}, "node0")
    stream = chain(saver, lambda state: {"notes": [1]}, schema=Chat).stream(
        {"notes": []}, THREAD, stream_mode="values"
    )
    next(stream)
    other.invoke({}, THREAD)
    list(stream)

    assert other.get_state(THREAD).values.items() >= {"notes": [1], "profile": {"card": "x"}}.items()
