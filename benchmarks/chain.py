"""A chain of trivial nodes, so that nearly all the time of a run is the engine's."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph

import agno_port

NODES = 50
CONFIG = {"recursion_limit": NODES + 10}


class State(TypedDict):
    count: int


def step(state: State) -> State:
    return {"count": state["count"] + 1}


async def async_step(state: State) -> State:
    return {"count": state["count"] + 1}


class BareLoop:
    """The floor: the same nodes, and no engine."""

    def __init__(self, node: Any) -> None:
        self._nodes = [node] * NODES

    def invoke(self, state: dict[str, int], config: Any) -> dict[str, int]:
        for node in self._nodes:
            state = state | node(state)
        return state

    async def ainvoke(self, state: dict[str, int], config: Any) -> dict[str, int]:
        for node in self._nodes:
            state = state | await node(state)
        return state


def _chain(builder_class: Any, node: Any) -> Any:
    builder = builder_class(State)
    names = [f"node_{index}" for index in range(NODES)]
    for name in names:
        builder.add_node(name, node)
    for source, destination in pairwise([START, *names, END]):
        builder.add_edge(source, destination)
    return builder.compile()


ENGINES: dict[str, Callable[[Any], Any]] = {
    "LangGraph": lambda node: _chain(StateGraph, node),
    "native": lambda node: _chain(agno_port.StateGraph, node),
    "ported": lambda node: agno_port.port(_chain(StateGraph, node)),
    "bare loop": BareLoop,
}
