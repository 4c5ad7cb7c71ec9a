"""From a noisy app to a proposed set of rules that hides its noise, and nothing else."""

import json
import textwrap
import tomllib

import pytest

from tests.harness.project import Project

UNUSED = "\n[[rules]]\npath = 'weather'\nignore = true\n"


def proposed_in(output):
    return textwrap.dedent(output[output.index("    [[rules]]") :].partition("  Removed ")[0])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("noisy"), "noisy")
    project.recorded = project.run("record", "noisy:graph", "--out", "s", "--input", '{"notes": []}')
    project.without_rules = project.run("check", "s")
    rules = proposed_in(project.recorded.output)
    project.write("s/scenario.toml", f"{project.read('s/scenario.toml')}\n{rules}{UNUSED}")
    return project


def test_all_the_noise_is_reported_at_once_with_a_narrow_rule_each(project):
    rules = tomllib.loads(proposed_in(project.recorded.output))["rules"]

    assert "This is the app's own noise" in project.recorded.output
    assert rules == [
        {"pattern": r"请求 ((?<![0-9A-Za-z])[0-9a-f]{8,}(?![0-9A-Za-z]|\.\d)) 完成"},
        {"path": "score", "tolerance": 1e-12},
        {"path": "sources", "unordered": True},
        {"path": "worker.pid", "ignore": True},
        {"pattern": r"(?<![A-Za-z])worker (\d+(?:\.\d+)?(?:e-?\d+)?)\)"},
    ]


def test_noise_without_a_rule_is_no_verdict(project):
    assert project.without_rules.code == 3 and "[[rules]]" in project.without_rules.output


def test_the_proposed_rules_give_parity_and_an_unused_one_is_reported(project):
    result = project.run("check", "s", "--json", "result.json")

    effects = [rule["effect"] for rule in json.loads(project.read("result.json"))["scenarios"][0]["rules"]]
    assert result.code == 0, result.output
    assert effects == ["hid the app's noise"] * 5 + ["unused"]
    assert "rule (path = 'weather', ignore = true): unused" in result.output


@pytest.mark.parametrize(
    ("candidate", "node", "path"),
    [
        ("other_rating", "decide", "writes.rating"),
        ("other_rating_in_text", "decide", "writes.decision"),
        ("other_score", "gather", "writes.score"),
        ("other_sources", "gather", "writes.sources"),
    ],
)
def test_a_real_change_fails_beside_the_noise(project, candidate, node, path):
    verdict = project.judge(f"noisy:{candidate}")

    assert verdict.status == "diverged"
    assert verdict.finding.place.node == node and verdict.finding.path.startswith(path)


def test_no_rule_is_proposed_for_a_rating(tmp_path):
    result = Project(tmp_path, "noisy").run(
        "record", "noisy:wavering", "--out", "s", "--input", '{"notes": []}'
    )

    assert "no rule is proposed for it" in result.output
    assert "rating" not in proposed_in(result.output).lower()
