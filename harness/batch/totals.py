"""What all the answers come to."""

from __future__ import annotations

from dataclasses import dataclass

from harness.batch.judging import Judged
from harness.check.coverage import Coverage, CoverageCounter
from harness.check.verdict import Status, worst
from harness.measure.budgets import coverage_missed
from harness.report import terminal
from harness.report.model import ScenarioResult


@dataclass(slots=True)
class _Row:
    path: str
    status: Status
    least_coverage: dict[str, float]
    costs_missed: list[str]


class Totals:
    """What the summary needs of each verdict, which is little. Add them in the scenarios' order."""

    def __init__(self) -> None:
        self.seconds: list[float] = []
        self._rows: list[_Row] = []
        self._tally = CoverageCounter()
        self._borrowed: set[str] = set()

    def add(self, judged: Judged) -> None:
        result = judged.result
        self._rows.append(_Row(result.path, result.status, judged.least_coverage, judged.costs_missed))
        self.seconds.append(judged.seconds)
        self._tally.add(result.path, judged.coverage)
        self._borrowed.update(result.borrowed)

    def conclude(self) -> Conclusion:
        coverage = self._tally.coverage()
        members = [(one, set(one.scenarios)) for one in coverage]
        under = [
            list(coverage_missed(row.least_coverage, [one for one, paths in members if row.path in paths]))
            for row in self._rows
        ]
        rows = list(zip(self._rows, under, strict=True))
        statuses = [Status.OVER_BUDGET if missed else row.status for row, missed in rows]
        budgets = [(row.path, line) for row, missed in rows for line in (*missed, *row.costs_missed)]
        return Conclusion(statuses, coverage, sorted(self._borrowed), budgets, under)


@dataclass
class Conclusion:
    """The statuses and the coverage, once all verdicts are in."""

    statuses: list[Status]
    coverage: list[Coverage]
    borrowed: list[str]
    budgets_missed: list[tuple[str, str]]  # each with its scenario
    coverage_missed: list[list[str]]  # for each verdict

    @property
    def exit_code(self) -> int:
        return worst(self.statuses).exit_code

    def show(self) -> None:
        terminal.show_summary(self.statuses, self.coverage, self.borrowed, self.budgets_missed)

    def settle(self, results: list[ScenarioResult]) -> None:
        """Enter what only the whole could tell."""
        for result, status, missed in zip(results, self.statuses, self.coverage_missed, strict=True):
            result.status, result.budgets_missed = status, missed + result.budgets_missed
