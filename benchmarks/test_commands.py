"""How long the commands keep a user waiting: `--help`, and `check` on one scenario and on ten."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from benchmarks.results import Results, Spread
from harness.formats import scenario

ROOT = Path(__file__).parents[1]
SCENARIO = ROOT / "fixtures/trading_desk/scenarios/local_model"
ROUNDS = 5
HELP, IMPORT = "`agno-port --help`", "`import langgraph.graph`, for comparison"
CHECKS = {1: "`agno-port check`, one scenario", 10: "`agno-port check`, ten scenarios"}


def test_help(benchmark: Any, results: Results) -> None:
    assert "Usage: agno-port" in _timed(benchmark, results, HELP, "-m", "harness", "--help")


def test_importing_langgraph(benchmark: Any, results: Results) -> None:
    _timed(benchmark, results, IMPORT, "-c", "import langgraph.graph")


@pytest.mark.parametrize("count", CHECKS)
def test_check(benchmark: Any, results: Results, tmp_path: Path, count: int) -> None:
    root = str(scenario.load(SCENARIO).root.resolve())
    for number in range(count):
        settings = shutil.copytree(SCENARIO, tmp_path / str(number)) / scenario.SETTINGS_FILE
        text = scenario.edit(
            settings.parent, settings.read_text(encoding="utf-8"), {"root": root, "candidates": []}
        )
        settings.write_text(text, encoding="utf-8")

    output = _timed(benchmark, results, CHECKS[count], "-m", "harness", "check", str(tmp_path))

    assert f"{count} parity" in output


@pytest.mark.parametrize(("command", "reference", "most"), [(HELP, IMPORT, 0.25), (CHECKS[10], CHECKS[1], 5)])
def test_ratio_is_met(results: Results, command: str, reference: str, most: float) -> None:
    assert {command, reference} <= results.commands.keys(), "both must be measured in the same run"
    assert results.commands[command].median / results.commands[reference].median <= most


def _timed(benchmark: Any, results: Results, name: str, *arguments: str) -> str:
    options = {"cwd": ROOT, "text": True}
    output = benchmark.pedantic(
        subprocess.check_output, ([sys.executable, *arguments],), options, rounds=ROUNDS
    )
    stats = benchmark.stats.stats
    results.commands[name] = Spread(stats.median, stats.q1, stats.q3)
    return str(output)
