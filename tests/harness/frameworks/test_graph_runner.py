"""Scenarios of several turns on one thread."""

import json

import pytest

from harness.errors import BadInput
from harness.formats.scenario import parse
from tests.harness.project import Project

TURNS = [
    {"answers": ["yes", "no"]},
    {"update": {"log": ["edited"]}, "as_node": "settle"},
    {"continue": True},
    {"input": {"log": ["again"]}},
    {"answers": [None, False]},
    {"continue": True},
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("approvals"), "approvals")
    project.record("approvals:graph", "--turns", json.dumps(TURNS), input={"log": []})
    return project


@pytest.mark.parametrize("candidate", [None, "approvals:native"])
def test_pauses_edits_and_histories_have_parity(project, candidate):
    verdict = project.judge(candidate)

    assert verdict.status == "parity", verdict.finding
    assert verdict.candidate.engines() == {"agno_port"}
    assert verdict.candidate.result["turns"][3]["log"][:5] == [3, "yes", "no", "edited", "no quote"]
    paused = verdict.candidate.runs[0].thread["latest"]["tasks"]
    assert [(task["node"], task["asks"]) for task in paused] == [("buy", ["buy?"]), ("desk", ["sell?"])]
    assert paused[1]["subgraph"]["next"] == ["sell"]


def test_another_question_is_found_at_the_node_that_asks(project):
    finding = project.judge("approvals:asks_something_else").finding

    assert (finding.place.node, finding.path) == ("buy", "asks[0]")
    assert (finding.expected, finding.actual) == ('"buy?"', '"sell?"')


def test_a_missing_pause_diverges(project):
    finding = project.judge("approvals:never_pauses_to_settle").finding

    assert (finding.path, finding.expected, finding.actual) == ("next", "[]", '["settle"]')


def test_a_different_history_diverges_although_every_step_matches(tmp_path):
    project = Project(tmp_path, "approvals")
    project.record("approvals:entry")

    assert project.judge().status == "parity"
    assert project.judge("approvals:converses_saving_less").finding.path.startswith("thread.checkpoints")


def test_turns_need_a_graph(tmp_path):
    result = Project(tmp_path, "approvals").run(
        "record", "approvals:entry", "--out", "s", "--turns", '[{"resume": 1}]'
    )

    assert result.code == 2
    assert "turns need a target that is a graph" in result.output


@pytest.mark.parametrize("turn", [{}, {"resume": 1, "input": 2}, {"continue": False}, {"answers": "yes"}])
def test_a_turn_does_one_known_thing(tmp_path, turn):
    with pytest.raises(BadInput, match=r"scenario\.toml: turns: .*turn 1 must have one of"):
        parse(tmp_path, f"target = 'a:b'\nturns_json = '{json.dumps([turn])}'")
