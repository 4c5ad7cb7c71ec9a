"""An app recorded on LangGraph's agent and store is judged on ours."""

import re

import pytest

from tests.harness.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("natives"), "recalling")
    project.record("recalling:agent", input={"messages": ["I like tea"]})
    source = project.read("recalling.py").replace("langgraph.prebuilt", "agno_port")
    project.write("moved.py", re.sub(r"langgraph\.store\.\w+", "agno_port.store", source))
    return project


def test_changing_the_imports_keeps_parity_and_reaches_nothing_outside(project):
    live = project.live_calls()

    result = project.run("check", "s", "--candidate", "moved:agent")

    assert result.code == 0, result.output
    assert "langgraph" not in project.read("moved.py")
    assert project.live_calls() == live


def test_each_write_to_our_stores_is_compared(project):
    project.write("wrong.py", project.read("moved.py").replace('"by": "tool"', '"by": "nobody"'))

    verdict = project.judge("wrong:agent")

    [task] = (t for step in verdict.candidate.runs[0].steps for t in step.tasks if t.stores)
    assert [put["key"] for put in task.stores] == ["drink", "last", "today"]
    assert (verdict.finding.place.node, verdict.finding.actual) == ("tools", '"nobody"')
