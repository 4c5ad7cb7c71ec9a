from typing import TypedDict

import pytest

from agno_port import START, Command, StateGraph, interrupt
from agno_port.checkpoint import InMemorySaver, upgrade
from agno_port.errors import UnreadableThreadError
from tests.checkpoint.graphs import THREAD, chain


class First(TypedDict, total=False):
    name: str
    price: int


class Third(TypedDict, total=False):
    first: str
    last: str
    price: int  # in cents
    answer: str


@upgrade(Third, from_version=1)
def split_name(values):
    first, _, last = values.pop("name", "").partition(" ")
    return values | {"first": first, "last": last}


@upgrade(Third, from_version=2)
def to_cents(values):
    return values | {"price": values.get("price", 0) * 100}


def ask(state):
    return {"answer": interrupt("Buy?")}


@pytest.fixture
def saver():
    saver = InMemorySaver()
    chain(saver, ask, schema=First).invoke({"name": "Ada King", "price": 2}, THREAD)
    return saver


def test_a_paused_thread_is_brought_forward_once(saver):
    graph = chain(saver, ask, schema=Third)
    expected = {"first": "Ada", "last": "King", "price": 200}

    assert graph.get_state(THREAD).values == expected
    assert graph.invoke(Command(resume="yes"), THREAD) == expected | {"answer": "yes"}
    assert [one.values["price"] for one in graph.get_state_history(THREAD)] == [200, 200, 0]
    assert graph.get_state(THREAD).values == expected | {"answer": "yes"}


def test_an_older_app_refuses_a_newer_thread(saver):
    chain(saver, ask, schema=Third).invoke(Command(resume="yes"), THREAD)

    with pytest.raises(UnreadableThreadError, match="schema version 3, and this app's has only 1"):
        chain(saver, ask, schema=First).get_state(THREAD)


def test_a_siblings_result_under_the_old_schema_is_not_applied_to_the_new():
    def build(schema, price):
        graph = StateGraph(schema).add_node(ask).add_node("quote", lambda state: {"price": price})
        return graph.add_edge(START, "ask").add_edge(START, "quote").compile(saver)

    saver = InMemorySaver()
    build(First, 2).invoke({"name": "Ada"}, THREAD)

    assert build(Third, 200).invoke(Command(resume="yes"), THREAD)["price"] == 200


@pytest.mark.parametrize(
    ("version", "function", "words"),
    [
        (2, dict, "no upgrade is registered"),
        (1, lambda values: values["gone"], "KeyError"),
        (1, print, "must return"),
    ],
)
def test_a_missing_or_failing_upgrade_is_named(saver, version, function, words):
    class Next(First):
        pass

    upgrade(Next, from_version=version)(function)

    with pytest.raises(UnreadableThreadError, match=f"from version 1 of Next: .*{words}"):
        chain(saver, ask, schema=Next).get_state(THREAD)
