"""Coverage, budgets, and checking against the recorded trace."""

import json
import shutil

import pytest

from tests.harness.project import Project

NESTED = """
from langgraph.graph import START, StateGraph
from outside import Notes, chain

def inner(state): return {"notes": ["inner"]}

graph = StateGraph(Notes).add_node("first", lambda state: None).add_node("team", chain(inner).compile())
graph.add_edge(START, "first").add_conditional_edges("first", lambda state: [])
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("coverage"), "rewritten")
    project.write("inputs.jsonl", '\ufeff{"ticker": "茅台\u2028"}\r\n\r\n{"ticker": "X"}\r\n')
    project.record("rewritten:original", "--input", "@inputs.jsonl")
    return project


@pytest.fixture
def project(recorded, tmp_path):
    shutil.copytree(recorded.root, tmp_path / "copy")
    return Project(tmp_path / "copy")


def budget(project, text):
    project.write("s/001/scenario.toml", f"{project.read('s/001/scenario.toml')}\n[budgets]\n{text}\n")


def test_each_line_of_json_lines_is_a_scenario(recorded):
    inputs = [recorded.trace(f"s/{name}").runs[0].input for name in ("001", "002")]

    assert inputs == [{"ticker": "茅台\u2028"}, {"ticker": "X"}]


def test_a_bad_line_is_named_before_anything_runs(project):
    project.write("bad.jsonl", '{"ticker": "A"}\n\n{"ticker":\n')
    result = project.run("record", "rewritten:original", "--out", "new", "--input", "@bad.jsonl")

    assert result.code == 2 and "bad.jsonl, line 3: not valid JSON" in result.output
    assert not (project.root / "new").exists()


def test_what_no_scenario_took_is_listed_and_misses_a_budget(project):
    budget(project, "node_coverage = 0.8\nedge_coverage = 1.0")
    result = project.run("check", "s/001", "--json", "out.json", "--junit", "out.xml")

    [coverage] = json.loads(project.read("out.json"))["coverage"]
    assert (coverage["nodes_not_run"], coverage["edges_not_taken"]) == (
        ["Auditor"],
        ["Auditor -> END", "Trader -> Auditor"],
    )
    assert result.code == 4 and "4 of 5 nodes, 6 of 8 edges" in result.output
    assert "node_coverage" not in result.output
    assert '<failure type="over budget" message="edge_coverage is 0.75' in project.read("out.xml")


def test_scenarios_of_one_graph_cover_it_together(project):
    budget(project, "node_coverage = 1.0\nedge_coverage = 1.0")
    result = project.run("check", "s")

    assert result.code == 0 and "5 of 5 nodes, 8 of 8 edges" in result.output


def test_a_subgraph_that_never_runs_counts_and_an_open_router_is_named(tmp_path):
    project = Project(tmp_path)
    project.write("nested.py", NESTED)
    project.record("nested:graph", input={"notes": []})
    output = project.run("check", "s").output

    assert "never run: team, team > inner" in output and "only those taken count: first" in output


def test_a_cost_over_its_budget_exits_4(project):
    budget(project, "latency_ms = 1e-6\nlatency_ratio = 1e6\nmemory_mib = 1e6\nmemory_ratio = 1e-6")
    result = project.run("check", "s/001")

    missed = [line.split()[2] for line in result.output.splitlines() if line.startswith("budget")]
    assert (result.code, missed) == (4, ["latency_ms", "memory_ratio"])


def test_a_divergence_outranks_a_budget(project):
    budget(project, "edge_coverage = 1.0")

    assert project.run("check", "s/001", "--candidate", "rewritten:renamed").code == 1


def test_an_upgrade_is_checked_against_the_recorded_trace(project):
    recording = json.loads(project.read("s/001/recording.json"))
    recording["origin"]["versions"]["langgraph"] = "0.0.1"
    project.write("s/001/recording.json", json.dumps(recording))
    same = project.run("check", "s/001", "--against", "recorded")
    project.write("rewritten.py", project.read("rewritten.py").replace('["BUY"]', '["HOLD"]'))
    changed = project.run("check", "s/001", "--against", "recorded")

    assert same.code == 0 and "changed since the recording: langgraph 0.0.1 -> " in same.output
    assert "the candidate ran on LangGraph" in same.output
    assert changed.code == 1 and 'recorded:  "BUY"' in changed.output and "node Trader" in changed.output


LOOK_ALIKES = """
from typing import TypedDict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

class State(TypedDict):
    n: int

def small(state): pass
def large(state): pass
def size(state): return "large" if state["n"] else "small"

refunds = StateGraph(State).add_node(small).add_node(large)
loans = StateGraph(State).add_node(small).add_node(large)
for builder in (refunds, loans):
    builder.add_conditional_edges(START, size, ["small", "large"])

def saved_refunds(given):
    refunds.compile(InMemorySaver()).invoke(given, {"configurable": {"thread_id": "1"}})

def fans_out(given):
    builder = StateGraph(State).add_node(small)
    builder.add_node("order", lambda _: Command(goto=[]), destinations=("small", END))
    builder.add_node(large).add_edge(START, "large").add_edge(START, "order")
    builder.add_conditional_edges("large", lambda _: [Send("small", {})] * given["n"], ["small", END])
    builder.compile().invoke(given)

def edits(given):
    builder = StateGraph(State).add_node("ask", small).add_node(large).add_edge(START, "ask")
    builder.add_conditional_edges("ask", lambda state: "large" if state["n"] else END, ["large", END])
    graph = builder.compile(InMemorySaver(), interrupt_before=["ask"])
    thread = {"configurable": {"thread_id": "1"}}
    graph.invoke(given, thread)
    graph.update_state(thread, given, as_node="ask")
"""


def edges_not_taken(tmp_path, *runs):
    project = Project(tmp_path)
    project.write("app.py", LOOK_ALIKES)
    for index, (target, n) in enumerate(runs):
        recorded = project.run(
            "record", f"app.py:{target}", "--out", f"s/{index}", "--input", f'{{"n": {n}}}'
        )
        assert recorded.code == 0, recorded.output
    assert project.run("check", "s", "--json", "out.json").code == 0
    return [sorted(one["edges_not_taken"]) for one in json.loads(project.read("out.json"))["coverage"]]


def test_graphs_that_look_alike_stay_apart_and_one_graph_stays_one(tmp_path):
    found = edges_not_taken(tmp_path, ("refunds", 0), ("loans", 1), ("saved_refunds", 1))

    assert found == [[], ["START -> small"]]


def test_a_choice_of_nothing_takes_no_edge(tmp_path):
    assert edges_not_taken(tmp_path, ("fans_out", 0)) == [
        ["large -> END", "large -> small", "order -> END", "order -> small"]
    ]


@pytest.mark.parametrize(("n", "left"), [(0, "ask -> large"), (1, "ask -> END")])
def test_an_edit_takes_the_edges_of_its_node(tmp_path, n, left):
    assert edges_not_taken(tmp_path, ("edits", n)) == [[left]]
