"""The latency and memory sections, with what their figures do and do not mean."""

from __future__ import annotations

from collections import Counter

from harness.bench.figures import Figures, Latency, Measurement
from harness.report import text
from harness.report.blocks import Cell, Section, Table
from harness.report.model import ScenarioResult

_LATENCY_NOTES = [
    "Replay only is one warm run with every model, tool and captured call answered at once: the median, "
    "with the middle half of the rounds beside it. It holds the engine, the nodes' own code and LangChain.",
    "End to end adds the recorded wait for those calls to both sides. Where models dominate, as in most "
    "real apps, that ratio is about 1: another engine does not make a model faster.",
]
_SCRIPTED_NOTE = (
    "A scripted server's latencies are not a model's. It answers far sooner, so the end-to-end ratio of a "
    "scripted scenario overstates any difference."
)
_WHOLE_CALL_NOTE = (
    "Whole call: the target is an entry function or a script, so its figures include all that it does, "
    "such as building its graph and clients. Otherwise the graph is built once and only its run is measured."
)
_AGNO_NOTE = (
    "A column on Agno is a candidate that the scenario lists, run by the real agno package. Its ratio is "
    "under its figure, against the baseline as measured again beside it. The other ratios are agno_port's. "
    "A port written by hand is other code: its Agents stand where the original has LangChain, and Agno saves "
    "its session once a run where a graph saves every step."
)
_DOMINANT = 20  # a wait of so many replays keeps the end-to-end ratio within 5% of 1
_AFTER_THE_SIDES = 3  # the scenario, the baseline and the candidate
_MEMORY_NOTES = [
    "Peak is the most that one warm run allocates and holds at once. The recorded answers are made before "
    "the run, so they count on neither side.",
    "After import is the resident size of the process with the app imported. A ported app still imports "
    "LangGraph, and the harness loads both engines on both sides, so expect no saving there.",
]


def sections(results: list[ScenarioResult]) -> list[Section]:
    measured = [(result, result.measurement) for result in results if result.measurement]
    latency = Section("Latency", list(_LATENCY_NOTES))
    memory = Section("Memory", list(_MEMORY_NOTES))
    failures = Table(["Scenario", "Side", "Figure", "Cause"])
    if any(result.is_scripted for result, _ in measured):
        latency.notes.append(_SCRIPTED_NOTE)
    if any(_is_whole_call(measurement) for _, measurement in measured):
        latency.notes.append(_WHOLE_CALL_NOTE)
    if len(measured) < len(results):
        latency.notes.append("Only scenarios at parity are measured.")

    # A listed candidate on real Agno joins the row of its scenario's own target.
    own = {result.path for result, _ in measured if result.candidate is None}
    on_agno = [pair for pair in measured if pair[0].candidate and pair[0].is_on_agno and pair[0].path in own]
    rows = [pair for pair in measured if pair not in on_agno]
    if on_agno:
        latency.notes.append(_AGNO_NOTE)

    # One table for each pair of engines, so that a heading never names an engine that did not run.
    for sides in dict.fromkeys(_sides(result) for result, _ in rows):
        times = Table(["Scenario", *sides, "Replay only", "Recorded wait", "End to end"])
        sizes = Table(["Scenario", *sides, "Peak", "After import: baseline", "After import: candidate"])
        shown = [pair for pair in rows if _sides(pair[0]) == sides]
        for result, measurement in shown:
            _add_latency(times, result, measurement)
            _add_memory(sizes, result, measurement)
        for heading, column in reversed(_agno_columns([result for result, _ in shown], on_agno).items()):
            _insert(times, heading, [_agno_latency(one) if one else Cell("") for one in column])
            _insert(sizes, heading, [_agno_peak(one) if one else Cell("") for one in column])
        latency.tables.append(times)
        memory.tables.append(sizes)
    for result, measurement in measured:
        _add_failures(failures, result, measurement)
    return [latency, memory, Section("Not measured", tables=[failures])]


def _agno_columns(
    rows: list[ScenarioResult], on_agno: list[tuple[ScenarioResult, Measurement]]
) -> dict[str, list[Measurement | None]]:
    """One for ports written by hand and one for exports, and more if a scenario lists several of a kind."""
    columns: dict[str, list[Measurement | None]] = {}
    for position, row in enumerate(rows):
        kinds: Counter[str] = Counter()
        for result, measurement in on_agno:
            if row.candidate is None and result.path == row.path:
                kinds[kind := f"On {text.engines(result.candidate_engines)}"] += 1
                heading = kind if kinds[kind] == 1 else f"{kind} ({kinds[kind]})"
                columns.setdefault(heading, [None] * len(rows))[position] = measurement
    return columns


def _insert(table: Table, heading: str, cells: list[Cell]) -> None:
    table.headings.insert(_AFTER_THE_SIDES, heading)
    for row, cell in zip(table.rows, cells, strict=True):
        row.insert(_AFTER_THE_SIDES, cell)


def _agno_latency(measurement: Measurement) -> Cell:
    cell, before, after = (
        _latency(measurement.candidate),
        measurement.baseline.latency,
        measurement.candidate.latency,
    )
    if before and after and is_same_work(measurement):
        cell.detail += f"; {text.ratio(before.median, after.median, 'faster', 'slower')}"
        cell.detail += ", within the spread" * overlap(before, after)
    return cell


def overlap(one: Latency, other: Latency) -> bool:
    return one.lower_quartile <= other.upper_quartile and other.lower_quartile <= one.upper_quartile


def _agno_peak(measurement: Measurement) -> Cell:
    before, after = measurement.baseline.peak_bytes, measurement.candidate.peak_bytes
    cell = size_cell(after)
    if before and after and is_same_work(measurement):
        cell.detail = text.ratio(before, after, "smaller", "larger")
    return cell


def _sides(result: ScenarioResult) -> tuple[str, str]:
    baseline, candidate = text.engines(result.baseline_engines), text.engines(result.candidate_engines)
    return f"Baseline on {baseline}", f"Candidate on {candidate}"


def _is_whole_call(measurement: Measurement) -> bool:
    return "whole call" in (measurement.baseline.timed, measurement.candidate.timed)


def _add_latency(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    baseline, candidate = measurement.baseline, measurement.candidate
    cells = [Cell(result.title, "code"), _latency(baseline), _latency(candidate)]
    before, after, wait = baseline.latency, candidate.latency, baseline.call_seconds
    if before is None or after is None or wait is None:
        table.add(*cells, "", "", "")
    elif not is_same_work(measurement):
        table.add(*cells, Cell("no ratio", "warning", "the sides time different work"), "", "")
    else:
        waited = Cell(text.duration(wait), "figure", "scripted" if result.is_scripted else "")
        table.add(*cells, speed_ratio(before, after), waited, speed_ratio(before, after, wait))


def speed_ratio(before: Latency, after: Latency, wait: float = 0) -> Cell:
    cell = _ratio(before.median + wait, after.median + wait, "faster", "slower")
    cell.detail = "within the spread" * (overlap(before, after) and not wait)
    return cell


def calls_dominate(measurement: Measurement) -> bool:
    sides, wait = (measurement.baseline, measurement.candidate), measurement.baseline.call_seconds or 0
    return all(side.latency and side.latency.median * _DOMINANT <= wait for side in sides)


def _add_memory(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    before, after = measurement.baseline.peak_bytes, measurement.candidate.peak_bytes
    has_ratio = before is not None and after is not None and is_same_work(measurement)
    table.add(
        Cell(result.title, "code"),
        size_cell(before),
        size_cell(after),
        _ratio(before or 0, after or 0, "smaller", "larger") if has_ratio else "",
        size_cell(measurement.baseline.imported_bytes),
        size_cell(measurement.candidate.imported_bytes),
    )


def _add_failures(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    for side, figures in (("baseline", measurement.baseline), ("candidate", measurement.candidate)):
        causes = {
            "all": figures.failure,
            "peak": figures.peak_failure,
            "after import": figures.imported_failure,
        }
        if profile := figures.profile:
            causes |= {
                "splits": profile.failure,
                "time split": profile.time_failure,
                "memory by node": profile.memory_failure,
            }
        for figure, cause in causes.items():
            if cause is not None:
                table.add(Cell(result.title, "code"), side, figure, cause)
    if measurement.analysis and measurement.analysis.failure:
        table.add(Cell(result.title, "code"), "", "reads and critical path", measurement.analysis.failure)


def is_same_work(measurement: Measurement) -> bool:
    """A side that builds its graph or makes a call beforehand would look faster than one that does not."""
    baseline, candidate = measurement.baseline, measurement.candidate
    return (baseline.timed, baseline.call_seconds) == (candidate.timed, candidate.call_seconds)


def _latency(figures: Figures) -> Cell:
    if (latency := figures.latency) is None:
        return Cell("not measured", "warning")
    spread = f"{text.duration(latency.lower_quartile)} to {text.duration(latency.upper_quartile)}"
    scope = ", whole call" if figures.timed == "whole call" else ""
    return Cell(text.duration(latency.median), "figure", f"{spread}, {latency.rounds} rounds{scope}")


def size_cell(count: int | None) -> Cell:
    return Cell("not measured", "warning") if count is None else Cell(text.size(count), "figure")


def _ratio(baseline: float, candidate: float, better: str, worse: str) -> Cell:
    words = text.ratio(baseline, candidate, better, worse)
    return Cell(words, "warning" if words.endswith(worse) else "figure")
