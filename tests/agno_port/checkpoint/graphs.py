"""Small graphs for the savers' tests, and ways of looking at what they stored."""

import operator
from typing import Annotated, Any, TypedDict

from agno_port import END, START, StateGraph

THREAD = {"configurable": {"thread_id": "t"}, "recursion_limit": 100_000}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    value: Any
    count: int


def chain(saver, *nodes, schema=State, **options):
    named = [(f"node{position}", node) for position, node in enumerate(nodes)]
    return StateGraph(schema).add_sequence(named).add_edge(START, "node0").compile(saver, **options)


def loop(saver, node, steps, schema=State):
    """Runs `node` until `count` reaches `steps`."""
    graph = StateGraph(schema).add_node("step", node).add_edge(START, "step")
    graph.add_node("count", lambda state: {"count": state.get("count", 0) + 1}).add_edge("step", "count")
    return graph.add_conditional_edges("count", lambda s: "step" if s["count"] < steps else END).compile(
        saver
    )


def stored_bytes(saver, thread="t"):
    return sum(len(entry.data) for entry in saver.backend.dump(thread)[1])


def history(graph, config=THREAD):
    return [
        (one.values, one.next, [(task.name, task.result) for task in one.tasks])
        for one in graph.get_state_history(config)
    ]
