"""A LangGraph that works, but has renamed something that we use."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import langgraph.pregel
import pytest

from harness.runner import process
from tests.harness.project import Project
from tests.versions.contract import run

APP = """
from langgraph.graph import START, StateGraph

def note(state):
    open("ran", "w").close()
    return {"n": 1}

graph = StateGraph(dict).add_node(note).add_edge(START, "note").compile()
"""
REFUSAL = f"LangGraph {version('langgraph')} (with langgraph-checkpoint"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("future"))
    project.write("app.py", APP)
    project.record("app.py:graph", input={})
    (project.root / "ran").unlink()
    return project


def renaming(folder, old, new):
    shutil.copytree(Path(langgraph.pregel.__file__).parents[1], folder / "langgraph")
    sources = {path: path.read_text(encoding="utf-8") for path in folder.rglob("*.py")}
    assert any(old in text for text in sources.values())
    for path, text in sources.items():
        if old in text:
            path.write_text(text.replace(old, new), encoding="utf-8")
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("PregelLoop", "StepLoop", "PregelLoop' from 'langgraph.pregel._loop'"),
        ("after_tick", "end_step", "has no attribute 'after_tick'"),
        ("__pregel_checkpointer", "__pregel_saver", "no constant for __pregel_checkpointer"),
        ("branch:to:", "edge:to:", "the edges of a fixed graph are not seen as they are"),
    ],
)
def test_check_exits_2_and_names_the_release(project, tmp_path, old, new, cause):
    code, output = run(project.root, "check s", **renaming(tmp_path, old, new))

    assert code == 2 and REFUSAL in output and cause in output and "Traceback" not in output, output


def test_record_refuses_before_the_live_run(project, tmp_path):
    (project.root / "ran").unlink(missing_ok=True)
    before = project.files()

    code, output = run(project.root, "record s", **renaming(tmp_path, "langgraph_path", "langgraph_place"))

    assert code == 2 and REFUSAL in output, output
    assert not (project.root / "ran").exists() and project.files() == before


def test_an_assertion_gives_no_verdict_either(project, tmp_path):
    code = "import app, harness; harness.assert_parity(app.graph, input={})"
    environ = renaming(tmp_path, "branch:to:", "edge:to:")

    done = subprocess.run([sys.executable, "-c", code], cwd=project.root, env=environ, capture_output=True)

    assert f"RuntimeError: {REFUSAL}" in done.stderr.decode()


def test_without_forking_the_self_test_runs_beside_the_first_replay(project, monkeypatch):
    monkeypatch.setattr(process, "CAN_FORK", False)
    monkeypatch.setattr(process, "_self_test_fault", lambda: "a hook has moved")

    code, output = project.run("check", "s")

    assert code == 2 and REFUSAL in output and "a hook has moved" in output
