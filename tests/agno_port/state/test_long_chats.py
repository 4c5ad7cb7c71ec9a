"""A long conversation is merged through an index, which must never show."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph import graph as langgraph

import agno_port
from agno_port.checkpoint import InMemorySaver


def renamed(messages, step):
    messages[-1].id = f"renamed-{step}"
    return [messages[-1]]


MOVES = {
    "add": lambda messages, step: [AIMessage("new", id=f"new-{step}")],
    "add bare": lambda messages, step: AIMessage("bare", id=f"bare-{step}"),
    "add twice": lambda messages, step: [AIMessage(text, id=f"twice-{step}") for text in "ab"],
    "add a dict": lambda messages, step: [{"role": "user", "content": "dict", "id": f"dict-{step}"}],
    "add a chunk": lambda messages, step: [AIMessageChunk("chunk", id=f"chunk-{step}")],
    "add nothing": lambda messages, step: [],
    "replace": lambda messages, step: [AIMessage(f"edit {step}", id=messages[step].id)],
    "replace the last": lambda messages, step: [AIMessage(f"last {step}", id=messages[-1].id)],
    "remove": lambda messages, step: [RemoveMessage(id=messages[step].id)],
    "bring back": lambda messages, step: [AIMessage("back", id="1")],
    "return all": lambda messages, step: [*messages, AIMessage("after", id=f"after-{step}")],
    "rename in place": renamed,
    "pop in place": lambda messages, step: [AIMessage("again", id=messages.pop(1).id)],
    "append in place": lambda messages, step: messages.append(AIMessage("quiet", id=f"quiet-{step}")) or [],
    "swap in place": lambda messages, step: messages.reverse() or [AIMessage("swapped", id=messages[0].id)],
}


def run(library, moves, saver=None, length=30):
    graph = library.StateGraph(library.MessagesState)
    graph.add_sequence(
        [
            (
                str(step),
                lambda state, step=step, move=move: {"messages": MOVES[move](state["messages"], step)},
            )
            for step, move in enumerate(moves)
        ]
    )
    graph, thread = graph.add_edge(library.START, "0").compile(saver), {"configurable": {"thread_id": "1"}}
    result = graph.invoke({"messages": [AIMessage("old", id=str(n)) for n in range(length)]}, thread)
    result = graph.get_state(thread).values if saver else result
    return [(type(message), message.id, message.content) for message in result["messages"]]


@settings(max_examples=120, deadline=None, database=None)
@given(st.lists(st.sampled_from(list(MOVES)), min_size=2, max_size=7))
def test_any_edits_give_langgraphs_conversation(moves):
    assert run(agno_port, moves) == run(langgraph, moves) == run(agno_port, moves, InMemorySaver())


@pytest.mark.parametrize("replacement", [True, 1.0])
def test_a_message_replaced_by_an_equal_one_is_saved(replacement):
    def message(value, id="a"):
        return AIMessage("", id=id, additional_kwargs={"value": value})

    graph = agno_port.StateGraph(agno_port.MessagesState)
    graph.add_node("edit", lambda state: {"messages": [message(replacement), message(0, "b")]})
    graph = graph.set_entry_point("edit").compile(InMemorySaver())
    graph.invoke({"messages": [message(1)]}, thread := {"configurable": {"thread_id": "1"}})

    assert type(graph.get_state(thread).values["messages"][0].additional_kwargs["value"]) is type(replacement)


@pytest.mark.parametrize("length", [3, 30])
def test_an_id_changed_in_place_and_not_returned_is_taken_as_langgraph_takes_it(monkeypatch, length):
    def quietly(messages, step):
        messages[0].id = "moved"
        return [AIMessage("another", id="moved")]

    monkeypatch.setitem(MOVES, "quietly", quietly)

    assert run(agno_port, ["add", "quietly"], None, length) == run(
        langgraph, ["add", "quietly"], None, length
    )
