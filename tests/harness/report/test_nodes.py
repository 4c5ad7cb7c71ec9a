"""A node is shown as matching only if it was compared and matched."""

import pytest

from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.formats.ledger import Problem
from harness.formats.trace import AFTER, Place
from harness.report.nodes import node_rows
from tests.harness.report.verdicts import pair, result_of, run_of, with_verdict


def rows(result):
    return {
        row.name: f"{row.status} {row.times_matched}/{row.times_run}" for row in node_rows(result.verdict)
    }


def test_parity_matches_only_the_nodes_that_ran():
    result = result_of(*pair("a", "b", "a"))
    assert rows(result) == {"a": "matched 2/2", "b": "matched 1/1", "z": "never run 0/0"}
    assert [(row.calls, row.call_seconds) for row in node_rows(result.verdict)] == [
        (2, 0.75),
        (0, 0),
        (0, 0),
    ]


def test_nothing_at_or_after_the_divergence_is_matched():
    baseline, candidate = pair("a", "b", "cd", "b", "e")
    candidate.steps[3].tasks[1].writes = {"by": "someone else"}
    assert rows(result_of(baseline, candidate)) == {
        "a": "matched 1/1",
        "b": "not reached 1/2",
        "c": "not reached 0/1",
        "d": "diverged 0/1",
        "e": "not reached 0/1",
        "z": "never run 0/0",
    }


def test_a_wrong_state_marks_every_node_of_its_step():
    baseline, candidate = pair("a", "bc")
    candidate.steps[2].state = {"step": "wrong"}
    found = rows(result_of(baseline, candidate))
    assert [found[name] for name in "abc"] == ["matched 1/1", "diverged 0/1", "diverged 0/1"]


def test_a_wrong_route_marks_the_node_that_chose_it():
    found = rows(result_of(run_of("a", "b"), run_of("a", "c")))
    assert [found[name] for name in "ab"] == ["diverged 0/1", "not reached 0/1"]


def test_a_missed_call_marks_its_node_although_the_traces_agree():
    missed = Problem("missed", Place([0, 1, 0, 0], 1, "a"), "not in the recording")
    found = rows(result_of(*pair("a", "b"), [missed]))
    assert [found[name] for name in "ab"] == ["diverged 0/1", "not reached 0/1"]


def test_a_divergence_in_a_nested_graph_marks_its_caller_too():
    baseline, candidate = pair("a")
    for outer, inner in zip((baseline, candidate), pair("x", "y"), strict=True):
        outer.steps[1].tasks[0].runs = [inner]
    inner.steps[2].tasks[0].writes = {}
    found = rows(result_of(baseline, candidate))
    assert [found[name] for name in ("a", "a > x", "a > y")] == [
        "diverged 0/1",
        "matched 1/1",
        "diverged 0/1",
    ]


def test_the_sibling_of_a_failed_task_is_not_matched_even_at_parity():
    runs = pair("ab")
    for run in runs:
        step = run.steps[1]
        step.state = step.tasks[0].writes = step.tasks[1].writes = None
        run.error = step.tasks[0].error = {"raises": "ValueError"}
        step.tasks[1].runs = [run_of("x")]
    result = result_of(*runs)
    assert result.verdict.status is Status.PARITY
    found = rows(result)
    assert [found[name] for name in ("a", "b", "b > x")] == ["matched 1/1", *["not reached 0/1"] * 2]


def test_a_node_that_pauses_alike_is_matched():
    runs = pair("a")
    for run in runs:
        step = run.steps[1]
        step.state, step.tasks[0].writes, step.tasks[0].interrupts = None, None, ["Publish?"]
    assert rows(result_of(*runs))["a"] == "matched 1/1"


@pytest.mark.parametrize(
    ("status", "place"), [(Status.REFUSED, Place([0, 2, 0, 0], 2, "b")), (Status.DIVERGED, None)]
)
def test_a_refusal_or_a_crash_matches_nothing(status, place):
    result = result_of(*pair("a", "b"))
    result = with_verdict(result, status=status, finding=Finding("no comparison", place))
    assert rows(result) == {"a": "not reached 0/1", "b": "not reached 0/1", "z": "never run 0/0"}


def test_a_stale_scenario_has_no_rows():
    result = result_of(*pair("a"))
    result = with_verdict(result, status=Status.STALE, reference=None)
    assert node_rows(result.verdict) == []


def test_a_node_that_the_port_never_ran_is_not_matched():
    result = result_of(run_of("a", "b", "c"), run_of("a", "c"))
    result = with_verdict(result, finding=Finding("another final state", Place([AFTER])))
    assert [rows(result)[name] for name in "ab"] == ["matched 1/1", "not reached 0/1"]


def test_a_node_that_hands_off_to_the_parent_graph_is_matched():
    runs = pair("a")
    for run in runs:
        run.error, run.steps[-1].state = {"raises": "ParentCommand"}, None
        run.steps[-1].tasks[0].writes = None
    assert rows(result_of(*runs))["a"] == "matched 1/1"
