"""Holding scenarios at parity to their budgets. One that cannot be measured counts as missed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from harness.check.coverage import Coverage
from harness.check.scenario import CheckResult
from harness.check.verdict import Status
from harness.formats import usage
from harness.formats.project import Budgets
from harness.formats.recording import FIRST_WITH_BODIES, Recording, named
from harness.measure.figures import Figures, Measurement


def held_to_budgets(
    result: CheckResult, coverage: list[Coverage], measurement: Measurement | None
) -> CheckResult:
    """The result, over budget if it is at parity and misses any."""
    if result.verdict.status is not Status.PARITY:
        return result
    own = [one for one in coverage if result.folder.as_posix() in one.scenarios]
    assert result.original is not None
    missed = [
        *coverage_missed(least_coverage(result), own),
        *_costs_missed(result.budgets, measurement),
        *_retained_missed(result.budgets.retained_kib, measurement),
        *_tokens_missed(result.budgets.tokens, result.original.recording),
    ]
    return over_budget(result, missed) if missed else result


def over_budget(result: CheckResult, missed: list[str]) -> CheckResult:
    verdict = replace(result.verdict, status=Status.OVER_BUDGET)
    return replace(result, verdict=verdict, budgets_missed=[*result.budgets_missed, *missed])


def least_coverage(result: CheckResult) -> dict[str, float]:
    """Its coverage budgets by name. They apply only at parity."""
    least = result.budgets.of_coverage().model_dump(exclude_none=True)
    return least if result.verdict.status is Status.PARITY else {}


def coverage_missed(least: Mapping[str, float], coverage: list[Coverage]) -> Iterator[str]:
    """`coverage` is that of the scenario's own graphs, over all scenarios."""
    counted = [one for one in coverage if not one.is_excluded]
    if coverage and not counted:
        yield from (f"{name} could not be measured: coverage_exclude leaves nothing" for name in least)
    for one in counted:
        for name, share in (("node_coverage", one.node_share), ("edge_coverage", one.edge_share)):
            if name in least and round(share, 9) < least[name]:
                yield f"{name} is {share:.3g}, under its budget of {least[name]:g} ({one.graph}: {one})"


def _costs_missed(budgets: Budgets, measurement: Measurement | None) -> Iterator[str]:
    costs: list[tuple[str, str, Callable[[Figures], float | None]]] = [
        ("latency_ms", "latency_ratio", lambda side: side.latency.median * 1e3 if side.latency else None),
        ("memory_mib", "memory_ratio", lambda side: side.peak_bytes and side.peak_bytes / 2**20),
    ]
    for absolute, relative, read in costs if measurement else ():
        assert measurement is not None
        baseline, candidate = measurement.baseline, measurement.candidate
        actual, original = read(candidate), read(baseline)
        for name, value in (
            (absolute, actual),
            (relative, actual / original if actual is not None and original else None),
        ):
            most = getattr(budgets, name)
            if most is not None and value is None:
                side = candidate if actual is None else baseline
                yield f"{name} could not be measured: {side.failure or side.peak_failure}"
            elif most is not None and name == relative and not measurement.is_same_work:
                yield f"{name} could not be measured: the sides do different work"
            elif most is not None and value > most:
                yield f"{name} is {value:.3g}, over its budget of {most:g}"


def _retained_missed(most: float | None, measurement: Measurement | None) -> Iterator[str]:
    if most is None or measurement is None:
        return
    side = measurement.candidate
    if side.retained is None:
        yield f"retained_kib could not be measured: {side.failure or side.retained_failure}"
    elif (total := sum(share.retained_bytes for share in side.retained)) > most * 1024:
        largest = side.retained[0].retained_bytes
        keepers = ", ".join(
            f"{f'node {share.node}' if share.node else 'code outside the nodes'} keeps "
            f"{share.retained_bytes / 1024:,.1f} KiB"
            for share in side.retained
            if share.retained_bytes > min(most * 1024, largest / 10)
        )
        yield f"retained_kib is {total / 1024:,.1f}, over its budget of {most:g}: after each run, {keepers}"


def _tokens_missed(most: int | None, recording: Recording) -> Iterator[str]:
    if most is None:
        return
    if (tokens := usage.tokens_of(recording.calls) or 0) > most:
        yield f"tokens is {tokens:,}, over its budget of {most:,}"
    elif call := next(usage.without_a_count(recording.calls), None):
        at = f" at node {call.place.node}" if call.place.node else ""
        yield f"tokens could not be measured: the answer of {named(call)}{at} has no token count"
    elif recording.version < FIRST_WITH_BODIES and any(
        c.kind in ("tool", "function") for c in recording.calls
    ):
        yield "tokens could not be measured: the recording lacks the calls inside its tools; record it again"
