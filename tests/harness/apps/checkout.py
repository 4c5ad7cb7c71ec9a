"""A checkout whose tools change the world and leave no mark on the state, and ports of it to graphs."""

import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from outside import ask


class Cart(TypedDict, total=False):
    item: str
    cost: Annotated[int, operator.add]
    note: str
    paid: bool


@tool
def quote(what: str) -> int:
    """Look up a price."""
    return len(ask(what))


@tool
def order(what: str) -> str:
    """Have something done."""
    return ask(what)


def doing(*deeds, **update):
    def node(state):
        for deed in deeds:
            order.invoke({"what": deed})
        return update

    return node


def paying(*deeds):
    return lambda state: doing(*deeds, paid=interrupt("Pay?"))(state)


def build(**replaced):
    nodes = {
        "goods": lambda state: {"cost": quote.invoke({"what": "goods"})},
        "freight": lambda state: {"cost": quote.invoke({"what": "freight"})},
        "reserve": doing("reserve"),
        "pack": doing("pack"),
        "label": doing(note="fragile"),
        "pay": paying("charge"),
    }
    graph = StateGraph(Cart)
    for name, node in (nodes | replaced).items():
        graph.add_node(name, node)
    graph.add_edge(START, "goods").add_edge(START, "freight").add_edge(["goods", "freight"], "reserve")
    graph.add_edge("reserve", "pack").add_edge("pack", "label").add_edge("pack", "pay")
    return graph.compile(InMemorySaver())


def charges_first():
    return build(pack=doing("pack", "charge"), pay=paying())


def until_the_question(input):
    build().invoke(input, {"configurable": {"thread_id": "ann"}})


def _errand(deed):
    return StateGraph(Cart).add_node(deed, doing(deed)).add_edge(START, deed).compile()


def errands(input, *, in_turn=("reserve", "charge"), at_once=("pack", "label")):
    def run(deed):
        return _errand(deed).invoke(input)

    for deed in in_turn:
        run(deed)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, at_once))


def swaps_those_in_turn(input):
    errands(input, in_turn=("charge", "reserve"))


def swaps_those_at_once(input):
    errands(input, at_once=("label", "pack"))
