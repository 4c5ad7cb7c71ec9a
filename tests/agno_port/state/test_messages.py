from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, RemoveMessage
from typing_extensions import TypedDict

from agno_port import REMOVE_ALL_MESSAGES
from tests.agno_port.arms import Raised, check, gives, returns


def after(arm, write):
    """The messages after a node adds `write` to a history of two."""
    history = [HumanMessage("one", id="1"), HumanMessage("two", id="2")]
    graph = arm.graph("> a", arm.MessagesState, a=returns({"messages": write}))
    return arm.invoke(graph, {"messages": history})["messages"]


def said(id, text="new"):
    return AIMessage(text, id=id)


def drop(id):
    return RemoveMessage(id=id)


@gives([("HumanMessage", "s"), ("AIMessage", "t"), ("SystemMessage", "d"), ("AIMessage", "c")])
def test_every_spelling_becomes_a_full_message_with_an_id(arm):
    added = after(arm, ["s", ("ai", "t"), {"role": "system", "content": "d"}, AIMessageChunk("c")])[2:]
    assert len({message.id for message in added} - {None}) == 4
    return [(type(message).__name__, message.content) for message in added]


@gives(True)
def test_a_missing_id_is_set_on_the_callers_own_message(arm):
    message = AIMessage("mine")
    message.id = None  # newer versions of langchain-core give one at construction
    return after(arm, message)[-1].id == message.id is not None


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        ([said("1")], ["1 ai new", "2 human two"]),
        ([said("3", "first"), said("3", "last")], ["1 human one", "2 human two", "3 ai last"]),
        ([drop("1")], ["2 human two"]),
        ([drop("9")], Raised(ValueError)),
        ([drop("1"), said("1")], ["1 ai new", "2 human two"]),
        ([said("3"), drop("3")], ["1 human one", "2 human two"]),
        (
            [said("3"), drop(REMOVE_ALL_MESSAGES), said("4"), said("4"), drop("1")],
            ["4 ai new", "4 ai new", "1 remove "],
        ),
    ],
)
def test_messages_merge_by_id(write, expected):
    check(lambda arm: [f"{m.id} {m.type} {m.content}" for m in after(arm, write)], expected)


@gives([["HumanMessage", "AIMessage", "dict"], True])
def test_updates_already_carry_the_final_ids(arm):
    write = ["s", ("ai", "t"), {"role": "user", "content": "d"}]
    graph = arm.graph("> a", arm.MessagesState, a=returns({"messages": write}))
    (_, update), (_, state) = arm.stream(graph, {}, stream_mode=["updates", "values"])
    streamed = update["a"]["messages"]
    ids = [streamed[0].id, streamed[1].id, streamed[2]["id"]]
    return [[type(item).__name__ for item in streamed], ids == [m.id for m in state["messages"]]]


@gives(["hi"])
def test_the_openai_format_flattens_text_blocks(arm):
    class Formatted(TypedDict):
        messages: Annotated[list, arm.add_messages(format="langchain-openai")]

    input = {"messages": [HumanMessage([{"type": "text", "text": "hi"}])]}
    return [m.content for m in arm.invoke(arm.graph("> a", Formatted, a=returns(None)), input)["messages"]]
