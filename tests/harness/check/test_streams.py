"""Streams and errors count, also when they leave no mark on the state."""

import pytest

from tests.harness.project import Project


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("streams"), "streaming")
    for name in ("main", "second_format", "listen", "follows_tools"):
        project.record(f"streaming:{name}", out=name)
    project.record("streaming:desk", input={"messages": ["go"]}, out="desk")
    project.record("streaming:both_fail", input={"unused": 0}, out="both_fail")
    return project


@pytest.mark.parametrize(
    ("folder", "modes"),
    [
        ("main", {"updates", "values", "custom", "messages", "task starts", "task ends"}),
        ("second_format", {"updates", "values", "custom", "messages", "task starts", "task ends"}),
        ("listen", {"callbacks"}),
        ("follows_tools", {"tools"}),
    ],
)
def test_our_engine_streams_the_same(project, folder, modes):
    verdict = project.judge(scenario=folder)

    assert verdict.status == "parity", verdict.finding
    assert {event.mode for event in verdict.candidate.runs[0].events} == modes


@pytest.mark.parametrize(
    ("folder", "candidate", "node", "path"),
    [
        ("main", "silenced_model", "plan", "stream[0]"),
        ("main", "fewer_modes", "team", "stream"),
        ("listen", "listen_to_another", "announce", "stream"),
        ("desk", "progress_reordered", "plan", "emits[0].progress"),
        ("both_fail", "right_fails_otherwise", "right", "error.message"),
    ],
)
def test_another_event_or_error_diverges(project, folder, candidate, node, path):
    verdict = project.judge(f"streaming:{candidate}", folder)

    assert verdict.status == "diverged"
    assert verdict.finding.place.node == node and verdict.finding.path.startswith(path), verdict.finding


def test_an_app_that_reads_protocol_events_is_recorded_undisturbed(project):
    project.record("streaming:third_format", out="third_format")

    assert project.trace("third_format").result == ["one two"]
    assert project.judge("streaming:third_format", "third_format").status == "parity"
    assert project.judge(None, "third_format").status == "parity"


@pytest.mark.parametrize("candidate", [None, "streaming:right_fails_first"])
def test_parallel_failures_may_come_in_either_order(project, candidate):
    verdict = project.judge(candidate, "both_fail")

    assert verdict.status == "parity", verdict.finding
