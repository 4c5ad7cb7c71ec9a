"""Collects the figures, prints them as ratios, and with --update-docs puts them in reports/."""

import pytest

from benchmarks import manual
from benchmarks.results import Results

_RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--update-docs", action="store_true", help="write the figures to reports/benchmarks.md")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_RESULTS] = Results()


@pytest.fixture
def results(pytestconfig: pytest.Config) -> Results:
    return pytestconfig.stash[_RESULTS]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    for name, table in config.stash[_RESULTS].tables().items():
        terminalreporter.section(name)
        terminalreporter.write(table)
        if config.getoption("--update-docs"):
            manual.update("benchmarks.md", name, table)
