"""Collects the figures, prints them as ratios, and with --update-docs puts them in the manual."""

import re
from pathlib import Path

import pytest

from benchmarks.results import Results

_RESULTS = pytest.StashKey[Results]()
_MANUAL = Path(__file__).parents[1] / "docs" / "performance.md"
_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-docs", action="store_true", help="write the figures to docs/performance.md")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_RESULTS] = Results()


@pytest.fixture
def results(pytestconfig: pytest.Config) -> Results:
    return pytestconfig.stash[_RESULTS]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    results = config.stash[_RESULTS]
    if not results.figures:
        return
    table = "\n".join(results.markdown()) + "\n"
    terminalreporter.section("overhead per step")
    terminalreporter.write(table)
    if config.getoption("--update-docs"):
        manual = _MANUAL.read_text(encoding="utf-8")
        _MANUAL.write_text(_FIGURES.sub(lambda _: table, manual), encoding="utf-8")
