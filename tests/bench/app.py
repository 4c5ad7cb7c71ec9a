"""A small app for the measuring tests, which copy it to a folder of their own."""

import functools
import itertools
import operator
from typing import Annotated, TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Send

HELD_BYTES = 2_000_000
ANSWER_ITEMS = 20_000

_serial = itertools.count()


class State(TypedDict, total=False):
    notes: Annotated[list, operator.add]


@tool
def numbers() -> list:
    """An answer that takes much memory to rebuild."""
    return [{}] * ANSWER_ITEMS


def draw():
    """Captured: equal requests with different answers."""
    return next(_serial)


def work(state):
    answer = numbers.invoke({})
    held = bytearray(HELD_BYTES)
    reply = FakeListChatModel(responses=["hello"]).invoke("hi").content
    return {"notes": [reply, len(held), len(answer)]}


def fail(state):
    raise ValueError("as recorded")


def build():
    builder = StateGraph(State).add_node(work).add_node("draw", lambda _: {"notes": [draw()]})
    builder.add_edge(START, "work").add_conditional_edges("work", lambda _: [Send("draw", {})] * 3)
    return builder.compile()


def with_subgraph():
    inner = StateGraph(State).add_node("only", lambda _: {"notes": [1]}).add_edge(START, "only").compile()
    return StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile()


def failing_entry():
    return StateGraph(State).add_node(fail).add_edge(START, "fail").compile().invoke({"notes": []})


@functools.cache
def cached_entry():
    graph = StateGraph(State).add_node("only", lambda _: {"notes": [1]}).add_edge(START, "only").compile()
    return graph.invoke({"notes": []})
