"""What stages share outside the state."""

import collections
import contextvars
import dataclasses
import functools
import itertools
import os
import queue
import random
import sqlite3
import subprocess
import sys
import threading
from types import SimpleNamespace

import httpx
import pydantic
import pytest
import requests
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from agno_port import get_config, interrupt
from tests.agno_port.overlap.chains import PLAN, chain

NOTES, DICE, IDS, JOBS = {}, random.Random(1), itertools.count(), queue.Queue()


LOGIN = httpx.Response(200, headers={"set-cookie": "a=1"}, request=httpx.Request("GET", "http://shop.test"))


def is_plain(value):
    return type(value) is dict


class Desk:
    def approve(self, state):
        return self.ask()

    def ask(self):
        return interrupt("?")


def note(state, config):
    NOTES["x"] = config["configurable"].get("bag", {})["x"] = 1


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (Desk().approve, lambda state: {}, "'a' may call interrupt"),
        (lambda state: {"x": len(NOTES)}, note, "'b' and 'a' share `NOTES`, and one changes it"),
        (note, lambda state: {"y": len(NOTES)}, "share `NOTES`"),
        (lambda state: DICE.random(), lambda state: {"y": DICE.random()}, "share `DICE`"),
        (lambda state: next(IDS), lambda state: {"y": next(IDS)}, "share `IDS`"),
        (lambda state: JOBS.put(1), lambda state: {"y": JOBS.get()}, "share `JOBS`"),
        (lambda state: {}, lambda state: {"y": is_plain(state)}, "'b' tests a value with type"),
        (lambda state: {"x": os.getenv("X")}, lambda state: os.environ.update(X=""), "share `environ`"),
        (note, lambda state: {"y": type(state["count"]) is int}, "'b' tests a value with type"),
        (note, lambda state: {"y": type(state) is dict}, "'b' tests a value with type"),
        (note, lambda state: {"y": state["x"] is NOTES}, "'b' tests a value with `is`"),
    ],
)
def test_code_that_needs_its_order_is_refused_by_name(plan, a, b, message):
    with pytest.raises(ValueError, match=message):
        chain(a, b).compile(overlap=plan)


class Ledger:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0


class Limits(pydantic.BaseModel):
    most: int = 0


class Tokens(BaseCallbackHandler):
    def __init__(self):
        self.count = 0


def shared_in(way):
    """A function that changes something, where no code shows it, and one that reads it."""

    def put(table):
        table["x"] = 1

    def book(ledger):
        ledger.total = 1

    bag, ledger, message, thing = {}, Ledger(), AIMessage(""), SimpleNamespace()
    table = [{"x": 0} for _ in range(20_000)]
    row, handlers, cached = table[7], {"read": lambda: bag.get("x")}, functools.cache(dict)
    chain = RunnableLambda(str) | RunnableLambda(lambda _: bag.get("x"))
    cached()

    class Base:
        def read(self):
            return bag.get("x")

    class Derived(Base):
        def read(self):
            return super().read()

    @dataclasses.dataclass
    class Form:
        x: int = dataclasses.field(default_factory=lambda: bag.get("x"))

    derived, limits, tokens, view = Derived(), Limits(), Tokens(), collections.ChainMap(bag)
    client, prompt = httpx.Client(trust_env=False, verify=False), PromptTemplate.from_template("")
    (variable := contextvars.ContextVar("bag")).set({})

    @tool
    def look() -> int:
        "Reads it."
        return bag.get("x", 0)

    return {
        "an argument": (lambda: put(bag), lambda: bag.get("x")),
        "a table of functions": (lambda: put(bag), lambda: handlers["read"]()),
        "a chain": (lambda: put(bag), lambda: chain.invoke(0)),
        "a tool": (lambda: put(bag), lambda: look.invoke({})),
        "a default": (lambda: put(bag), lambda own=bag: own.get("x")),
        "a cached function": (lambda: put(cached()), lambda: cached().get("x")),
        "the app's object": (lambda: book(ledger), lambda: ledger.total),
        "a library's object": (
            lambda: put(message.additional_kwargs),
            lambda: len(message.model_dump()["additional_kwargs"]),
        ),
        "a namespace": (lambda: setattr(thing, "x", 1), lambda: getattr(thing, "x", 0)),
        "a large table": (lambda: put(table[7]), lambda: table[7]["x"]),
        "a row of one": (lambda: put(table[7]), lambda: row["x"]),
        "a base class": (lambda: put(bag), lambda: derived.read()),
        "a field's factory": (lambda: put(bag), lambda: Form().x),
        "a new attribute": (lambda: book(derived), lambda: getattr(derived, "total", 0)),
        "a library's method": (lambda: setattr(limits, "most", 1), lambda: sum(limits.model_dump().values())),
        "a handler": (lambda: setattr(tokens, "count", 1), lambda: tokens.count),
        "a view": (lambda: put(bag), lambda: view.get("x")),
        "a client": (lambda: client.cookies.extract_cookies(LOGIN), lambda: len(client.cookies)),
        "a prompt": (lambda: setattr(prompt, "template", "x"), lambda: len(prompt.format())),
        "a context variable": (lambda: put(variable.get()), lambda: variable.get().get("x")),
    }[way]


def reading_first(plan, change, read):
    """The second stage reads before the first makes its change, unless it runs in order."""
    cue = threading.Event()

    def a(state):
        cue.wait(state.get("x", 20))
        change()

    def b(state):
        update = {"y": read()}
        cue.set()
        return update

    return chain(a, b).compile(overlap=plan)


@pytest.mark.parametrize(
    "way",
    [
        *("an argument", "a table of functions", "a chain", "a tool", "a default", "a cached function"),
        *("the app's object", "a library's object", "a namespace", "a large table", "a row of one"),
        *(
            "a base class",
            "a field's factory",
            "a new attribute",
            "a library's method",
            "a handler",
            "a view",
        ),
        *("a client", "a prompt", "a context variable"),
    ],
)
def test_a_change_to_shared_memory_is_noticed_however_it_is_reached(plan, caplog, way):
    graph = reading_first(plan, *shared_in(way))
    assert graph.invoke({}) == {"y": 1}
    assert "Discarding the early work" in caplog.text and "in order from now on" in caplog.text
    caplog.clear()
    assert graph.invoke({"x": 0})["y"] and not caplog.text


def test_a_module_that_the_stages_import_for_themselves_is_shared_too(plan, tmp_path, monkeypatch):
    (tmp_path / "late_notes.py").write_text("notes = []\n")
    monkeypatch.syspath_prepend(tmp_path)

    def change():
        from late_notes import notes

        notes.append(1)

    def read():
        import late_notes

        return len(late_notes.notes)

    assert reading_first(plan, change, read).invoke({}) == {"y": 1}
    del sys.modules["late_notes"]


def test_what_is_given_in_the_config_is_shared(plan, caplog):
    def bag():
        return get_config()["configurable"]["bag"]

    graph = reading_first(plan, lambda: bag().update(x=1), lambda: bag().get("x"))
    assert graph.invoke({}, {"configurable": {"bag": {}}}) == {"y": 1} and "it shares `bag`" in caplog.text


def test_the_global_generator_is_shared_only_if_the_app_seeds_it(tmp_path, plan):
    script = f"""
import random
from typing import TypedDict
from agno_port import START, StateGraph
SEED
nodes = [("a", lambda state: {{"x": random.random()}}), ("b", lambda state: {{"y": random.randint(1, 6)}})]
State = TypedDict("State", {{"x": float, "y": int, "count": int}})
StateGraph(State).add_sequence(nodes).add_edge(START, "a").compile(overlap={str(plan)!r}).invoke({{}})
"""
    errors = []
    for seed in ("", "random.seed(1)"):
        (tmp_path / "app.py").write_text(script.replace("SEED", seed))
        errors.append(
            subprocess.run([sys.executable, tmp_path / "app.py"], capture_output=True, text=True).stderr
        )
    assert errors[0] == "" and "and one changes it" in errors[1]


def test_stages_that_only_add_to_a_log_overlap_with_a_warning(plan, caplog):
    log, both = [], threading.Barrier(2, timeout=20)

    def node(state):
        log.append(1)
        both.wait()

    graph = chain(node, node).compile(overlap=plan)
    graph.invoke({}), graph.invoke({})
    assert len(log) == 4 and caplog.text.count("it shares `log`") == 2
    with pytest.raises(ValueError, match="share `log`"):
        chain(node, node).add_node("c", lambda state: {"x": log[0]}).compile(overlap=plan)


def test_a_plan_may_say_that_the_order_does_not_matter(plan, caplog):
    plan.write_text(PLAN.replace('"cue"', '"cue", "NOTES"'))
    NOTES.clear()
    assert reading_first(plan, lambda: NOTES.update(x=1), lambda: len(NOTES)).invoke({}) == {"y": 0}
    assert not caplog.text


def test_memory_that_only_one_stage_changes_and_a_client_are_not_shared(plan, caplog):
    class App:
        def __init__(self):
            self.client, self.limits = httpx.Client(transport=httpx.MockTransport(answer)), {"most": 1}
            self.seen, self.both = [], threading.Barrier(2, timeout=20)

        def a(self, state):
            self.both.wait()
            return {"x": self.client.get("http://shop.test").status_code * self.limits["most"]}

        def b(self, state):
            self.seen.append(self.client.get("http://shop.test").status_code)
            self.both.wait()
            return {"y": len(self.seen) * self.limits["most"]}

    def answer(request):
        return httpx.Response(200)

    app = App()
    assert chain(app.a, app.b).compile(overlap=plan).invoke({}) == {"x": 200, "y": 1} and not caplog.text


def test_reading_a_table_printing_and_making_a_singleton_change_nothing(plan, caplog):
    pandas = pytest.importorskip("pandas")
    prices = pandas.DataFrame({"close": range(40)}, pandas.date_range("2025", periods=40))
    session, only = requests.Session(), None

    def limits():
        nonlocal only
        if only is None:
            only = Limits()
        return only

    def node(state):
        print(session.prepare_request(requests.Request("GET", "http://shop.test")), file=sys.stderr)
        return {"x": len(prices.loc["2025-02"]) + limits().most + NOTES.copy().pop("none", 0)}

    assert chain(node, node).compile(overlap=plan).invoke({}) == {"x": 9} and not caplog.text


def test_the_search_and_the_digests_run_no_code_of_the_apps_objects(plan):
    ran = []

    class Lazy(dict):
        __class__ = property(ran.append)
        items = values = __iter__ = __reduce_ex__ = __getattr__ = lambda *args: ran.append(args)

    holder = SimpleNamespace(lazy=Lazy(x=1))
    chain(node := lambda state: {"x": holder.lazy["x"]}, node).compile(overlap=plan).invoke({})
    assert not ran


def test_a_singleton_that_is_made_from_an_argument_is_a_change(plan, caplog):
    only = None

    def limits(most):
        nonlocal only
        if only is None:
            only = Limits(most=most)

    chain(lambda state: limits(1), lambda state: limits(2)).compile(overlap=plan).invoke({})
    assert "it shares `only`" in caplog.text


def test_one_refusal_names_all_that_is_shared_and_a_class_stands_for_its_attributes(plan):
    class Cache:
        def __init__(self):
            self.rows, self.hits = {}, 0

        def node(self, state):
            self.rows[self.hits] = len(self.rows)
            self.hits += 1

    builder = chain(node := Cache().node, node)
    with pytest.raises(ValueError, match=r"list Cache\.hits, Cache\.rows under"):
        builder.compile(overlap=plan)
    plan.write_text(PLAN.replace("cue", "Cache"))
    builder.compile(overlap=plan)


def test_a_stage_that_shares_too_much_to_watch_runs_in_order(plan, caplog):
    data = bytearray(65 << 20)
    graph = chain(lambda state: {"x": data[0]}, lambda state: {"y": data[1]}).compile(overlap=plan)
    assert graph.invoke({}) == {"x": 0, "y": 0} and "`data`, which has more than the 64 MiB" in caplog.text


def test_stages_that_share_rows_in_memory_are_refused(plan):
    db = sqlite3.connect(":memory:")
    builder = chain(lambda state: db.execute("DELETE FROM t"), lambda state: db.execute("SELECT * FROM t"))
    with pytest.raises(ValueError, match="share rows through `db`"):
        builder.compile(overlap=plan)
    db.close()
