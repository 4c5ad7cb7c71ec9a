"""Running stages side by side to a plan."""

import asyncio
import signal
import subprocess
import sys
import threading

import pytest
from langgraph.graph import StateGraph as LangGraph
from prometheus_client import CollectorRegistry

from agno_port import metrics, port, takeover
from agno_port.checkpoint import InMemorySaver
from harness.fuzz import overlap as fuzzer
from tests.agno_port.overlap.chains import PLAN, THREAD, chain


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
    cue = threading.Event()

    def fails(state):
        cue.wait(20)
        raise KeyError("a")

    graph = chain(fails, lambda state: cue.set() or {"y": 1}).compile(InMemorySaver(), overlap=plan)
    with pytest.raises(KeyError):
        graph.invoke({"x": 1}, THREAD)
    assert (graph.get_state(THREAD).values, graph.get_state(THREAD).next) == ({"x": 1}, ("a",))
    assert "stage 'b', whose calls may be made again" in caplog.text


@pytest.mark.parametrize(
    ("options", "config"),
    [({"interrupt_after": ["a"]}, {}), ({}, {"max_concurrency": 1}), ({}, {"recursion_limit": 1})],
)
def test_a_stage_that_may_not_run_or_has_no_slot_does_not_start(plan, caplog, options, config):
    cue = threading.Event()

    def fails(state):
        raise KeyError(cue.wait(0.05))

    graph = chain(fails, lambda state: cue.set()).compile(overlap=plan, **options)
    with pytest.raises(KeyError, match="False"):
        graph.invoke({}, config)
    assert not caplog.text


def test_random_chains_end_as_their_plain_runs_do():
    found = [fuzzer.judge(fuzzer.generate(f"0/{number}")) for number in range(25)]
    assert [one.difference for one in found if one.difference] == []
    assert {bool(one.warnings) for one in found} == {True, False}


KILLED = """
import json, os, signal, sys, threading
from typing import TypedDict
from agno_port import START, StateGraph
from agno_port.checkpoint import SqliteSaver

victim, overlap = sys.argv[2], sys.argv[3] or None
cue = threading.Event()

def node(name, key, more):
    def run(state):
        if name == victim:
            cue.wait(20 if overlap else 0)
            os.kill(os.getpid(), signal.SIGKILL)
        if name == "c":
            cue.set()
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
