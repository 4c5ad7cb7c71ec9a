"""The manual's `agno-port` command lines, run as they stand on a small app."""

import runpy
import shlex

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.harness.project import Project
from tests.test_doc_examples import THREAD, command_lines

APP = """
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    question: str
    ticker: str
    answer: str

builder = StateGraph(State).add_node("answer", lambda state: {"answer": "Because."}).add_edge(START, "answer")
graph = builder.compile()
"""
LINES = list(command_lines(r"^agno-port (.*)"))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    (tmp_path / "outside.py").unlink()
    project.write("app.py", APP)
    project.write("port.py", APP.replace("langgraph.graph", "agno_port"))
    return project


def follow(project, *pages):
    lines = [line for page in pages for name, line in LINES if name == page and "--dask" not in line]
    assert len(lines) >= len(pages)
    for line in lines:
        code, output = project.run(*shlex.split(line, comments=True))
        assert code == 0, (line, output)


def test_the_readme_leads_to_a_report_and_the_other_pages_check_its_scenario(project):
    follow(project, "README.md", "failures.md", "ports.md", "ci.md")

    assert "**Is it safe to move?** Yes, for the recorded runs" in project.read("report/report.md")
    assert 'tests="1"' in project.read("parity.xml")


def test_the_recording_page_records_and_records_again(tmp_path):
    project = Project(tmp_path)
    project.write("app/graph.py", APP)
    project.write("app/cache.py", "def lookup(key): ...")
    follow(project, "recording.md")

    assert project.trace("scenarios/nvda").result == {"ticker": "NVDA", "answer": "Because."}
    assert "app.cache:lookup" in project.read("scenarios/nvda/scenario.toml")


def test_the_migration_guide_takes_an_app_and_its_threads_off_langgraph(project):
    with SqliteSaver.from_conn_string(str(project.root / "checkpoints.db")) as saver:
        runpy.run_path(str(project.root / "app.py"))["builder"].compile(saver).invoke({}, THREAD)
    follow(project, "migration.md")

    assert project.read("app.py") == project.read("port.py")
    assert "finished" in project.run("threads", "list", "threads.db").output
