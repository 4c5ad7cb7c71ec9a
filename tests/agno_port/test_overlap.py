"""Running stages side by side to a plan."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from typing import TypedDict

import pytest
from langgraph.graph import StateGraph as LangGraph
from prometheus_client import CollectorRegistry

from agno_port import END, START, StateGraph, interrupt, metrics, port, takeover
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


NOTES = {}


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
        (lambda state: {"x": len(NOTES)}, note, "'b' changes `NOTES`, which 'a' reads"),
        (lambda state: {"x": os.getenv("X")}, lambda state: os.environ.update(X=""), "changes `environ`"),
        (note, lambda state: {"y": type(state["count"]) is int}, "'b' tests a value with type"),
        (note, lambda state: {"y": type(state) is dict}, "'b' tests a value with type"),
        (note, lambda state: {"y": state["x"] is NOTES}, "'b' tests a value with `is`"),
    ],
)
def test_code_that_needs_its_order_is_refused_by_name(plan, a, b, message):
    with pytest.raises(ValueError, match=message):
        chain(a, b).compile(overlap=plan)


@pytest.mark.parametrize(
    ("read", "warning"),
    [
        (lambda config: NOTES.get("x"), "it shares `NOTES`"),
        (lambda config: config["configurable"]["bag"].get("x"), "it shares `configurable.bag`"),
        (lambda config: NOTES.update(y=1) or 1, "it and an earlier stage change `NOTES`"),
    ],
)
def test_memory_that_stages_share_is_checked(plan, caplog, read, warning):
    has_read = threading.Event()

    def b(state, config):
        update = {"y": read(config)}
        has_read.set()
        return update

    NOTES.clear()
    graph = chain(lambda state, config: has_read.wait(20) and note(state, config), b).compile(overlap=plan)
    assert graph.invoke({}, {"configurable": {"bag": {}} if "bag" in warning else {}}) == {"y": 1}
    assert warning in caplog.text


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
