"""Exit 1 reads as "diverged", so no fault of ours may end in it."""

import os
import subprocess
import sys

import pytest

from harness.batch import run
from tests.harness.project import Project

APP = """
from langgraph.graph import START, StateGraph

graph = StateGraph(dict).add_node("a", lambda state: {"n": 1}).add_edge(START, "a").compile()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faults"))
    project.write("app.py", APP)
    project.record("app.py:graph", input={})
    return project


def test_a_crash_of_the_command_exits_2(project, monkeypatch):
    monkeypatch.setattr(run, "run", lambda *_, **__: 1 / 0)

    code, output = project.run("check", "s")

    assert code == 2 and "ZeroDivisionError" in output and "agno-port itself failed" in output


@pytest.mark.parametrize(
    "broken", ["harness.observe.run_tracer._freeze_writes", "harness.capture.player.Player.ledger"]
)
def test_a_crash_in_the_candidates_process_is_no_divergence(project, broken):
    breaking = f"import unittest.mock\nunittest.mock.patch({broken!r}, lambda *_: 1 / 0).start()\n"
    project.write("port.py", breaking + APP)

    code, output = project.run("check", "s", "--candidate", "port.py:graph")

    assert code == 2 and "ZeroDivisionError" in output and "agno-port itself failed" in output


def test_a_dependency_that_does_not_import_exits_2(tmp_path):
    (tmp_path / "typer.py").write_text("raise ImportError('half installed')")
    environ = os.environ | {"PYTHONPATH": str(tmp_path)}

    done = subprocess.run([sys.executable, "-m", "harness", "check", "s"], env=environ, capture_output=True)

    assert done.returncode == 2 and b"half installed" in done.stderr


def test_a_closed_pipe_is_no_divergence(project):
    reading, writing = os.pipe()
    os.close(reading)

    done = subprocess.run([sys.executable, "-m", "harness", "check", project.root / "s"], stdout=writing)
    os.close(writing)

    assert done.returncode == 141
