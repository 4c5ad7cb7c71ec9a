"""A replay runs once, whatever becomes of it or of its template."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.check.record import record
from harness.errors import BadInput
from harness.runner import forking, process
from tests.harness.batch.checking import wait_until
from tests.harness.project import Project

APP = """
import sys
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import StateGraph

class ChatOpenAI(FakeListChatModel):  # by this name, its replays get a template with a library
    pass

def answer(state):
    return {"text": ChatOpenAI(responses=["hello"]).invoke("hi").content}

graph = StateGraph(dict).add_node(answer).set_entry_point("answer").compile()
"""
# It is right, except that it waits under a name of its own while the test's file exists.
PORT = """
import ctypes, os, time
import agno_port, app

if os.path.exists({marker!r}):
    ctypes.CDLL(None).prctl(15, {name!r}.encode())
    while os.path.exists({marker!r}):
        time.sleep(0.01)
    {then}
graph = agno_port.port(app.graph)
"""
NAME = f"once-{os.getpid()}"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write("app.py", APP)
    project.record("app:graph", input={})
    return project


def check_a_port_that_fails_once(project, then="pass", act=lambda replay: None):
    """`act` is given the first replay's process, which then does `then`. A second replay would pass."""
    marker, is_over = project.root.with_name("marker"), threading.Event()
    project.write("port.py", PORT.format(marker=str(marker), name=NAME, then=then))
    marker.touch()

    def waiting():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [one for one in psutil.Process().children(recursive=True) if one.name() == NAME]

    def release():
        wait_until(lambda: is_over.is_set() or waiting())
        for replay in waiting() or ():
            act(replay)
        marker.unlink()

    with ThreadPoolExecutor(1) as thread:
        released = thread.submit(release)
        result = project.run("check", "s", "--candidate", "port:graph")
        is_over.set()
        released.result()
    assert project.run("check", "s", "--candidate", "port:graph").code == 0
    return result


@pytest.mark.parametrize(
    ("then", "timeout", "words"),
    [("os._exit(7)", 120, "exited with status 7"), ("time.sleep(600)", 5, "did not finish in 5 s")],
    ids=["crashed", "hung"],
)
def test_a_candidate_that_failed_once_does_not_pass_on_a_retry(project, then, timeout, words):
    project.write("s/scenario.toml", f"timeout = {timeout}\n{project.read('s/scenario.toml')}")
    result = check_a_port_that_fails_once(project, then)

    assert result.code == 1 and words in result.output, result.output


def test_a_replay_whose_template_dies_under_it_is_not_run_again(project):
    result = check_a_port_that_fails_once(project, "time.sleep(600)", lambda replay: replay.parent().kill())

    assert result.code == 2 and "the process that starts replays has died" in result.output, result.output


def test_templates_that_died_between_replays_are_replaced(project):
    assert project.run("check", "s").code == 0
    for templates in forking._running.values():
        first = psutil.Process(templates.process.pid).children()[0]
        for forked in set(psutil.Process(templates.process.pid).children()) - {first}:
            forked.kill()

    assert project.run("check", "s").code == 0


def test_a_live_run_has_its_library_imported_for_the_closing_replay_and_waits_for_the_self_test(
    tmp_path, monkeypatch
):
    project, started = Project(tmp_path, real_processes=True), []
    project.write("app.py", f"import langchain_openai\nopen('ran', 'w').close()\n{APP}")
    start_template = process.start_template
    monkeypatch.setattr(process, "start_template", lambda *a: started.append(a[1]) or start_template(*a))

    with monkeypatch.context() as failing, pytest.raises(BadInput, match="no good"):
        failing.setattr(process, "_self_test_fault", lambda: time.sleep(3) or "no good")
        monkeypatch.chdir(tmp_path)
        record(tmp_path / "s", {"target": "app:graph", "input": {}}, origin=None, force=False)
    assert not (tmp_path / "ran").exists()

    project.record("app:graph", input={})
    assert (tmp_path / "ran").exists() and started == [("openai",), ("openai", "langchain_openai")]


@pytest.mark.parametrize("can_fork", [True, False], ids=["forked", "new process"])
def test_only_a_candidate_has_the_engine_imported(tmp_path, monkeypatch, can_fork):
    """Importing it patches LangGraph, which a baseline's must not be."""
    monkeypatch.setattr(process, "CAN_FORK", can_fork)
    project = Project(tmp_path)
    project.write("app.py", APP.replace('"text":', '"engine": "agno_port" in sys.modules, "text":'))
    project.record("app:graph", input={})
    finding = project.judge().finding

    assert (finding.path, finding.expected, finding.actual) == ("writes.__root__.engine", "False", "True")
