"""A scenario and its verdicts as nodes of pytest's tree."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_agno_port._own_harness import own_harness

if TYPE_CHECKING:
    from harness.testing.scenarios import ScenarioTests

FOLDERS = pytest.StashKey[dict[Path, None]]()  # of every scenario found, selected or not
_TESTS: pytest.StashKey[ScenarioTests] = pytest.StashKey()


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        with _scenario_tests(self.config) as tests:
            candidates = tests.candidates_of(self.path.parent)
        for candidate in candidates:
            name = "own_target" if candidate is None else f"candidate[{candidate}]"
            yield VerdictItem.from_parent(self, name=name, candidate=candidate)

    def teardown(self) -> None:
        self.config.stash[_TESTS].forget(self.path.parent)


class VerdictItem(pytest.Item):
    def __init__(self, *, candidate: str | None, **options: Any) -> None:
        super().__init__(**options)
        self._candidate = candidate
        self.add_marker("parity")

    def runtest(self) -> None:
        with _scenario_tests(self.config) as tests:
            is_parity, text = tests.judge(self.path.parent, self._candidate)
        if not is_parity:
            pytest.fail(text, pytrace=False)
        self.add_report_section("call", "stdout", text)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.parent.name}: {self.name}"


@contextmanager
def _scenario_tests(config: pytest.Config) -> Iterator[ScenarioTests]:
    """From where pytest was started, as `check` would be, wherever another test has moved to."""
    with own_harness(), chdir(config.invocation_params.dir):
        from harness.testing.scenarios import ScenarioTests

        if _TESTS not in config.stash:
            config.stash[_TESTS] = ScenarioTests(
                config.stash[FOLDERS],
                config.getoption("agno_port_candidate"),
                against_recorded=config.getoption("agno_port_against") == "recorded",
            )
        yield config.stash[_TESTS]
