"""Running stages side by side to a plan."""

import asyncio
import functools
import itertools
import os
import queue
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import TypedDict

import httpx
import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import StateGraph as LangGraph
from prometheus_client import CollectorRegistry

from agno_port import END, START, StateGraph, get_config, interrupt, metrics, port, takeover
from agno_port.checkpoint import InMemorySaver
from harness.fuzz import overlap as fuzzer

PLAN = (
    '[[groups]]\ncounters = ["count"]\n[[groups.stages]]\nnodes = ["a"]\n[[groups.stages]]\nnodes = ["b"]\n'
)
THREAD = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    x: int
    y: int
    count: int


@pytest.fixture
def plan(tmp_path):
    (path := tmp_path / "overlap.toml").write_text(PLAN)
    return path


def chain(a, b, kind=StateGraph):
    return kind(State).add_node("a", a).add_node("b", b).add_edge(START, "a").add_edge("a", "b")


@pytest.mark.parametrize("way", ["compile", "port", "takeover", "async"])
def test_both_stages_are_under_way_at_once_and_commit_in_order(plan, way):
    both = threading.Barrier(2, timeout=20)

    def node(key, more):
        return lambda state: {key: both.wait() * 0, "count": state.get("count", 0) + more}

    nodes = node("x", 1), node("y", 10)
    if way == "takeover":
        with takeover(overlap=plan):
            graph = chain(*nodes, LangGraph).compile()
    else:
        graph = (
            port(chain(*nodes, LangGraph), overlap=plan)
            if way == "port"
            else chain(*nodes).compile(overlap=plan)
        )
    options = {"stream_mode": "updates"}
    updates = asyncio.run(graph.ainvoke({}, **options)) if way == "async" else graph.invoke({}, **options)
    assert updates == [{"a": {"x": 0, "count": 1}}, {"b": {"y": 0, "count": 11}}]


def test_a_stale_read_is_discarded_with_a_warning_and_a_metric(plan, caplog):
    graph = chain(lambda state: {"x": 2}, lambda state: {"y": state["x"]}).compile(overlap=plan)
    metrics.enable(registry := CollectorRegistry())
    try:
        assert graph.invoke({"x": 1}) == {"x": 2, "y": 2}
        labels = {"stage": "b", "outcome": "discarded"}
        assert registry.get_sample_value("agno_port_early_stages_total", labels) == 1
    finally:
        metrics.disable()
    assert "in 'b', it read 'x', which has since changed" in caplog.text


def test_a_later_stage_commits_nothing_if_an_earlier_one_fails(plan, caplog):
    has_run = threading.Event()

    def fails(state):
        has_run.wait(20)
        raise KeyError("a")

    graph = chain(fails, lambda state: has_run.set() or {"y": 1}).compile(InMemorySaver(), overlap=plan)
    with pytest.raises(KeyError):
        graph.invoke({"x": 1}, THREAD)
    assert (graph.get_state(THREAD).values, graph.get_state(THREAD).next) == ({"x": 1}, ("a",))
    assert "stage 'b', whose calls may be made again" in caplog.text


@pytest.mark.parametrize(
    ("options", "config"),
    [({"interrupt_after": ["a"]}, {}), ({}, {"max_concurrency": 1}), ({}, {"recursion_limit": 1})],
)
def test_a_stage_that_may_not_run_or_has_no_slot_does_not_start(plan, caplog, options, config):
    has_run = threading.Event()

    def fails(state):
        raise KeyError(has_run.wait(0.05))

    graph = chain(fails, lambda state: has_run.set()).compile(overlap=plan, **options)
    with pytest.raises(KeyError, match="False"):
        graph.invoke({}, config)
    assert not caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: graph.nodes.pop("b") and graph.edges.remove(("a", "b")), "it has no node 'b'"),
        (
            lambda graph: graph.add_conditional_edges("a", lambda state: "b"),
            "'a' has a router that does not list",
        ),
        (
            lambda graph: graph.add_conditional_edges("a", lambda state: "b", ["b", END]),
            "'a' may lead to __end__",
        ),
        (
            lambda graph: graph.nodes.pop("a") and graph.add_node("a", lambda state: interrupt("?")),
            "'a' may call",
        ),
    ],
)
def test_a_plan_that_does_not_fit_is_refused_by_name(plan, change, message):
    change(builder := chain(lambda state: {}, lambda state: {}))
    with pytest.raises(ValueError, match=f"overlap.toml does not fit the graph: {message}"):
        builder.compile(overlap=plan)


def test_the_engine_loads_nothing_of_it_without_a_plan():
    script = "import sys, agno_port; print([name for name in sys.modules if 'overlap' in name])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_misspelt_key_is_refused(plan):
    plan.write_text(PLAN.replace("counters", "counter"))
    with pytest.raises(ValueError, match="unknown key `counter`"):
        takeover(overlap=plan)


def test_random_chains_end_as_their_plain_runs_do():
    found = [fuzzer.judge(fuzzer.generate(f"0/{number}")) for number in range(25)]
    assert [one.difference for one in found if one.difference] == []
    assert {bool(one.warnings) for one in found} == {True, False}


def test_takeover_names_a_node_of_a_plan_that_fits_no_graph(plan, caplog):
    other = LangGraph(State).add_node("c", lambda state: {"x": 1}).add_edge(START, "c")
    with takeover(overlap=plan):
        first = other.compile()
        chain(lambda state: {}, lambda state: {}, LangGraph).compile()
    assert first.invoke({}) == {"x": 1} and not caplog.text
    with pytest.raises(ValueError, match="the nearest has no node 'a'"), takeover(overlap=plan):
        other.compile().invoke({})
    assert "the nearest has no node 'a'" in caplog.text


def test_a_plan_may_be_saved_on_windows(plan):
    plan.write_text(PLAN.replace('"b"', '"分析"'), "utf-8-sig", newline="\r\n")
    nodes = [("a", lambda state: {"x": 1}), ("分析", lambda state: {"y": 2})]
    builder = StateGraph(State).add_sequence(nodes).add_edge(START, "a")
    assert builder.compile(overlap=plan).invoke({}) == {"x": 1, "y": 2}
    plan.write_text(PLAN, "utf-16")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        builder.compile(overlap=plan)


NOTES, DICE, IDS, JOBS = {}, random.Random(1), itertools.count(), queue.Queue()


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
    }[way]


def reading_first(plan, change, read):
    """The second stage reads before the first makes its change, unless it runs in order."""
    has_read = threading.Event()

    def a(state):
        has_read.wait(state.get("x", 20))
        change()

    def b(state):
        update = {"y": read()}
        has_read.set()
        return update

    return chain(a, b).compile(overlap=plan)


@pytest.mark.parametrize(
    "way",
    [
        *("an argument", "a table of functions", "a chain", "a tool", "a default", "a cached function"),
        *("the app's object", "a library's object", "a namespace", "a large table", "a row of one"),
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
    plan.write_text('unordered = ["NOTES"]\n' + PLAN)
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


def test_a_stage_that_shares_too_much_to_watch_runs_in_order(plan, caplog):
    data = bytearray(65 << 20)
    graph = chain(lambda state: {"x": data[0]}, lambda state: {"y": data[1]}).compile(overlap=plan)
    assert graph.invoke({}) == {"x": 0, "y": 0} and "`data`, which has more than the 64 MiB" in caplog.text


KILLED = """
import json, os, signal, sys, threading
from typing import TypedDict
from agno_port import START, StateGraph
from agno_port.checkpoint import SqliteSaver

victim, overlap = sys.argv[2], sys.argv[3] or None
has_ended = threading.Event()

def node(name, key, more):
    def run(state):
        if name == victim:
            has_ended.wait(20 if overlap else 0)
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "c":
            has_ended.set()
        return {key: name, "count": state.get("count", 0) + more}
    return name, run

State = TypedDict("State", {"x": str, "y": str, "z": str, "count": int})
builder = StateGraph(State).add_sequence([node("a", "x", 1), node("b", "y", 10), node("c", "z", 100)])
graph = builder.add_edge(START, "a").compile(SqliteSaver(sys.argv[1]), overlap=overlap)
thread = {"configurable": {"thread_id": "t"}}
graph.invoke({"count": 0} if victim else None, thread, durability="sync")
print(json.dumps([[one.values, one.next, one.metadata["step"]] for one in graph.get_state_history(thread)]))
"""


@pytest.mark.parametrize("victim", ["a", "b"])
def test_a_resume_after_a_kill_is_the_plain_runs(tmp_path, plan, victim):
    plan.write_text(PLAN + '[[groups.stages]]\nnodes = ["c"]\n')
    (tmp_path / "app.py").write_text(KILLED)
    histories = []
    for name, overlap in (("plain.db", ""), ("overlapped.db", plan)):
        command = [sys.executable, tmp_path / "app.py", tmp_path / name]
        assert subprocess.run([*command, victim, overlap]).returncode == -signal.SIGKILL
        histories.append(subprocess.check_output([*command, "", overlap], text=True))
    assert histories[0] == histories[1] and '"count": 111' in histories[0]


def test_a_task_id_from_a_copy_of_the_config_is_the_real_one(plan):
    def b(state, config):
        return {"y": dict(config["configurable"])["checkpoint_ns"]}

    graph = chain(lambda state: {}, b).compile(InMemorySaver(), overlap=plan)
    last = list(graph.stream({}, THREAD, stream_mode="tasks"))[-1]
    assert last["result"] == {"y": f"b:{last['id']}"}


def test_stages_that_share_rows_in_memory_are_refused(plan):
    db = sqlite3.connect(":memory:")
    builder = chain(lambda state: db.execute("DELETE FROM t"), lambda state: db.execute("SELECT * FROM t"))
    with pytest.raises(ValueError, match="share rows through `db`"):
        builder.compile(overlap=plan)
    db.close()
