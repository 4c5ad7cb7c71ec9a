"""What a search has found so far, over all its recordings."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.check.coverage import Coverage, CoverageCounter, RunCoverage
from harness.check.verdict import Status
from harness.explore import reach
from harness.explore.reach import Feature
from harness.explore.remarks import Remark
from harness.explore.trials import Trial
from harness.formats.scenario import Scenario


class Kept(NamedTuple):
    """A variation that may be saved."""

    base: Scenario
    trial: Trial
    features: set[Feature]
    diverged_in: Path | None = None  # its folder, if an earlier search saw it diverge


@dataclass
class Finds:
    recorded: set[Feature] = field(default_factory=set)
    reached: set[Feature] = field(default_factory=set)  # by a variation or a recording
    statuses: list[Status] = field(default_factory=list)  # other than parity
    differences: set[tuple[str | None, ...]] = field(default_factory=set)  # that have been shown
    remarks: dict[tuple[str, str], Remark] = field(default_factory=dict)
    regressions: list[Kept] = field(default_factory=list)
    variations: int = 0
    unsteady: int = 0  # variations that the original does not run the same way twice
    counter: CoverageCounter = field(default_factory=CoverageCounter)
    _best: dict[Feature, Kept] = field(default_factory=dict)  # so memory grows with coverage alone

    @property
    def has_diverged(self) -> bool:
        """What only lacks a verdict is no reason to stop."""
        return any(status is not Status.STALE for status in self.statuses)

    def add_coverage(self, scenario: Scenario, runs: list[RunCoverage]) -> None:
        self.counter.add(scenario.folder.as_posix(), runs)

    def coverage_of(self, scenario: Scenario) -> list[Coverage]:
        return [one for one in self.counter.coverage() if scenario.folder.as_posix() in one.scenarios]

    def offer(self, kept: Kept) -> None:
        for feature in filter(reach.is_coverage, kept.features - self.recorded):
            if feature not in self._best or self._rank(kept) < self._rank(self._best[feature]):
                self._best[feature] = kept

    def to_keep(self) -> list[Kept]:
        """The fewest that have all that was found and not recorded."""
        offered = sorted({id(one): one for one in self._best.values()}.values(), key=self._rank)
        known = self.recorded.union(*(one.features for one in self.regressions))
        return self.regressions + reach.fewest(
            offered, lambda one: set(filter(reach.is_coverage, one.features)), known
        )

    def _rank(self, kept: Kept) -> tuple[bool, int, int]:
        """A run that ends well shows more, and a short list of changes is easier to read."""
        added = sum(map(reach.is_coverage, kept.features - self.recorded))
        return kept.trial.lead.outcome.trace.error is not None, -added, len(kept.trial.variation)
