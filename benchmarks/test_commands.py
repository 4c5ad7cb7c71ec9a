"""How long the commands keep a user waiting: `--help`, `check` on one scenario and on ten, and `report`."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from benchmarks.results import Results, Spread
from harness.formats import scenario
from harness.report import model

ROOT = Path(__file__).parents[1]
SCENARIO = ROOT / "fixtures/trading_desk/scenarios/local_model"
ROUNDS = 5
HELP, IMPORT = "`agno-port --help`", "`import langgraph.graph`, for comparison"
CHECKS = {1: "`agno-port check`, one scenario", 10: "`agno-port check`, ten scenarios"}
DESK = ROOT / "fixtures/support_desk"
CHECK, REPORT = "`agno-port check`, the support desk", "`agno-port report`, the support desk"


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


def test_check_of_the_desk(benchmark: Any, results: Results) -> None:
    assert "9 parity" in _timed(benchmark, results, CHECK, "-m", "harness", "check", str(DESK))


def test_report_of_the_desk(benchmark: Any, results: Results, tmp_path: Path) -> None:
    _timed(benchmark, results, REPORT, "-m", "harness", "report", str(DESK), "--out", str(tmp_path))

    found = [result.measurement for result in model.load(tmp_path / "report.json").scenarios]
    # The other two verdicts are those of a scenario in which a node fails beside another.
    assert sum(bool(one and one.baseline.latency and one.candidate.latency) for one in found) == 7


@pytest.mark.parametrize(
    ("command", "reference", "most"), [(HELP, IMPORT, 0.25), (CHECKS[10], CHECKS[1], 5), (REPORT, CHECK, 5)]
)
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
