"""Scenarios as tests: what `check` does, one verdict at a time and in whatever order a test runner asks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.batch.judging import Measurer
from harness.check.coverage import Coverage, CoverageCounter, coverage_of_runs
from harness.check.scenario import CheckResult, check_all, load_original
from harness.check.verdict import Status
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.measure.budgets import held_to_budgets, least_coverage, over_budget
from harness.report import terminal
from harness.report.terminal import as_typed


class ScenarioTests:
    """The scenarios that one pytest session has collected."""

    def __init__(self, folders: Collection[Path], candidate: str | None, *, against_recorded: bool) -> None:
        """`folders` are all that coverage is counted over. They may grow until the first verdict."""
        self._folders = folders
        self._candidate = candidate
        self._against_recorded = against_recorded
        self._under_way: dict[Path, Iterator[CheckResult]] = {}

    def candidates_of(self, folder: Path) -> list[str | None]:
        """None stands for the scenario's own target."""
        if self._candidate:
            return [self._candidate]
        try:
            return [None, *(listed.target for listed in scenarios.load(folder).settings.candidates)]
        except BadInput:
            return [None]  # whose verdict says what is wrong

    def judge(self, folder: Path, candidate: str | None) -> tuple[bool, str]:
        """Whether it passes, and the verdict as `check` prints it."""
        result = self._result(folder, candidate)
        if result is None:
            return False, f"{as_typed(folder)}: no longer lists the candidate {candidate}"
        counts_coverage = any(least_coverage(result).values())
        coverage = self._coverage if counts_coverage else []
        measurement = Measurer().measure([result])[0] if result.budgets.needs_measuring else None
        result = held_to_budgets(result, coverage, measurement)
        if counts_coverage and not any(result.folder.as_posix() in one.scenarios for one in coverage):
            result = over_budget(result, ["coverage could not be counted: its second replay differed"])
        with terminal.collected() as lines:
            terminal.show_result(result)
            if counts_coverage:
                terminal.say(f"  coverage is counted over the scenarios collected: {len(self._folders)}")
                own = (one for one in coverage if result.folder.as_posix() in one.scenarios)
                if excluded := dict.fromkeys(pattern for one in own for pattern in one.excluded):
                    terminal.say(f"  excluded from coverage: {', '.join(excluded)}")
        return result.verdict.status is Status.PARITY, terminal.as_text(lines)

    def forget(self, folder: Path) -> None:
        self._under_way.pop(folder, None)

    def _result(self, folder: Path, candidate: str | None) -> CheckResult | None:
        """Tests that come in the listed order share one replay of the baseline."""
        for result in self._under_way.get(folder, ()):
            if result.candidate_target == candidate:
                return result
        self._under_way[folder] = check_all(
            as_typed(folder), self._candidate, against_recorded=self._against_recorded
        )
        for result in self._under_way[folder]:
            # With no sound baseline no candidate runs, and the one verdict holds for them all.
            if result.candidate_target == candidate or result.original is None or result.original.fault:
                return result
        return None

    @functools.cached_property
    def _coverage(self) -> list[Coverage]:
        """From its own replays, so it does not depend on which tests `-k` or xdist gives this process."""
        counter = CoverageCounter()
        for folder in map(as_typed, self._folders):
            with contextlib.suppress(BadInput):  # an unreadable scenario adds nothing, nor does a stale one
                original = load_original(folder, against_recorded=self._against_recorded)
                if not original.fault:
                    runs = coverage_of_runs(original.reference.trace, original.scenario)
                    counter.add(folder.as_posix(), runs)
        return counter.coverage()
