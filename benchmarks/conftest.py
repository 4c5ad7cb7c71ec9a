"""Collects the figures, prints them as ratios, and with --update-docs puts them in the manual."""

from pathlib import Path

import pytest

from benchmarks.results import Results

_RESULTS = pytest.StashKey[Results]()
_MANUAL = Path(__file__).parents[1] / "docs" / "performance.md"
_END = "<!-- end of figures -->"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-docs", action="store_true", help="write the figures to docs/performance.md")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_RESULTS] = Results()


@pytest.fixture
def results(pytestconfig: pytest.Config) -> Results:
    return pytestconfig.stash[_RESULTS]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for name, lines in config.stash[_RESULTS].tables().items():
        table = "\n".join(lines) + "\n"
        terminalreporter.section(name)
        terminalreporter.write(table)
        if config.getoption("--update-docs"):
            before, opening, rest = _MANUAL.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
            _MANUAL.write_text(before + opening + table + rest[rest.index(_END) :], encoding="utf-8")
