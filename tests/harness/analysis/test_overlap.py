"""Finding an overlap plan, and holding a run with one to the original."""

from pathlib import Path

import pytest

from harness.check.scenario import check_overlapped, load_original
from harness.formats import overlap
from tests.harness.project import Project

DESK = Path(__file__).parents[3] / "fixtures/trading_desk"
APP = """
from pathlib import Path
from typing import TypedDict
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    a: str
    b: str
    c: str
    d: str
    count: int

@tool
def ask(text: str) -> str:
    "Answers."
    return text

def a(state):
    return {"a": ask.invoke("a"), "count": state.get("count", 0) + 1}

def b(state):
    return {"b": ask.invoke(f"b {state['count']}"), "count": state["count"] + 1}

def c(state):
    Path("notes.txt").write_text(ask.invoke("c"))
    return {"c": "written"}

def d(state):
    return {"d": ask.invoke(Path("notes.txt").read_text() + "d")}

graph = StateGraph(State).add_sequence([a, b, c, d]).add_edge(START, "a").compile()
"""


def test_the_desks_four_analysts_are_found_with_no_hint(tmp_path):
    result = Project(tmp_path).run("overlap", str(DESK))
    assert "two_rounds: 17 instead of 23 model calls in sequence" in result.output
    assert (tmp_path / "overlap.toml").read_text() == (DESK / "overlap.toml").read_text()


def test_only_the_calls_that_a_plan_lists_may_change_places(tmp_path):
    (plan := tmp_path / "plan.toml").write_text(
        (DESK / "overlap.toml").read_text().replace('"tool price_history",', "")
    )
    verdict = check_overlapped(load_original(DESK / "scenarios/chinese"), plan).verdict
    assert "does not wait for its call to the tool price_history" in verdict.finding.summary


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("overlap"))
    project.write("app.py", APP)
    project.record("app:graph", input={})
    return project


def test_a_shared_file_and_a_counter_that_is_used_keep_their_order(project):
    assert project.run("overlap", "s").code == 0
    for group in overlap.loads(project.read("overlap.toml")).groups:
        for pair in ({"a", "b"}, {"c", "d"}):
            assert sum(not pair.isdisjoint(stage.nodes) for stage in group.stages) <= 1


def test_check_follows_the_projects_plan_and_fails_a_wrong_one(project):
    project.write("pyproject.toml", '[tool.agno-port]\noverlap = "wrong.toml"\n')
    stages = '[[groups.stages]]\nnodes = ["a"]\n[[groups.stages]]\nnodes = ["b"]\n'
    project.write("wrong.toml", '[[groups]]\ncounters = ["count"]\n' + stages)
    result = project.run("check", "s")
    assert result.code == 1 and "it used the counter 'count' for more than adding to it" in result.output


def test_the_projects_plan_has_to_fit_the_target_that_it_names(project):
    project.write("pyproject.toml", '[tool.agno-port]\noverlap = "old.toml"\n')
    stages = '[[groups]]\n[[groups.stages]]\nnodes = ["renamed"]\n[[groups.stages]]\nnodes = ["gone"]\n'
    project.write("old.toml", 'target = "other:graph"\n' + stages)
    assert project.run("check", "s").code == 0
    project.write("old.toml", 'target = "app:graph"\n' + stages)
    result = project.run("check", "s")
    assert result.code == 1 and "it has no node 'renamed'" in result.output


def test_a_variable_that_tools_share_keeps_their_order_unless_it_is_named(tmp_path):
    app = APP.replace("[a, b, c, d]", "[a, c]").replace('Path("notes.txt").write_text(', "(")
    app = app.replace("@tool", "import itertools\ntickets = itertools.count()\n@tool")
    (project := Project(tmp_path)).write(
        "app.py", app.replace("return text", "return next(tickets) * '' + text")
    )
    project.record("app:graph", input={})
    output = project.run("overlap", "s").output
    assert "share `tickets`" in output and "--unordered NAME" in output and "Nothing to gain" in output
    assert project.run("overlap", "s", "--unordered", "tickets").code == 0
    assert overlap.loads(project.read("overlap.toml")).unordered == ["tickets"]


@pytest.mark.parametrize("look", ['Path("notes.txt").exists()', 'any(Path().glob("*.txt"))'])
def test_a_look_for_a_file_keeps_its_order(tmp_path, look):
    app = APP.replace('Path("notes.txt").read_text() + "d"', f'({look}, "d")[1]')
    (project := Project(tmp_path)).write(
        "app.py", app.replace("[a, b, c, d]", "[c, d]").replace('START, "a"', 'START, "c"')
    )
    project.record("app:graph", input={})
    assert "c and d both use the file" in project.run("overlap", "s").output
