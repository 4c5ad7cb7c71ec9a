"""One app, and ports of it that rename and restructure."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from outside import Talker

import agno_port


class Original(TypedDict, total=False):
    ticker: str
    market_report: str
    news_report: str
    debate: dict
    log: Annotated[list, operator.add]


class Ported(TypedDict, total=False):
    symbol: str
    reports: Annotated[dict, operator.or_]
    debate: dict
    log: Annotated[list, operator.add]


def ask():
    return Talker().invoke("Report.").content  # the same prompt from each analyst


def original():
    graph = StateGraph(Original)
    graph.add_node("Market Analyst", lambda state: {"market_report": ask()})
    graph.add_node("News Analyst", lambda state: {"news_report": ask()})
    graph.add_node("Judge", lambda state: {"debate": {"count": 1, "on": state["ticker"]}})
    graph.add_node("Trader", lambda state: {"log": ["BUY"]})
    graph.add_node("Auditor", lambda state: None)
    graph.add_edge(START, "Market Analyst").add_edge(START, "News Analyst")
    graph.add_edge(["Market Analyst", "News Analyst"], "Judge").add_edge("Judge", "Trader")
    graph.add_conditional_edges(
        "Trader", lambda state: "Auditor" if state["ticker"] == "X" else END, ["Auditor", END]
    )
    return graph.add_edge("Auditor", END)


def market(state):
    return {"reports": {"market": ask()}}


def judge(state, rounds=1):
    return {"debate": {"rounds": rounds, "on": state["symbol"]}}


def renamed(*, rounds=1):
    """The analysts' new names sort the other way round."""
    graph = agno_port.StateGraph(Ported)
    graph.add_node("stocks", market).add_node("headlines", lambda state: {"reports": {"news": ask()}})
    graph.add_node("judge", lambda state: judge(state, rounds)).add_node(
        "Trader", lambda state: {"log": ["BUY"]}
    )
    graph.add_edge(START, "stocks").add_edge(START, "headlines")
    return graph.add_edge(["stocks", "headlines"], "judge").add_edge("judge", "Trader")


def renamed_wrongly():
    return renamed(rounds=2)


def restructured(*, trade="BUY", extra=None, reducer=operator.add):
    """The analysts take turns, a node is new, and the judge also trades."""
    state = TypedDict("State", {**Ported.__annotations__, "log": Annotated[list, reducer]}, total=False)
    steps = [
        ("headlines", lambda state: {"reports": {"news": ask()}}),
        ("pause", lambda state: extra),
        ("stocks", market),
        ("desk", lambda state: judge(state) | ({"log": [trade]} if trade else {})),
    ]
    return agno_port.StateGraph(state).add_sequence(steps).add_edge(START, "headlines")


def other_trade():
    return restructured(trade="SELL")


def no_trade():
    return restructured(trade=None)


def stray_write():
    return restructured(extra={"debate": {}})


def other_reducer():
    return restructured(reducer=lambda old, new: old + new + new)
