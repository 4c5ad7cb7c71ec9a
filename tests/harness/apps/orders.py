"""Small graphs that the tests port to Agno by hand."""

import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import interrupt


class Order(TypedDict, total=False):
    price: int
    total: int
    tax: int
    shipping: int
    rounds: int
    log: Annotated[list[str], operator.add]
    paid: bool


def build(*, shipping=50):
    graph = StateGraph(Order)
    graph.add_node("open", lambda state: {"total": state["price"], "log": ["opened"]})
    graph.add_node("audit", lambda state: {"total": state["total"]})  # leaves no mark on the state
    graph.add_node("haggle", lambda state: {"rounds": state.get("rounds", 0) + 1, "log": ["haggled"]})
    graph.add_node("tax", lambda state: {"tax": (state["total"] + state.get("shipping", 0)) // 10})
    graph.add_node("ship", lambda state: {"shipping": shipping})
    graph.add_node("pay", lambda state: {"paid": interrupt("Pay?") == "yes"})
    graph.add_edge(START, "open")
    graph.add_edge("open", "audit")
    graph.add_edge("audit", "haggle")
    graph.add_conditional_edges("haggle", lambda state: "haggle" if state["rounds"] < 4 else ["tax", "ship"])
    graph.add_edge(["tax", "ship"], "pay")
    graph.add_edge("pay", END)
    return graph.compile(checkpointer=InMemorySaver())


def endless():
    graph = StateGraph(Order)
    graph.add_node("haggle", lambda state: {"rounds": state["rounds"] + 1})
    graph.add_edge(START, "haggle")
    graph.add_edge("haggle", "haggle")
    return graph.compile()


def exported():
    from agno.db.in_memory import InMemoryDb

    from agno_port import to_agno

    return to_agno(build().builder, db=InMemoryDb())


def exported_wrongly():
    from agno_port import to_agno

    return to_agno(build(shipping=60))
