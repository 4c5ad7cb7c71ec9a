"""A small LangGraph app with an approval, and ports of it to AgnoWorkflow, right and wrong."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

import agno_port
from agno_port import AgnoState, AgnoStateManager, AgnoWorkflow, checkpoint


class Order(TypedDict):
    ticker: str
    log: Annotated[list[str], operator.add]
    size: int
    note: str


def original():
    graph = StateGraph(Order).add_sequence(
        [
            (
                "plan",
                lambda state: {
                    "log": [state["ticker"]],
                    "size": state.get("size", 0) + get_runtime().context["lot"],
                },
            ),
            ("approve", lambda state: {"log": [interrupt("Buy?")]}),
        ]
    )
    return graph.add_edge(START, "plan").compile(InMemorySaver())


@dataclass
class Managed(AgnoState):
    ticker: str = ""
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    size: int = 0
    note: str = "none yet"
    audit: int = 0


def _nodes(extra):
    def plan(state, runtime):
        return {"log": [state.ticker], "size": state.size + runtime.context["lot"]} | extra

    return {
        "plan": plan,
        "approve": lambda state: {"log": [agno_port.interrupt("Buy?")]},
    }


def _port(extra, cls=Managed, has_saver=True, **options):
    saver = checkpoint.InMemorySaver() if has_saver else None
    workflow = AgnoWorkflow(AgnoStateManager(cls, saver=saver, **options))
    for name, node in _nodes(extra).items():
        workflow.add_node(name, node)
    return workflow.set_entry_point("plan").add_edge("plan", "approve")


def faithful():
    return _port({"performance_metrics": {"tokens": 3}})


def as_a_graph():
    graph = agno_port.StateGraph(Managed).add_sequence(list(_nodes({}).items()))
    return graph.add_edge(START, "plan").compile(checkpoint.InMemorySaver())


def audited():
    return _port({"audit": 1})


def writes_a_default():
    return _port({"note": "none yet"})


def other_default():
    @dataclass
    class Larger(Managed):
        size: int = 5

    return _port({}, Larger)


def refuses_the_edit():
    return _port({}, partitions={"plan": ["log", "size"], "approve": ["log"]})


def forgets_its_saver():
    return _port({}, has_saver=False)
