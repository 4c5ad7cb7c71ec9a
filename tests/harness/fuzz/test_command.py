import json

import pytest
from typer.testing import CliRunner

from harness.fuzz import __main__ as command
from harness.fuzz.cases import Case
from harness.fuzz.shrinker import shrink
from tests.harness.fuzz.mutants import MUTANTS

RETRY = {"graph": {"nodes": {"a": {"failures": 1, "attempts": 2}}, "entry": ["a"]}, "calls": [{}]}


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "prepare", lambda: None)

    def replay(data):
        path = tmp_path / "case.json"
        path.write_text(json.dumps(data))
        return CliRunner().invoke(command.app, [str(path)])

    return replay


def test_replay_names_each_arm_that_differs(replay):
    assert replay(RETRY).exit_code == 0
    with MUTANTS["a retry gives up early"].applied():
        result = replay(RETRY)
    assert result.exit_code == 1
    assert "a: failures=1 attempts=2" in result.output
    assert "native: call 0, ran[1]" in result.output
    assert "ported: call 0, ran[1]" in result.output


@pytest.mark.parametrize("data", [[], {**RETRY, "version": 2}, {**RETRY, "graph": {"nodes": {}}}])
def test_a_bad_case_is_wrong_usage(replay, data):
    result = replay(data)
    assert result.exit_code == 2
    assert "case.json" in result.output


def test_shrinking_keeps_only_what_the_failure_needs():
    nodes = {"a": {"next": ["b"], "writes": ["log"]}, "b": {"questions": 2, "is_deferred": True}}
    case = Case.model_validate({"graph": {"nodes": nodes, "entry": ["a"]}, "calls": [{}, {"kind": "edit"}]})
    small = shrink(case, lambda case: any(node.questions for node in case.graph.nodes.values()), seconds=600)
    assert small.data() == {"version": 1, "graph": {"nodes": {"b": {"questions": 1}}}, "calls": [{}]}
