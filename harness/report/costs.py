"""The latency and memory sections, with what their figures do and do not mean."""

from __future__ import annotations

from harness.bench.figures import Figures, Measurement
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
    if any(_is_scripted(result) for result, _ in measured):
        latency.notes.append(_SCRIPTED_NOTE)
    if any(_is_whole_call(measurement) for _, measurement in measured):
        latency.notes.append(_WHOLE_CALL_NOTE)
    if len(measured) < len(results):
        latency.notes.append("Only scenarios at parity are measured.")

    # One table for each pair of engines, so that a heading never names an engine that did not run.
    for sides in dict.fromkeys(_sides(result) for result, _ in measured):
        times = Table(["Scenario", *sides, "Replay only", "Recorded wait", "End to end"])
        sizes = Table(["Scenario", *sides, "Peak", "After import: baseline", "After import: candidate"])
        for result, measurement in measured:
            if _sides(result) == sides:
                _add_latency(times, result, measurement)
                _add_memory(sizes, result, measurement)
                _add_failures(failures, result, measurement)
        latency.tables.append(times)
        memory.tables.append(sizes)
    return [latency, memory, Section("Not measured", tables=[failures])]


def _sides(result: ScenarioResult) -> tuple[str, str]:
    baseline, candidate = text.engines(result.baseline_engines), text.engines(result.candidate_engines)
    return f"Baseline on {baseline}", f"Candidate on {candidate}"


def _is_scripted(result: ScenarioResult) -> bool:
    return result.origin is not None and (result.origin.note or "").lower().startswith("scripted")


def _is_whole_call(measurement: Measurement) -> bool:
    return "whole call" in (measurement.baseline.timed, measurement.candidate.timed)


def _add_latency(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    baseline, candidate = measurement.baseline, measurement.candidate
    cells = [Cell(result.title, "code"), _latency(baseline), _latency(candidate)]
    before, after, wait = baseline.latency, candidate.latency, baseline.call_seconds
    if before is None or after is None or wait is None:
        table.add(*cells, "", "", "")
    elif not _is_same_work(measurement):
        table.add(*cells, Cell("no ratio", "warning", "the sides time different work"), "", "")
    else:
        replay = _ratio(before.median, after.median, "faster", "slower")
        if before.lower_quartile <= after.upper_quartile and after.lower_quartile <= before.upper_quartile:
            replay.detail = "within the spread"
        waited = Cell(text.duration(wait), "figure", "scripted" if _is_scripted(result) else "")
        table.add(
            *cells, replay, waited, _ratio(before.median + wait, after.median + wait, "faster", "slower")
        )


def _add_memory(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    before, after = measurement.baseline.peak_bytes, measurement.candidate.peak_bytes
    has_ratio = before is not None and after is not None and _is_same_work(measurement)
    table.add(
        Cell(result.title, "code"),
        _size(before),
        _size(after),
        _ratio(before or 0, after or 0, "smaller", "larger") if has_ratio else "",
        _size(measurement.baseline.imported_bytes),
        _size(measurement.candidate.imported_bytes),
    )


def _add_failures(table: Table, result: ScenarioResult, measurement: Measurement) -> None:
    for side, figures in (("baseline", measurement.baseline), ("candidate", measurement.candidate)):
        causes = {
            "all": figures.failure,
            "peak": figures.peak_failure,
            "after import": figures.imported_failure,
        }
        for figure, cause in causes.items():
            if cause is not None:
                table.add(Cell(result.title, "code"), side, figure, cause)


def _is_same_work(measurement: Measurement) -> bool:
    """A side that builds its graph or makes a call beforehand would look faster than one that does not."""
    baseline, candidate = measurement.baseline, measurement.candidate
    return (baseline.timed, baseline.call_seconds) == (candidate.timed, candidate.call_seconds)


def _latency(figures: Figures) -> Cell:
    if (latency := figures.latency) is None:
        return Cell("not measured", "warning")
    spread = f"{text.duration(latency.lower_quartile)} to {text.duration(latency.upper_quartile)}"
    scope = ", whole call" if figures.timed == "whole call" else ""
    return Cell(text.duration(latency.median), "figure", f"{spread}, {latency.rounds} rounds{scope}")


def _size(count: int | None) -> Cell:
    return Cell("not measured", "warning") if count is None else Cell(text.size(count), "figure")


def _ratio(baseline: float, candidate: float, better: str, worse: str) -> Cell:
    words = text.ratio(baseline, candidate, better, worse)
    return Cell(words, "warning" if words.endswith(worse) else "figure")
