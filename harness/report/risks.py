"""Risks, each from something that a run showed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from harness.analysis import causes
from harness.analysis.results import Risk, RiskKind
from harness.check.coverage import Coverage
from harness.check.verdict import Status, Verdict
from harness.measure.figures import Measurement
from harness.report import text
from harness.report.model import Report, ScenarioResult

LEAK_BYTES = 1024  # in each run; below this, it may be a library's cache that is still filling

_TITLES: dict[RiskKind, str] = {  # gravest first
    "refused": "Refused feature",
    "limit": "Hit the recursion limit",
    "hidden": "A rule hid a difference",
    "leak": "Keeps memory after each run",
    "mutation": "Changes state in place",
    "untested": "Untested",
    "borrowed": "Still runs LangGraph's code",
    "idle": "Changes nothing",
}


def of_scenario(verdict: Verdict, result: ScenarioResult) -> list[Risk]:
    """Without a measurement in depth, only what costs nothing to find."""
    risks = [*_refused(result), *_limits(verdict), *_hidden(verdict, result), *_borrowed(result)]
    return risks + (
        [*_leaks(result, result.measurement), *_mutations(result.measurement)] if result.measurement else []
    )


def of_report(results: Sequence[ScenarioResult], coverage: Sequence[Coverage]) -> list[Risk]:
    merged: dict[tuple[str, str, str], Risk] = {}
    for result in results:
        for risk in result.risks:
            # Each scenario has its own count of bytes or of laps. The first one's stands for all.
            key = risk.kind, risk.subject, "" if risk.kind in ("leak", "limit") else risk.evidence
            paths = merged.setdefault(key, Risk(risk.kind, risk.subject, risk.evidence)).scenarios
            paths += [result.title] * (paths[-1:] != [result.title])
    across = [risk for graph in coverage for risk in (*_untested(graph), *_idle(graph, results))]
    return sorted([*merged.values(), *across], key=lambda risk: list(_TITLES).index(risk.kind))


def to_show(report: Report) -> dict[str, list[Risk]]:
    """By their titles. The others are told with the verdict, the coverage and what is borrowed."""
    groups: dict[str, list[Risk]] = {}
    for risk in report.risks:
        if risk.kind not in ("refused", "untested", "borrowed"):
            groups.setdefault(_TITLES[risk.kind], []).append(risk)
    return groups


def not_looked_for(report: Report) -> Iterator[str]:
    """Which risks went unchecked, so that a short list does not pass for a clean app."""
    paths = {result.path for result in report.scenarios if result.explored is None}
    unwatched = len(paths - {result.path for result in report.scenarios if result.accesses})
    untracked = len(paths - {result.path for result in report.scenarios if _has_shares(result)})
    counts = {"Changes in place and idle nodes": unwatched, "Leaks": untracked}
    if unwatched == untracked:
        counts = {"Leaks, changes in place and idle nodes": unwatched}
    for what, count in counts.items():
        if count:
            yield f"{what} were not looked for in {count:,} of {text.count(len(paths), 'recorded run')}."


def _has_shares(result: ScenarioResult) -> bool:
    sides = (result.measurement.baseline, result.measurement.candidate) if result.measurement else ()
    return any(side.profile and side.profile.shares for side in sides)


def _refused(result: ScenarioResult) -> Iterator[Risk]:
    if result.status is Status.REFUSED and (found := result.divergence):
        yield Risk("refused", found.node or "the graph", found.summary)


def _limits(verdict: Verdict) -> Iterator[Risk]:
    for nodes, times in causes.cycles_at_the_limit(verdict.reference.trace) if verdict.reference else ():
        if times > 1:
            evidence = f"The run was stopped in this cycle, after {nodes[-1]} had run {times:,} times."
            yield Risk("limit", " -> ".join([*nodes, nodes[0]]), evidence)
        else:
            yield Risk("limit", nodes[-1], "The run was stopped after this node, which had run only once.")


def _hidden(verdict: Verdict, result: ScenarioResult) -> Iterator[Risk]:
    is_in_depth = bool(result.measurement and result.measurement.candidate.profile)
    for use in verdict.rules:
        if use.hid_noise or use.hid_from_candidate:
            node = None
            if is_in_depth and verdict.reference and verdict.candidate:
                node = causes.where_hidden(
                    use, verdict.rules, verdict.reference, verdict.candidate, verdict.port
                )
            yield Risk("hidden", node or use.rule.path or "any text", f"The rule {use.rule} {use.effect}.")


def _borrowed(result: ScenarioResult) -> Iterator[Risk]:
    profile = result.measurement.candidate.profile if result.measurement else None
    for name in result.borrowed:
        nodes = profile.borrowers.get(name) if profile else None
        for subject in nodes or [name.rpartition(".")[2]]:
            yield Risk("borrowed", subject, f"It still runs {name}.")


def _leaks(result: ScenarioResult, measurement: Measurement) -> Iterator[Risk]:
    """On either engine. What stays outside the nodes may be a reducer's, a thread's or the engine's."""
    sides = (result.candidate_engines, measurement.candidate), (result.baseline_engines, measurement.baseline)
    for engines, figures in sides:
        for share in figures.profile.shares if figures.profile else ():
            if share.retained_bytes >= LEAK_BYTES:
                engine, size = text.engines(engines), text.size(share.retained_bytes)
                subject = share.node or f"{engine}, outside the nodes"
                yield Risk("leak", subject, f"On {engine}, {size} more stays allocated after each run.")


def _mutations(measurement: Measurement) -> Iterator[Risk]:
    for access in measurement.analysis.accesses if measurement.analysis else ():
        if access.mutates:
            evidence = f"Its input's {', '.join(access.mutates)} is another value after the call than before."
            yield Risk("mutation", access.node, evidence)


def _untested(graph: Coverage) -> Iterator[Risk]:
    for node in graph.nodes_not_run:
        yield Risk("untested", node, f"No scenario of {graph.graph} runs this node.")
    for edge in graph.edges_not_taken:
        yield Risk("untested", edge, f"No scenario of {graph.graph} takes this edge.")


def _idle(graph: Coverage, results: Sequence[ScenarioResult]) -> Iterator[Risk]:
    """Only a node that had no effect in any scenario."""
    paths, idle, busy = set(graph.scenarios), dict[str, dict[str, None]](), set[str]()
    for result in (result for result in results if result.path in paths):
        for access in result.accesses:
            if access.has_effect:
                busy.add(access.node)
            else:
                idle.setdefault(access.node, {})[result.path] = None
    for node in (node for node in idle if node not in busy):
        evidence = "It never changed the state, chose a route or made a recorded call."
        yield Risk("idle", node, evidence, list(idle[node]))
