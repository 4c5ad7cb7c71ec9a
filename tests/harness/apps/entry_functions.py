"""An entry function that stays as it is, over a graph with a subgraph and over its ports to workflows."""

import functools
import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from outside import Talker

from agno_port import AgnoState, AgnoWorkflow


class Order(TypedDict):
    ticker: str
    log: Annotated[list[str], operator.add]
    report: str
    note: str


class Research(TypedDict):
    ticker: str
    report: str


@dataclass
class PlainOrder:
    ticker: str = ""
    log: Annotated[list[str], operator.add] = field(default_factory=list)
    report: str = ""
    note: str = "never written"


@dataclass
class LabelledOrder(PlainOrder, AgnoState):
    state_version: str = "1.0.0"


@dataclass
class PlainResearch:
    ticker: str = ""
    report: str = ""


def build(graph, inner, ending=""):
    def write(state):
        ticker = state["ticker"] if isinstance(state, dict) else state.ticker
        return {"report": Talker().invoke(f"Report on {ticker}").content + ending}

    inner.add_node("write", write).add_edge(START, "write")
    graph.add_node("research", inner.compile()).add_node("sign", lambda state: {"log": ["signed"]})
    return graph.add_edge(START, "research").add_edge("research", "sign").compile()


def entry(given, outer, inner, ending=""):
    app = build(outer, inner, ending)
    return [app.invoke(given), *app.stream(given, stream_mode="values"), *inner.compile().stream(given)]


def original(given):
    return entry(given, StateGraph(Order), StateGraph(Research))


def plain(given, cls=PlainOrder, ending=""):
    return entry(given, AgnoWorkflow(cls), AgnoWorkflow(PlainResearch), ending)


labelled = functools.partial(plain, cls=LabelledOrder)
wrong_inside = functools.partial(plain, ending="!")
