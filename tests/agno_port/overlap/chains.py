"""A graph of two stages, and its plan."""

from typing import TypedDict

from agno_port import START, StateGraph

# Tests order their nodes with an event that is called `cue`.
PLAN = (
    'unordered = ["cue"]\n'
    '[[groups]]\ncounters = ["count"]\n[[groups.stages]]\nnodes = ["a"]\n[[groups.stages]]\nnodes = ["b"]\n'
)
THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    x: int
    y: int
    count: int


def chain(a, b, kind=StateGraph):
    return kind(State).add_node("a", a).add_node("b", b).add_edge(START, "a").add_edge("a", "b")
