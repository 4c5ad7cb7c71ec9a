"""The summary at the top of a report: is it safe to move, how much was tested, and what do we gain?

Each question is answered no further than the scenarios reach.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.check.coverage import Coverage
from harness.check.verdict import Status
from harness.formats.trace import LANGGRAPH
from harness.measure.figures import Measurement
from harness.report import critical_path, ratios, text
from harness.report.model import NodeStatus, Report, ScenarioResult
from harness.report.ratios import Times

Tone = Literal["good", "bad", "unsure", "plain"]

_AT_PARITY = (Status.PARITY, Status.OVER_BUDGET)
LONGEST_LINE = 260
_WORTH_SAYING = 0.02  # of the recorded wait


@dataclass
class Answer:
    """One question of the summary, with its answer in a few words and the lines that support it."""

    question: str
    short: str
    tone: Tone
    lines: list[str] = field(default_factory=list)


def answers(report: Report) -> list[Answer]:
    """All three, for a report whose scenarios come worst first."""
    # What a listed port matched or saved says nothing about the report's own candidate.
    own = [result for result in report.scenarios if result.candidate is None]
    found = [_safety(report), _extent(report, own), _gain(own)]
    for answer in found:
        answer.lines = [text.shortened(line, LONGEST_LINE) for line in answer.lines]
    return found


def _safety(report: Report) -> Answer:
    results, first = report.scenarios, report.scenarios[0]
    statuses = {result.status for result in results}
    tone: Tone
    if failed := [result for result in results if result.status in (Status.DIVERGED, Status.REFUSED)]:
        # Which candidate it is matters when a scenario lists several.
        short = "Not with every candidate" if _has_a_sound_candidate(results) else "No"
        tone, why = "bad", _cause(failed[0])
    elif not statuses.issubset(_AT_PARITY):
        short, tone, why = "Unknown", "unsure", f"No verdict on {_cause(first)}"
    elif any(LANGGRAPH in result.candidate_engines for result in results):
        short, tone, why = "Not shown", "unsure", "The runs match, but a candidate still ran on LangGraph."
    elif Status.OVER_BUDGET in statuses:
        short, tone, why = "Same runs, over budget", "unsure", "; ".join(first.budgets_missed)
    elif hiding := [one.rule for result in results for one in result.rules if one.hid_from_candidate]:
        short, tone = "Yes, but for what rules hid", "unsure"
        why = f"Only the candidate shows a difference under {text.some(list(dict.fromkeys(hiding)))}."
    elif own := [result for result in results if LANGGRAPH not in result.baseline_engines]:
        short, tone = "Same as recorded", "good"
        on = text.engines(sorted({engine for result in own for engine in result.baseline_engines}))
        among = text.count(len({result.path for result in own}), "scenario")
        why = f"Not compared with LangGraph: {among}, recorded on {on}."
    else:
        short, tone = "Yes, for the recorded runs", "good"
        why = "Other inputs and other model answers were not tested."
    return Answer("Is it safe to move?", short, tone, [why, *_tallies(results)])


def _cause(result: ScenarioResult) -> str:
    found = result.divergence
    if found is None:
        return result.title
    summary = found.summary.partition("\n")[0]
    if found.node is None:
        return f"{result.title}: {summary}"
    return f"{result.title}, at {found.node}: {summary}{f' ({found.path})' if found.path else ''}"


def _by_candidate(results: list[ScenarioResult]) -> dict[str, list[ScenarioResult]]:
    groups: dict[str, list[ScenarioResult]] = {}
    for result in sorted(results, key=lambda result: result.candidate is not None):
        engines = text.engines(result.candidate_engines)
        listed = f"Listed ports on {engines}" if result.candidate_engines else "Listed ports that did not run"
        groups.setdefault(listed if result.candidate else "", []).append(result)
    return groups


def _has_a_sound_candidate(results: list[ScenarioResult]) -> bool:
    own = _by_candidate(results).get("", [])
    return bool(own) and all(
        result.status in _AT_PARITY and LANGGRAPH not in result.candidate_engines for result in own
    )


def _tallies(results: list[ScenarioResult]) -> list[str]:
    lines = []
    for name, group in _by_candidate(results).items():
        engines = sorted({engine for result in group for engine in result.candidate_engines})
        matched = sum(result.status in _AT_PARITY for result in group)
        own = f"On {text.engines(engines)}" if engines else "The candidate"
        lines.append(f"{name or own}: {matched:,} of {len(group):,} at parity.")
    return lines


def _extent(report: Report, own: list[ScenarioResult]) -> Answer:
    question, graphs = "How much of the graph was tested?", report.coverage
    if not graphs:
        return Answer(question, "Nothing", "unsure", ["No graph was replayed soundly."])
    nodes, edges = sum(one.nodes for one in graphs), sum(one.edges for one in graphs)
    not_run = [name for one in graphs for name in one.nodes_not_run]
    not_taken = [name for one in graphs for name in one.edges_not_taken]
    # A node that the baseline ran is not yet tested: a difference may have ended the comparison first.
    uncompared = [name for _, name in dict.fromkeys(_never_compared(graphs, own))]
    # Nor is it known which edges were compared, once any comparison has ended early.
    is_whole = not uncompared and all(result.status in _AT_PARITY for result in own if result.nodes)
    short = f"{nodes - len(not_run) - len(uncompared):,} of {nodes:,} nodes"
    short += f", {edges - len(not_taken):,} of {edges:,} edges" if edges and is_whole else ""
    lines = [
        f"{label}: {text.some(names)}."
        for label, names in (
            ("Run but never compared", uncompared),
            ("Never run", not_run),
            ("Never taken", not_taken),
            ("Routers whose targets are unknown", [name for one in graphs for name in one.open_routers]),
            ("Excluded", [*dict.fromkeys(pattern for one in graphs for pattern in one.excluded)]),
        )
        if names
    ]
    tone: Tone = "unsure" if lines else "good" if report.status is Status.PARITY else "plain"
    recordings = {result.path: result.is_scripted for result in own if result.nodes}
    scripted = sum(recordings.values())
    basis = f"From {text.count(len(recordings), 'recording')} of {text.count(len(graphs), 'graph')}"
    basis += f"; {scripted:,} scripted" * bool(scripted)
    failing = sum(bool(result.ends_in) for result in own if result.nodes)
    basis += f"; {failing:,} ending in an error" * bool(failing)
    return Answer(question, short, tone, [*lines, f"{basis}."])


def _never_compared(graphs: list[Coverage], own: list[ScenarioResult]) -> Iterator[tuple[str, str]]:
    """Each node with the first scenario that ran it, so that one with several graphs counts it once."""
    nodes = {result.path: result.nodes for result in own}
    for graph in graphs:
        rows = [(path, node) for path in graph.scenarios for node in nodes.get(path, ())]
        counted = {node.name for _, node in rows if node.times_matched or node.status is NodeStatus.DIVERGED}
        counted |= {*graph.nodes_not_run}
        for path, node in rows:
            if node.times_run and node.name not in counted:
                counted.add(node.name)
                yield path, node.name


def _gain(own: list[ScenarioResult]) -> Answer:
    question = "What do we gain?"
    if lines := _gain_lines(own):
        return Answer(question, lines[0], "plain", lines[1:])
    measurements = filter(None, (result.measurement for result in own))
    causes = (side.failure for one in measurements for side in (one.candidate, one.baseline))
    is_due = any(result.status in _AT_PARITY for result in own)
    why = "No scenario has figures to compare" if is_due else "Only scenarios at parity are measured"
    cause = next(filter(None, causes), None)
    return Answer(question, "Not measured", "plain", [f"{why}: {cause}" if cause else f"{why}."])


def _gain_lines(own: list[ScenarioResult]) -> list[str]:
    """What the report's own candidate gains. The first line is the short answer; none without figures."""
    measured = [result for result in own if ratios.with_node_code(result)]
    if not measured:
        return []
    found = [*_end_to_end(measured), *_replay(measured), *_memory(measured)]
    if len(measured) < len(own):
        found.append(f"Measured in {len(measured):,} of {len(own):,} scenarios.")
    return [*found, *_best_projection(own)]


def _end_to_end(measured: list[ScenarioResult]) -> Iterator[str]:
    known = [result for result in measured if not ratios.why_no_end_to_end(result)]
    if not known:
        yield "End to end: not known"
        yield from (f"{why.capitalize()}." for why in dict.fromkeys(map(ratios.why_no_end_to_end, measured)))
        return
    times = list(filter(None, map(ratios.end_to_end, known)))
    waits = sorted(map(ratios.recorded_wait, known))
    wait = " to ".join(dict.fromkeys(map(text.duration, (waits[0], waits[-1]))))
    basis = f"With the recorded wait of {wait}" if waits[-1] else "With no recorded wait"
    basis += f", in the {text.count(len(known), 'scenario')} where that is known" * (known != measured)
    dominated = list(map(ratios.calls_dominate, known))
    if all(dominated):
        yield "About the same speed end to end"
        yield f"{basis}: the calls dominate, so the ratio is about 1."
    elif all(ratios.overlap(*pair) for pair in times):
        yield "No clear difference end to end"
        yield f"{basis}: {_speed_range(times)}."
    else:
        yield f"End to end: {_speed_range(times)}"
        yield f"{basis}." + " Where the calls dominate, the ratio is about 1." * any(dominated)


def _replay(measured: list[ScenarioResult]) -> Iterator[str]:
    times = list(filter(None, map(ratios.with_node_code, measured)))
    saved = max(before.median - after.median for before, after in times)
    replay = _speed_range(times) + (f"; at most {text.duration(saved)} less a run" if saved > 0 else "")
    if engines := list(filter(None, map(ratios.engine_only, measured))):
        yield f"The engine alone: {_speed_range(engines)}. With node code: {replay}."
    else:
        yield f"With every call answered at once: {replay}."
    if any(map(ratios.has_durable_saver, measured)):
        yield "Both sides saved in memory here. With your saver's database, expect ratios nearer 1."


def _memory(measured: list[ScenarioResult]) -> Iterator[str]:
    """A run's peak is little beside its process, so the ratio never stands alone."""
    every: list[Measurement] = [result.measurement for result in measured if result.measurement]
    if peaks := _known([(one.baseline.peak_bytes, one.candidate.peak_bytes) for one in every]):
        line = f"Peak memory of a run: {_ratio_range(peaks, 'smaller', 'larger')}"
        if (saved := max(before - after for before, after in peaks)) > 0:
            process = min(filter(None, (one.candidate.imported_bytes for one in every)), default=None)
            line += f"; at most {text.size(saved)} less"
            line += f", in a process of {text.size(process)}" if process else ""
        yield f"{line}."
    profiles = ((one.baseline.profile, one.candidate.profile) for one in every)
    if stored := _known([(a.checkpoint_bytes, b.checkpoint_bytes) for a, b in profiles if a and b]):
        yield f"Checkpoint bytes: {_ratio_range(stored, 'smaller', 'larger')}."


def _best_projection(results: list[ScenarioResult]) -> Iterator[str]:
    offers = []
    for result, schedule in critical_path.schedules([result for result in results if not result.is_scripted]):
        saving = f"{critical_path.saving(schedule, schedule.critical_seconds)} less in {result.path}"
        stages = text.some([entry for group in schedule.side_by_side for entry in group], 4)
        offer = f"Projected: {saving}, if {stages} run side by side; see `agno-port overlap`."
        offers.append((1 - schedule.critical_seconds / schedule.seconds, offer))
    if offers and (best := max(offers))[0] >= _WORTH_SAYING:
        yield best[1]


def _speed_range(times: list[Times]) -> str:
    span = _ratio_range([(before.median, after.median) for before, after in times], "faster", "slower")
    unclear = sum(ratios.overlap(*pair) for pair in times)
    among = f" in {unclear:,} of {len(times):,}" * (unclear < len(times))
    return f"{span}, within the spread{among}" if unclear else span


def _known(figures: list[tuple[int | None, int | None]]) -> list[tuple[int, int]]:
    return [(before, after) for before, after in figures if before and after]


def _ratio_range(pairs: Sequence[tuple[float, float]], better: str, worse: str) -> str:
    """From the worst scenario to the best. A pair is a baseline's figure and its candidate's."""
    ranked = sorted(pairs, key=lambda pair: pair[0] / pair[1] if pair[1] else float("inf"))
    worst, best = (text.ratio(*pair, better, worse) for pair in (ranked[0], ranked[-1]))
    return worst if worst == best else f"from {worst} to {best}"
