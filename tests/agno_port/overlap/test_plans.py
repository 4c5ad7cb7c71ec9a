"""Loading a plan, and refusing one that does not fit."""

import subprocess
import sys

import pytest
from langgraph.graph import StateGraph as LangGraph

from agno_port import END, START, StateGraph, interrupt, takeover
from tests.agno_port.overlap.chains import PLAN, State, chain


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
