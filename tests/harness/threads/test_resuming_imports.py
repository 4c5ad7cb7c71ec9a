"""An imported thread goes on as it would have on LangGraph, in a process that cannot import LangGraph."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver as TheirSaver

import agno_port
from agno_port.checkpoint import InMemorySaver, SqliteSaver
from agno_port.checkpoint.backups import restore
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from harness.threads import document
from harness.threads.importing import import_threads
from tests import ROOT
from tests.harness.threads import stories
from tests.harness.threads.stories import STORIES, at

LANGGRAPH = stories.langgraph()
# LangGraph 0.6 has neither.
NAMES = [name for name in STORIES if LANGGRAPH.DeltaChannel or not ("delta" in name or "handler" in name)]


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved")
    moved = SimpleNamespace(outcomes={}, ids={}, expected={}, saver=InMemorySaver())
    with TheirSaver.from_conn_string(":memory:") as source:
        for name in NAMES:
            graph = STORIES[name].build(LANGGRAPH, source)
            STORIES[name].begin(LANGGRAPH, graph, at(name))
            asked = source.get_tuple(at(name)).pending_writes
            waiting = {one.id: one.value for _, key, all in asked if key == "__interrupt__" for one in all}
            moved.ids[name] = sorted(waiting, key=lambda id: str(waiting[id]))
            [moved.outcomes[name]] = import_threads(source, moved.saver, graph, name)
            moved.expected[name] = stories.resumed(LANGGRAPH, name, source, moved.ids[name])
    with SqliteSaver(folder / "threads.db") as on_disk:
        restore(moved.saver, on_disk)
    moved.path = folder / "threads.db"
    return moved


@pytest.fixture(scope="module")
def without_langgraph(moved):
    path = shutil.copy(moved.path, moved.path.with_name("resumed.db"))
    ids = {name: ids for name, ids in moved.ids.items() if moved.outcomes[name].status == "copied"}
    command = [sys.executable, "-m", stories.__name__, path]
    run = subprocess.run(command, input=json.dumps(ids), cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_without_langgraph_and_no_finished_node_runs_again(moved, without_langgraph, name):
    assert moved.outcomes[name] == (name, "copied", "")
    assert without_langgraph[name] == moved.expected[name]
    assert without_langgraph[name]["ran"] == STORIES[name].runs_next
    assert without_langgraph[name]["next"] == []


@pytest.mark.parametrize("name", NAMES)
def test_it_resumes_in_the_unchanged_app_under_takeover(moved, name):
    saver = InMemorySaver()
    restore(moved.saver, saver, name)
    with agno_port.takeover():
        assert stories.resumed(LANGGRAPH, name, saver, moved.ids[name]) == moved.expected[name]


@pytest.mark.parametrize("name", NAMES)
def test_an_export_finds_the_open_questions_and_the_due_nodes_without_the_graph(moved, name):
    exported = document.describe(ThreadCopy.of(moved.saver, name), with_history=True)
    state = STORIES[name].build(stories.ours(), moved.saver).get_state(at(name))

    asking = [task for task in exported["tasks"] if task["status"] == "asking"]
    assert {one["id"] for task in asking for one in task["questions"]} == set(moved.ids[name])
    assert {(task.id, task.name) for task in state.tasks} <= {(t["id"], t["node"]) for t in exported["tasks"]}
    assert len(exported["subgraphs"]) == ("subgraph" in name)


def test_history_and_forks_come_over_and_can_be_gone_back_to(moved):
    name, saver = "a_fork, bare", InMemorySaver()
    restore(moved.saver, saver, name)
    graph = STORIES[name].build(stories.ours(), saver)

    history = list(graph.get_state_history(at(name)))
    abandoned = next(state for state in history if state.next == ("last",))
    assert [state.values.get("item") for state in history].count("forked") < len(history) - 4
    assert graph.invoke(None, abandoned.config)["log"][-2:] == [["ask", "abandoned"], ["last", None]]
