import operator
import uuid
from typing import Annotated, TypedDict

import pytest

from agno_port import START, Command, Overwrite, StateGraph, add_messages, interrupt
from agno_port.checkpoint import InMemorySaver, upgrade
from agno_port.errors import UnreadableThreadError
from tests.agno_port.checkpoint.graphs import THREAD, chain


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


class Old(TypedDict, total=False):
    log: Annotated[list, operator.add]
    notes: Annotated[list, operator.add]
    total: Annotated[int, operator.add]
    messages: Annotated[list, add_messages]
    price: int
    answer: str


def new_schema(change):
    class New(TypedDict, total=False):
        log: Annotated[list, operator.add]
        events: Annotated[list, operator.add]
        total: Annotated[int, operator.add]
        messages: Annotated[list, add_messages]
        price: int
        length: int
        answer: str

    upgrade(New, from_version=1)(change)
    return New


def shout(values):
    for message in values.get("messages", ()):
        message.content = message.content.upper()
    return values


CHANGES = {
    "none": dict,
    "a plain key": lambda v: v | {"price": v.get("price", 0) * 100},
    "each item": lambda v: v | {"log": [{"text": one} for one in v.get("log", ())]},
    "an item more": lambda v: v | {"log": ["header", *v.get("log", ())]},
    "a sum": lambda v: v | {"total": v.get("total", 0) * 100 + 7},
    "a rename": lambda v: {"events": v.pop("notes", [])} | v,
    "a derived key": lambda v: v | {"length": len(v.get("log", ()))},
    "messages in place": shout,
}
START_VALUES = {"log": ["x"], "notes": ["x"], "total": 1, "price": 1, "messages": [("user", "hi")]}
SIBLINGS = {
    "adding": [
        {"log": ["x"], "notes": ["x"], "total": 1, "price": 2, "messages": [("ai", "paid")]},
        {"log": ["y"], "notes": ["y", "z"], "total": 4},
    ],
    "overwriting": [{"log": Overwrite(["y"]), "notes": Overwrite(["y"]), "total": Overwrite(9)}],
}


def side_by_side(schema, saver, updates, ran):
    graph = StateGraph(schema).add_node(ask).add_edge(START, "ask")
    for number, update in enumerate(updates):
        graph.add_node(f"n{number}", lambda state, update=update: ran.append(1) or update)
        graph.add_edge(START, f"n{number}")
    return graph.compile(saver)


@pytest.mark.parametrize("siblings", SIBLINGS)
@pytest.mark.parametrize("change", CHANGES)
def test_upgrading_during_a_pause_gives_what_upgrading_after_it_would(change, siblings):
    results = []
    for resumed_as in (Old, new_schema(CHANGES[change])):
        saver, ran, updates = InMemorySaver(), [], SIBLINGS[siblings]
        side_by_side(Old, saver, updates, ran).invoke(START_VALUES, THREAD)
        side_by_side(resumed_as, saver, updates, ran).invoke(Command(resume="yes"), THREAD)
        values = side_by_side(new_schema(CHANGES[change]), saver, updates, ran).get_state(THREAD).values
        results.append(values | {"messages": [one.content for one in values["messages"]]})
        assert len(ran) == len(updates)

    assert results[1] == results[0]


def test_a_key_that_an_upgrade_makes_up_does_not_become_a_siblings_write():
    saver, schema = InMemorySaver(), new_schema(lambda v: v | {"answer": uuid.uuid4().hex})
    side_by_side(Old, saver, [{"price": 2}], []).invoke({}, THREAD)

    result = side_by_side(schema, saver, [{}], []).invoke(Command(resume="yes"), THREAD)

    assert (result["answer"], result["price"]) == ("yes", 2)


def test_an_upgrade_that_fails_on_a_finished_tasks_writes_runs_nothing():
    saver, ran = InMemorySaver(), []
    side_by_side(Old, saver, [{"price": 0}], ran).invoke({"price": 1}, THREAD)
    graph = side_by_side(new_schema(lambda v: {"price": 1 // v.get("price", 1)}), saver, [{}], ran)

    with pytest.raises(UnreadableThreadError, match=r"ZeroDivisionError.*a task that has finished"):
        graph.invoke(Command(resume="yes"), THREAD)
    assert (len(ran), len(list(graph.get_state_history(THREAD)))) == (1, 2)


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
