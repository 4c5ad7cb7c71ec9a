"""An app that pauses, with a retry, an error handler and a `@task` call on the way."""

import operator
from typing import Annotated

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt
from typing_extensions import TypedDict

import agno_port
import agno_port.checkpoint


class State(TypedDict):
    log: Annotated[list, operator.add]


@task
def price(item):
    return len(item)


def build(builder=StateGraph, ask=interrupt, saver=InMemorySaver, question="buy?", **options):
    def flaky(state):
        raise ConnectionError("down")

    inner = builder(State).add_node("sell", lambda state: {"log": [ask("sell?")]}).add_edge(START, "sell")
    graph = builder(State)
    graph.add_node("buy", lambda state: {"log": [price("tea").result(), ask(question)]})
    graph.add_node("desk", inner.compile())
    retry = RetryPolicy(initial_interval=0, jitter=False)
    graph.add_node("quote", flaky, retry_policy=retry, error_handler=lambda state: {"log": ["no quote"]})
    graph.add_node("settle", lambda state: {"log": ["settled"]})
    graph.add_edge(START, "buy").add_edge(START, "desk").add_edge(["buy", "desk"], "settle")
    graph.add_edge("settle", "quote")
    return graph.compile(checkpointer=saver(), **{"interrupt_before": ["settle"], **options})


def graph():
    return build()


def native():
    return build(agno_port.StateGraph, agno_port.interrupt, agno_port.checkpoint.InMemorySaver)


def asks_something_else():
    return build(question="sell?")


def never_pauses_to_settle():
    return build(interrupt_before=[])


def converses(build=graph, **options):
    """The app's own entry function, which holds the thread itself."""
    app, config = build(), {"configurable": {"thread_id": "mine"}}
    app.invoke({"log": []}, config, **options)
    return "asked"


def converses_saving_less():
    return converses(durability="exit")


def entry():
    return converses()
