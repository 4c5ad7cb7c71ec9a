"""The thread that each stored sample holds. Run as a module, it writes a new sample to FILE."""

import dataclasses
import datetime
import decimal
import operator
import sys
from typing import Annotated, Any, TypedDict

import pydantic
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage

from agno_port import START, Send, StateGraph, add_messages, interrupt
from agno_port.checkpoint import SqliteSaver

KEYS = {"clear 线程": None, "encrypted": "c2FtcGxlLWtleS1mb3ItdGhlLXN0b3JlZC10ZXN0cyE="}
RAN = []


@dataclasses.dataclass
class SampleOrder:
    price: decimal.Decimal
    placed: datetime.datetime


class SampleReport(pydantic.BaseModel):
    text: str
    orders: tuple[SampleOrder, ...] = ()


class Desk(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    report: SampleReport
    other: Any


class Review(TypedDict):
    messages: Annotated[list, add_messages]
    log: list


def _draft(state):
    order = SampleOrder(decimal.Decimal("1.10"), datetime.datetime(2026, 5, 1, tzinfo=datetime.UTC))
    call = {"name": "quote", "args": {"symbol": "茅台"}, "id": "call"}
    return {
        "messages": [AIMessage("An answer. " * 30, tool_calls=[call], id="2")],
        "report": SampleReport(text="The opening of a report. " * 10, orders=(order,)),
        "other": {1: {2**70}, "gone": b"\xff"},
    }


def _revise(state):
    report = state["report"]
    return {
        "messages": [RemoveMessage("0")],
        "report": report.model_copy(update={"text": f"{report.text}More."}),
        "other": {1: {2**70}},
    }


def _logging(name, answer=None):
    def node(state):
        RAN.append(name)
        return {"log": [answer() if answer else name]}

    return node


def graph(saver):
    review = StateGraph(Review).add_sequence(
        [("read", _logging("read")), ("ask", _logging("ask", lambda: interrupt("Send?")))]
    )
    desk = StateGraph(Desk).add_sequence([("draft", _draft), ("revise", _revise)]).add_edge(START, "draft")
    desk.add_node("review", review.add_edge(START, "read").compile()).add_edge("revise", "review")
    desk.add_node("price", _logging("price")).add_conditional_edges(
        "revise", lambda s: Send("price", dict(s))
    )
    desk.add_node("close", _logging("close"), defer=True).add_edge(["draft", "review"], "close")
    return desk.compile(saver)


def paused(saver, thread):
    compiled, start = graph(saver), [HumanMessage("Hello", id="0"), HumanMessage("Buy?", id="1")]
    compiled.invoke({"messages": start}, {"configurable": {"thread_id": thread}})
    return compiled


if __name__ == "__main__":
    from tests.agno_port.checkpoint import sample

    for name, key in KEYS.items():
        with SqliteSaver(sys.argv[1], encryption_key=key) as saver:
            sample.paused(saver, name)
