"""A small app for the measuring tests, which copy it to a folder of their own."""

import asyncio
import dataclasses
import datetime
import functools
import itertools
import operator
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

from langchain_core.language_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send

import agno_port
from agno_port import AgnoState, AgnoWorkflow, checkpoint

HELD_BYTES = 2_000_000
ANSWER_ITEMS = 20_000

_serial = itertools.count()
_generator = random.Random()
_saver, _ported_saver = InMemorySaver(), checkpoint.InMemorySaver()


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


def reads(state):
    return {"notes": [datetime.datetime.now(), time.perf_counter(), random.random(), _generator.random()]}


def reads_in_threads(state):
    with ThreadPoolExecutor(2) as pool:
        return {"notes": list(pool.map(lambda _: [time.time(), uuid.uuid4()], range(2)))}


def _turns(graph_class, send, kept):
    """Two turns on a new thread of a saver that outlives the call, then a run without one."""
    builder = graph_class(State).add_node(reads).add_node(reads_in_threads).add_edge(START, "reads")
    builder.add_conditional_edges("reads", lambda _: [send("reads_in_threads", {})] * 2)
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    return [builder.compile(checkpointer=saver).invoke({"notes": []}, config) for saver in (kept, kept, None)]


def timely_entry():
    return _turns(StateGraph, Send, _saver)


def timely_port():
    return _turns(agno_port.StateGraph, agno_port.Send, _ported_saver)


class Count(TypedDict):
    count: int


@dataclasses.dataclass
class NumberedCount(AgnoState):
    count: int = 0
    serial: int = 0


def counting(input):
    builder = StateGraph(Count).add_node("add", lambda state: {"count": state["count"] + 1})
    return {"final": builder.add_edge(START, "add").compile().invoke(input)}


def counting_workflow(input):
    """Its timings and its serial number differ in every run."""
    workflow = AgnoWorkflow(NumberedCount)
    workflow.add_node("add", lambda state: {"count": state.count + 1, "serial": next(_serial)})
    return {"final": asyncio.run(workflow.set_entry_point("add").ainvoke(input))}


def failing_entry():
    return StateGraph(State).add_node(fail).add_edge(START, "fail").compile().invoke({"notes": []})


@functools.cache
def cached_entry():
    graph = StateGraph(State).add_node("only", lambda _: {"notes": [1]}).add_edge(START, "only").compile()
    return graph.invoke({"notes": []})


_prices = {}


def fetch_price(ticker):
    """Captured."""
    return next(_serial)


def _priced(fetch):
    def node(state):
        return {"notes": [fetch("NVDA"), fetch_price("never cached")]}

    return StateGraph(State).add_node(node).add_edge(START, "node").compile()


def caching():
    return _priced(
        lambda ticker: _prices[ticker] if _prices else _prices.setdefault(ticker, fetch_price(ticker))
    )


def not_caching():
    return _priced(lambda ticker: fetch_price(ticker))


@task
def stamp(name):
    return name, time.time()


@entrypoint()
def timely_tasks(input):
    return [one.result() for one in list(map(stamp, "abc"))]
