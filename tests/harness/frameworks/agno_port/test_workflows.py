"""An AgnoWorkflow as the candidate, and the candidates that a scenario lists."""

import json
import shutil

import pytest

from harness.compare.comparison import CompareOptions, Comparison
from harness.formats.port import Port
from harness.formats.trace import Event, Run, Step, Trace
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
    turns = '[{"update": {"size": 9}}, {"continue": true}, {"resume": "yes"}]'
    options = ("--turns", turns, "--config", '{"context": {"lot": 1}}')
    project.record("managed:original", *options, input={"ticker": "NVDA"})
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
        ("forgets_its_saver", None, "result.has_own_saver"),
        ("refuses_the_edit", None, "graphs"),
    ],
)
def test_a_wrong_workflow_is_caught(project, candidate, node, path):
    verdict = project.judge(f"managed:{candidate}")

    assert (verdict.status, verdict.finding.place.node, verdict.finding.path) == ("diverged", node, path)


def test_a_workflow_can_stand_in_for_a_served_graph(project):
    project.write("langgraph.json", '{"graphs": {"desk": "./managed.py:original"}}')
    project.record(
        "langgraph.json", "--config", '{"configurable": {"lot": 2}}', input={"ticker": "A"}, out="served"
    )

    verdict = project.judge("managed:faithful", "served")

    assert verdict.status == "parity", verdict.finding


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
    terms = CompareOptions(port=Port(added=["audit"]))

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
        Comparison(Trace("", [run], bare), Trace("", [run], result), CompareOptions()).first_mismatch().part
        == "result"
    )


STATE = {"answer": 1, "audit": 7}


@pytest.mark.parametrize(
    ("original", "ported", "is_same"),
    [
        ({"answer": 1}, STATE, True),
        ([{"final": {"answer": 1}}], [{"final": STATE}], True),
        ({"answer": 1, "signal": "BUY"}, STATE | {"signal": "BUY"}, True),
        ({"signal": "BUY"}, {"signal": "BUY", "audit": 7}, False),
        ([{"answer": 1}], [{"answer": 1, "audit": "a secret"}], False),
        ({"signal": "BUY"}, {"signal": "BUY", "state_version": 2}, False),
    ],
)
def test_uncounted_fields_leave_only_a_state(original, ported, is_same):
    def same(ours, theirs):
        return Comparison(ours, theirs, CompareOptions(port=Port(added=["audit"]))).first_mismatch() is None

    def trace(output, result=None, event=None):
        events, books = [Event("custom", [], event)], ["state_version", "other"]
        return Trace("", [Run("g", "engine", [], {}, [], output, events=events, bookkeeping=books)], result)

    assert same(trace({"answer": 1}, result=original), trace(STATE, result=ported)) is is_same
    assert same(trace({"answer": 1}, event=original), trace(STATE, event=ported)) is is_same


def ends_in(n, result, **run):
    return Trace("", [Run("g", "engine", [], {}, [Step(1, [], {"n": n})], **run)], result)


@pytest.mark.parametrize("compare", ["steps", "writes"])
def test_a_workflows_stream_stands_for_a_graphs_updates(compare):
    def part(mode, nodes, n=1, result=1):
        original = ends_in(1, 1, events=[Event(mode, nodes, {"n": 1})])
        ported = ends_in(n, result, output={"n": n}, is_workflow_stream=True)
        mismatch = Comparison(original, ported, CompareOptions(port=Port(compare=compare))).first_mismatch()
        return mismatch and mismatch.part

    assert part("updates", ["a"]) is None
    assert part("updates", ["a"], result=2) == "result"
    assert part("updates", ["a"], n=2).endswith("state")
    for lost in (("messages", ["a"]), ("updates", ["a", "inner"])):
        assert part(*lost) == ("stream" if compare == "steps" else None)


def test_sync_calls_and_nested_workflows_are_seen(tmp_path):
    project = Project(tmp_path, "entry_functions")
    project.record("entry_functions:original", input={"ticker": "NVDA"})

    for candidate in ("plain", "labelled"):
        verdict = project.judge(f"entry_functions:{candidate}")
        assert verdict.status == "parity", verdict.finding
    wrong = project.judge("entry_functions:wrong_inside")
    assert (wrong.status, wrong.finding.place.node, wrong.finding.path) == (
        "diverged",
        "research > write",
        "writes.report",
    )
    project.record("entry_functions:labelled", input={"ticker": "NVDA"}, out="own")
