"""What `check` does, one verdict at a time and in whatever order a test runner asks."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from pathlib import Path

from harness.batch.judging import measure_verdict
from harness.check import scenario as check
from harness.check.coverage import Coverage, coverage_of
from harness.check.verdict import Status, Verdict
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.measure.budgets import hold_to_budgets
from harness.report.terminal import as_typed
from harness.testing.printing import printed
from harness.versions import has_langgraph


class Gate:
    def __init__(self, folders: Collection[Path], candidate: str | None, *, against_recorded: bool) -> None:
        """`folders` are all that coverage is counted over. They may grow until the first verdict."""
        self._folders = folders
        self._candidate = candidate
        self._against_recorded = against_recorded
        self._under_way: dict[Path, Iterator[Verdict]] = {}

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
        verdict = self._verdict(folder, candidate)
        if verdict is None:
            return False, f"{as_typed(folder)}: no longer lists the candidate {candidate}"
        budgets, notes = verdict.budgets, []
        counts_coverage = verdict.status is Status.PARITY and (budgets.node_coverage or budgets.edge_coverage)
        measurement = measure_verdict(verdict) if budgets.needs_measuring else None
        hold_to_budgets(verdict, self._coverage if counts_coverage else [], measurement)
        if counts_coverage:
            if not any(verdict.folder.as_posix() in one.scenarios for one in self._coverage):
                verdict.status = Status.OVER_BUDGET
                verdict.budgets_missed.append("coverage could not be counted: its second replay differed")
            notes.append(f"  coverage is counted over the scenarios collected: {len(self._folders)}")
        text = printed(verdict, expects_baseline=not self._against_recorded)
        return verdict.status is Status.PARITY, "\n".join([text, *notes])

    def forget(self, folder: Path) -> None:
        self._under_way.pop(folder, None)

    def _verdict(self, folder: Path, candidate: str | None) -> Verdict | None:
        """Tests that come in the listed order share one replay of the baseline."""
        for verdict in self._under_way.get(folder, ()):
            if verdict.candidate_target == candidate:
                return verdict
        self._under_way[folder] = check.check_all(
            as_typed(folder), self._candidate, against_recorded=self._against_recorded
        )
        for verdict in self._under_way[folder]:
            # With no sound baseline no candidate runs, and the one verdict holds for them all.
            if verdict.candidate_target == candidate or (verdict.finding and verdict.candidate_job is None):
                return verdict
        return None

    @functools.cached_property
    def _coverage(self) -> list[Coverage]:
        """From replays of its own, so that it does not depend on which tests this process is given."""
        return coverage_of(self._baseline(as_typed(folder)) for folder in self._folders)

    def _baseline(self, folder: Path) -> Verdict:
        """As much of a verdict as coverage needs. A stale or unreadable scenario adds nothing."""
        verdict = Verdict(folder, Status.STALE)
        with contextlib.suppress(BadInput):
            scenario = scenarios.load(folder)
            verdict.target = scenario.settings.target
            verdict.recording, recorded = check.load_recorded(scenario)
            has_baseline = has_langgraph() and not self._against_recorded
            if not (has_baseline and check.replay_baseline(scenario, verdict, recorded)):
                verdict.reference = verdict.baseline or recorded
        return verdict
