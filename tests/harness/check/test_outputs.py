"""What is printed and saved, through whole checks: on Agno, by luck, and in the report."""

import json

import pytest

from harness.check import scenario
from tests.corpus.app import App
from tests.harness.project import Project

ORIGINAL = """
    from langgraph.checkpoint.sqlite import SqliteSaver
    def work(state):
        print("working")
        return {"out": {"tea": 1, "rum": 2}}
    def main(given):
        saver = SqliteSaver(sqlite3.connect("threads.db", check_same_thread=False))
        result = chain(work).compile(saver).invoke(given, {"configurable": {"thread_id": "ann"}})
        saver.delete_thread("bob")
        print("done")
        return result["out"]
"""
ON_AGNO = """
from agno.db.in_memory import InMemoryDb
from agno.db.json import JsonDb
from agno.workflow import Step, StepOutput, Workflow

def work(step_input, run_context):
    print("working")
    run_context.session_state["out"] = {"rum": 2, "tea": 1}
    return StepOutput(content="")

def main(given):
    flow = Workflow(steps=[Step(name="work", executor=work)], db=JsonDb(db_path="sessions"), debug_mode=True)
    flow.run("", session_id="ann", session_state=given | {"log": []})
    flow.delete_session("bob")
    print("done")
    return flow.get_session_state("ann")["out"]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    project = Project(tmp_path_factory.mktemp("outputs"))
    project.write("app.py", App(ORIGINAL).texts("")["app.py"])
    project.record("app.py:main", input={"q": "hi"})
    return project


def test_an_agno_port_keeps_threads_in_its_db_and_remarks_reach_the_report(project):
    pytest.importorskip("agno")
    project.write("port.py", ON_AGNO)
    code, output = project.run("check", "s", "--candidate", "port.py:main", "--json", "result.json")
    assert code == 0, output
    [remark] = json.loads(project.read("result.json"))["scenarios"][0]["remarks"]
    assert "another order, first in output.out" in remark and remark in output


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ('JsonDb(db_path="sessions")', "InMemoryDb()", "saved_threads[0].is_durable"),
        ('"ann"', '"all"', "saved_threads[0].thread_id"),
        ('flow.delete_session("bob")', "pass", "saved_threads[1]"),
        ('"working"', '"resting"', "stdout"),
    ],
)
def test_a_wrong_agno_port(project, old, new, path):
    pytest.importorskip("agno")
    project.write("wrong.py", ON_AGNO.replace(old, new))
    assert project.judge("wrong.py:main").finding.path == path


def test_one_odd_replay_does_not_fail_an_unchanged_app(project, monkeypatch):
    replay, odd = scenario._replay, ["done late\n"]

    def with_one_odd(job, settings):
        outcome = replay(job, settings)
        if job.takeover and odd:
            outcome.trace.written.printed[""] = odd.pop()
        return outcome

    monkeypatch.setattr(scenario, "_replay", with_one_odd)
    assert project.run("check", "s").code == 0 and not odd
