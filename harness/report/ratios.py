"""Which figures of a scenario's two sides may be compared. Every ratio in a report comes through here."""

from __future__ import annotations

from harness.measure.figures import Latency, Measurement
from harness.report import text
from harness.report.model import ScenarioResult
from harness.report.text import Cell

Times = tuple[Latency, Latency]  # the baseline's and the candidate's

_DOMINANT = 20  # a wait of so many replays keeps the end-to-end ratio within 5% of 1


def same_work(result: ScenarioResult) -> Measurement | None:
    return result.measurement if result.measurement and result.measurement.is_same_work else None


def with_node_code(result: ScenarioResult) -> Times | None:
    if (found := same_work(result)) and found.baseline.latency and found.candidate.latency:
        return found.baseline.latency, found.candidate.latency
    return None


def engine_only(result: ScenarioResult) -> Times | None:
    if (found := same_work(result)) is None:
        return None
    before, after = (side.profile and side.profile.time for side in (found.baseline, found.candidate))
    return (before.engine, after.engine) if before and after else None


def end_to_end(result: ScenarioResult) -> Times | None:
    if (times := with_node_code(result)) is None or why_no_end_to_end(result):
        return None
    wait = recorded_wait(result)
    before, after = (
        Latency(one.median + wait, one.lower_quartile + wait, one.upper_quartile + wait, one.rounds)
        for one in times
    )
    return before, after


def why_no_end_to_end(result: ScenarioResult) -> str:
    if result.is_scripted:
        return "a scripted recording has no real latency"
    if result.compared_by != "steps" and result.measurement and result.measurement.baseline.calls_overlap:
        return "the port has steps of its own, and may not make its calls side by side as the original does"
    if has_durable_saver(result) and not calls_dominate(result):
        return "the saver's database was not timed"
    return ""


def has_durable_saver(result: ScenarioResult) -> bool:
    found = result.measurement
    return found is not None and (found.baseline.has_durable_saver or found.candidate.has_durable_saver)


def recorded_wait(result: ScenarioResult) -> float:
    return (result.measurement and result.measurement.baseline.call_seconds) or 0


def calls_dominate(result: ScenarioResult) -> bool:
    times = with_node_code(result)
    return times is not None and max(one.median for one in times) * _DOMINANT <= recorded_wait(result)


def overlap(one: Latency, other: Latency) -> bool:
    return one.lower_quartile <= other.upper_quartile and other.lower_quartile <= one.upper_quartile


def speed_cell(times: Times | None) -> Cell:
    if times is None:
        return Cell("")
    cell = _cell(times[0].median, times[1].median, "faster", "slower")
    cell.detail = "within the spread" * overlap(*times)
    return cell


def peak_cell(result: ScenarioResult) -> Cell:
    if (found := same_work(result)) and found.baseline.peak_bytes and found.candidate.peak_bytes:
        return _cell(found.baseline.peak_bytes, found.candidate.peak_bytes, "smaller", "larger")
    return Cell("")


def _cell(baseline: float, candidate: float, better: str, worse: str) -> Cell:
    words = text.ratio(baseline, candidate, better, worse)
    return Cell(words, "warning" if words.endswith(worse) else "figure")
