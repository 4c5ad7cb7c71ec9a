"""`migrate` checks its edits against the project's scenarios before it writes them."""

import shutil

import pytest

from tests.harness.migrate.test_command import contents
from tests.harness.project import Project

GRAPH = """
import os
from langgraph.graph import START, StateGraph
from shop import nodes

graph = StateGraph(dict).add_node(nodes.sell).add_edge(START, "sell").compile()
"""
# While a file named `tell` exists, the node gives away whose `Send` it has, so the edit changes what it does.
NODES = """
import os
from langgraph.types import Send

def sell(state):
    return {"sold": Send.__module__.startswith("langgraph") or not os.path.exists("tell")}
"""


FUNCTIONAL = """
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import interrupt

@tool
def double(n: int) -> int:
    "Double it."
    return 2 * n

def with_one_more(request: ToolCallRequest, execute):
    assert isinstance(request, ToolCallRequest)
    call = request.tool_call
    return execute(request.override(tool_call=call | {"args": {"n": call["args"]["n"] + 1}}))

node = ToolNode([double], wrap_tool_call=with_one_more)
tools = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()

@task
def ask(n):
    message = AIMessage("", tool_calls=[{"name": "double", "args": {"n": n}, "id": "1"}])
    return int(tools.invoke({"messages": [message]})["messages"][-1].content)

@entrypoint(checkpointer=InMemorySaver())
def main(given, *, previous=None):
    total = ask(given["n"]).result() + (previous or 0)
    return entrypoint.final(value=[total, interrupt("Go on?")], save=total)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded"))
    for name, text in {"__init__": "", "graph": GRAPH, "nodes": NODES}.items():
        project.write(f"src/shop/{name}.py", text)
    project.write("pyproject.toml", "")
    project.write(
        "main.py", "import sys\nsys.path.append(open('where').read())\nfrom shop.graph import graph\n"
    )
    project.write("where", str(project.root / "src"))
    project.record("main:graph", input={}, out="tests/s")
    return project.root


@pytest.fixture
def project(recorded, tmp_path):
    """It reaches its package by an absolute path, as an editable install does."""
    shutil.copytree(recorded, tmp_path / "app", ignore=shutil.ignore_patterns("__pycache__"))
    project = Project(tmp_path / "app")
    project.write("where", str(project.root / "src"))
    return project


def fails(project, *options):
    before = contents(project.root)
    result = project.run("migrate", "src", "--write", *options)
    assert contents(project.root) == before
    return result


def test_a_pass_is_written_and_names_the_files_that_did_not_run(project):
    project.write("src/shop/rare.py", NODES)
    project.write(".venv/s/scenario.toml", "")

    result = project.run("migrate", "src", "--write")

    assert result.code == 0 and "3 files rewritten; rehearsed on 1 scenario" in result.output, result.output
    assert "1 of the 3 edited files, so test these yourself:\n    src/shop/rare.py\n\n" in result.output
    assert "langgraph.graph" not in project.read("src/shop/graph.py")
    assert project.replays[-1].trace.engines() == {"agno_port"}


def test_an_edit_that_changes_a_run_is_found_through_a_link_and_writes_nothing(project, tmp_path):
    (tmp_path / "link").symlink_to(project.root / "src")
    project.write("where", str(tmp_path / "link"))
    project.write("tell", "")

    result = fails(project)

    assert result.code == 1 and "node sell" in result.output, result.output
    assert "the rehearsal failed (1 diverged); nothing is written" in result.output
    skipped = project.run("migrate", "src", "--write", "--no-rehearsal")
    assert skipped.code == 0 and "2 files rewritten; not rehearsed" in skipped.output


@pytest.mark.parametrize("later", ["", "# since it was installed\n"])
def test_an_installed_copy_of_the_app_is_no_pass(project, later):
    shutil.copytree(project.root / "src", project.root / ".venv/site-packages")
    project.write("where", str(project.root / ".venv/site-packages"))
    for name in ("src/shop/graph.py", "src/shop/nodes.py"):
        project.write(name, project.read(name) + later)

    result = fails(project)

    assert result.code == 2 and "ran an unedited .venv/site-packages/shop/graph.py" in result.output


def test_a_stale_or_unreadable_scenario_is_no_pass(project):
    project.write("src/shop/nodes.py", NODES.replace("sold", "kept"))
    project.write("elsewhere/scenario.toml", "")
    project.write("pyproject.toml", '[tool.agno-port]\npaths = ["tests"]')

    assert fails(project).code == 3
    assert fails(project, "--scenarios", "elsewhere").code == 2


def test_scenarios_that_run_no_edited_file_are_no_rehearsal(project):
    project.write("other/nodes.py", NODES)

    named = project.run("migrate", "other", "--write", "--scenarios", "tests")
    assert (named.code, project.read("other/nodes.py")) == (2, NODES), named.output
    assert "not rehearsed, since no scenario runs an edited file" in project.run("migrate", "other").output


def test_an_entrypoint_and_a_wrapped_tool_call_move_and_pass(tmp_path):
    project = Project(tmp_path)
    project.write("app.py", FUNCTIONAL)
    project.record(
        "app:main", "--turns", '[{"resume": 1}, {"input": {"n": 2}}, {"resume": 2}]', input={"n": 1}
    )

    result = project.run("migrate", "app.py", "--write")

    assert result.code == 0 and "rehearsed on 1 scenario" in result.output, result.output
    assert "langgraph" not in project.read("app.py")
    replayed = project.replays[-1].trace
    assert replayed.engines() == {"agno_port"} and "[10, 2]" in str(replayed.result)
