"""Checking a long conversation, against running DeepDiff on the state of each of its steps."""

import json
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import pytest
from deepdiff import DeepDiff

from benchmarks import conversation
from benchmarks.conversation import STEPS
from benchmarks.results import Results
from harness.compare.comparison import EXACT, Comparison
from harness.formats import trace

LEAST_RATIO = 17
APPS = {"without_a_model": "no model", "with_a_model": "a model call at each step"}
ROUNDS = 3
# DeepDiff on every state takes minutes, so one step stands for each 50: the one in their middle.
SAMPLED_EVERY = 50


@pytest.fixture(scope="module", params=APPS)
def scenario(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("scenarios") / str(request.param)
    _agno_port(
        *("record", f"{conversation.__name__}:{request.param}", "--out", str(folder)),
        *("--input", json.dumps({"messages": ["Hello"], "steps": STEPS})),
        *("--config", json.dumps({"recursion_limit": STEPS + 10})),
    )
    return folder


def test_deepdiff(benchmark: Any, results: Results) -> None:
    ours, theirs = _messages(), _messages()

    def compare_states() -> list[Any]:
        lengths = range(SAMPLED_EVERY // 2, STEPS, SAMPLED_EVERY)
        return [DeepDiff({"messages": ours[:length]}, {"messages": theirs[:length]}) for length in lengths]

    assert not any(benchmark.pedantic(compare_states, rounds=ROUNDS))
    results.deepdiff = benchmark.stats.stats.median * SAMPLED_EVERY


def test_whole_check(benchmark: Any, results: Results, scenario: Path) -> None:
    output = benchmark.pedantic(_agno_port, ("check", str(scenario)), rounds=ROUNDS)

    assert f"({STEPS + 1} steps" in " ".join(output.split())  # with the one that takes the input
    results.checks[APPS[scenario.name], "whole `check`"] = benchmark.stats.stats.median
    results.megabytes[APPS[scenario.name]] = sum(path.stat().st_size for path in scenario.iterdir()) / 1e6


def test_comparison_alone(benchmark: Any, results: Results, scenario: Path) -> None:
    ours, theirs = (trace.load(scenario / "trace.json") for _ in range(2))

    assert benchmark.pedantic(lambda: Comparison(ours, theirs, EXACT).first_mismatch(), rounds=ROUNDS) is None
    results.checks[APPS[scenario.name], "comparison alone"] = benchmark.stats.stats.median


@pytest.mark.parametrize("app", APPS.values())
def test_ratio_is_met(results: Results, app: str) -> None:
    seconds = results.checks.get((app, "whole `check`"))
    assert seconds and results.deepdiff, "both sides of a ratio must be measured in the same run"
    assert results.deepdiff / seconds >= LEAST_RATIO


def _messages() -> list[Any]:
    """With the same ids on both sides, so that DeepDiff has no differences to report."""
    return [conversation.message(n).model_copy(update={"id": str(uuid.UUID(int=n))}) for n in range(STEPS)]


def _agno_port(*arguments: str) -> str:
    command = [sys.executable, "-m", "harness", *arguments]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
