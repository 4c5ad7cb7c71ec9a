"""An AgnoWorkflow as the candidate, and the candidates that a scenario lists."""

import json
import shutil

import pytest

from harness.compare.mapping import Port
from harness.compare.traces import Comparison, Terms
from harness.trace import Run, Trace
from tests.harness.project import Project

LISTED = """
[[candidates]]
target = "managed:audited"
added = ["audit"]

[[candidates]]
target = "managed.py:writes_a_default"
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("workflows"), "managed")
    project.record("managed:original", "--turns", '[{"resume": "yes"}]', input={"ticker": "NVDA"})
    return project


@pytest.mark.parametrize("candidate", ["faithful", "as_a_graph"])
def test_bookkeeping_and_unwritten_defaults_do_not_count(project, candidate):
    verdict = project.judge(f"managed:{candidate}")

    assert verdict.status == "parity", verdict.finding


@pytest.mark.parametrize(
    ("candidate", "node", "path"),
    [
        ("audited", "plan", "writes.audit"),
        ("other_default", "plan", "writes.size"),
        ("forgets_its_saver", "approve", "thread"),
    ],
)
def test_a_wrong_workflow_is_caught(project, candidate, node, path):
    verdict = project.judge(f"managed:{candidate}")

    assert (verdict.status, verdict.finding.place.node, verdict.finding.path) == ("diverged", node, path)


def test_each_listed_candidate_gets_a_verdict(project):
    shutil.copytree(project.root / "s", project.root / "listed")
    project.write("listed/scenario.toml", project.read("s/scenario.toml") + LISTED)

    result = project.run("check", "listed", "--json", "out.json")

    found = [(one["candidate"], one["status"]) for one in json.loads(project.read("out.json"))["scenarios"]]
    assert found == [
        (None, "parity"),
        ("managed:audited", "parity"),
        ("managed.py:writes_a_default", "diverged"),
    ]
    assert (result.code, "not compared: audit" in result.output, "writes.note" in result.output) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("name", ["performance_metrics", "audit", "size"])
def test_a_field_that_the_original_has_is_always_compared(name):
    def ending_in(output, **more):
        return Trace("", [Run("g", "engine", [], {}, output=output, **more)])

    port = {"bookkeeping": ["performance_metrics"], "defaults": {"size": 2}}
    terms = Terms(port=Port(added=["audit"]))

    assert (
        Comparison(
            ending_in({}), ending_in({"performance_metrics": {}, name: 2}, **port), terms
        ).first_mismatch()
        is None
    )
    assert Comparison(
        ending_in({name: 1}), ending_in({"performance_metrics": {}, name: 2}, **port), terms
    ).first_mismatch()


@pytest.mark.parametrize("result", [{"approved": False}, [{"approved": False}]])
def test_the_apps_own_data_is_not_taken_for_a_state(result):
    run = Run("g", "engine", [], {}, bookkeeping=["state_version", "other"], defaults={"approved": False})
    bare = [{}] if isinstance(result, list) else {}

    assert (
        Comparison(Trace("", [run], bare), Trace("", [run], result), Terms()).first_mismatch().part
        == "result"
    )
