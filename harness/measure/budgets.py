"""Holding scenarios at parity to their budgets. One that cannot be measured counts as missed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from harness.check.coverage import Coverage
from harness.check.verdict import Status, Verdict
from harness.measure.figures import Figures, Measurement


def hold_to_budgets(verdict: Verdict, coverage: list[Coverage], measurement: Measurement | None) -> None:
    if verdict.status is Status.PARITY:
        own = [one for one in coverage if verdict.folder.as_posix() in one.scenarios]
        verdict.budgets_missed = [
            *coverage_missed(least_coverage(verdict), own),
            *_costs_missed(verdict, measurement),
        ]
        verdict.status = Status.OVER_BUDGET if verdict.budgets_missed else Status.PARITY


def least_coverage(verdict: Verdict) -> dict[str, float]:
    """Its coverage budgets by name. They apply only at parity."""
    least = verdict.budgets.model_dump(include={"node_coverage", "edge_coverage"}, exclude_none=True)
    return least if verdict.status is Status.PARITY else {}


def coverage_missed(least: Mapping[str, float], coverage: list[Coverage]) -> Iterator[str]:
    """`coverage` is that of the scenario's own graphs, over all scenarios."""
    for one in coverage:
        for name, share in (("node_coverage", one.node_share), ("edge_coverage", one.edge_share)):
            if name in least and round(share, 9) < least[name]:
                yield f"{name} is {share:.3g}, under its budget of {least[name]:g} ({one.graph}: {one})"


def _costs_missed(verdict: Verdict, measurement: Measurement | None) -> Iterator[str]:
    costs: list[tuple[str, str, Callable[[Figures], float | None]]] = [
        ("latency_ms", "latency_ratio", lambda side: side.latency.median * 1e3 if side.latency else None),
        ("memory_mib", "memory_ratio", lambda side: side.peak_bytes and side.peak_bytes / 2**20),
    ]
    for absolute, relative, read in costs if measurement else ():
        assert measurement is not None
        baseline, candidate = measurement.baseline, measurement.candidate
        ours, theirs = read(candidate), read(baseline)
        for name, value in (
            (absolute, ours),
            (relative, ours / theirs if ours is not None and theirs else None),
        ):
            most = getattr(verdict.budgets, name)
            if most is not None and value is None:
                side = candidate if ours is None else baseline
                yield f"{name} could not be measured: {side.failure or side.peak_failure}"
            elif most is not None and name == relative and not measurement.is_same_work:
                yield f"{name} could not be measured: the sides do different work"
            elif most is not None and value > most:
                yield f"{name} is {value:.3g}, over its budget of {most:g}"
