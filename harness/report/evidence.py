"""What a team gains and risks by moving, for the renderers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.bench.figures import Latency, Measurement
from harness.report import costs, real_time, risks, splits, text
from harness.report.blocks import Section
from harness.report.flames import flame_graphs
from harness.report.model import Report, ScenarioResult

__all__ = ["Headlines", "flame_graphs", "headlines", "sections"]

Pairs = list[tuple[float, float]]  # each a baseline's figure and its candidate's

_WORTH_SAYING = 0.02  # of the recorded wait


@dataclass
class Headlines:
    """Short plain lines for the first screen."""

    gains: list[str] = field(default_factory=list)  # the first is the short answer
    risks: list[str] = field(default_factory=list)  # one for each kind, gravest first


def headlines(report: Report) -> Headlines:
    return Headlines(list(_gains(report.scenarios)), risks.lines(report))


def sections(report: Report) -> list[Section]:
    """Risks, time and memory, `costs.sections` included. A section may have no rows."""
    latency, memory, failures = costs.sections(report.scenarios)
    time_split, memory_split = splits.sections(report.scenarios)
    waits = real_time.section(report.scenarios)
    return [risks.section(report), latency, time_split, waits, memory, memory_split, failures]


def _gains(results: list[ScenarioResult]) -> Iterator[str]:
    """Of the report's own candidate. Those that a scenario lists have their rows in the tables."""
    own = [result for result in results if result.candidate is None] or results
    measured = [(result, one) for result in own if (one := result.measurement) and _is_timed(one)]
    if not measured:
        return
    every = [one for _, one in measured]
    live = [one for result, one in measured if not result.is_scripted]
    among = f"{len(live):,} of {text.count(len(every), 'scenario')}"
    if not live:
        yield "End to end: not known"
        yield "Every recording is scripted, and so has no real latency."
    else:
        whole = _span([_medians(one, one.baseline.call_seconds or 0) for one in live], "faster", "slower")
        if all(map(costs.calls_dominate, live)):
            yield "About the same speed end to end"
            yield f"At recorded latencies: {whole} ({among}). The calls dominate, so that ratio is about 1."
        else:
            yield f"End to end: {whole}"
            note = " Where the calls dominate, it is about 1." * any(map(costs.calls_dominate, live))
            yield f"That is at the recorded latencies, in {among}.{note}"

    latencies = [(one.baseline.latency, one.candidate.latency) for one in every]
    replay = _speeds([(before, after) for before, after in latencies if before and after])
    if engines := list(filter(None, map(splits.engine_seconds, every))):
        yield f"The engine alone: {_speeds(engines)}. With node code: {replay}."
    else:
        yield f"With every call answered at once: {replay}."
    if peaks := _pairs([(one.baseline.peak_bytes, one.candidate.peak_bytes) for one in every]):
        yield f"Peak memory of a run: {_span(peaks, 'smaller', 'larger')}."
    profiles = [(one.baseline.profile, one.candidate.profile) for one in every]
    if saved := _pairs(
        [(one.checkpoint_bytes, other.checkpoint_bytes) for one, other in profiles if one and other]
    ):
        yield f"Checkpoint bytes: {_span(saved, 'smaller', 'larger')}."
    yield from _best_projection(own)


def _best_projection(results: list[ScenarioResult]) -> Iterator[str]:
    offers = []
    for result, schedule in real_time.schedules([result for result in results if not result.is_scripted]):
        ways = [(schedule.critical_seconds, "starting each node once its keys are ready")]
        for blocker in (blocker for blocker in schedule.blockers if blocker.seconds is not None):
            freed = f"giving {text.some(blocker.blocked)} their own {' and '.join(blocker.keys)}"
            ways.append((blocker.seconds or 0, freed))
        for seconds, way in ways:
            line = f"Projected, on either engine: {way} saves {real_time.saving(schedule, seconds)}"
            offers.append((1 - seconds / schedule.seconds, f"{line} in {result.path}."))
    if offers and (best := max(offers))[0] >= _WORTH_SAYING:
        yield best[1]


def _is_timed(measurement: Measurement) -> bool:
    has_both = measurement.baseline.latency and measurement.candidate.latency
    return bool(has_both) and costs.is_same_work(measurement)


def _medians(measurement: Measurement, wait: float) -> tuple[float, float]:
    assert measurement.baseline.latency and measurement.candidate.latency
    return measurement.baseline.latency.median + wait, measurement.candidate.latency.median + wait


def _speeds(pairs: list[tuple[Latency, Latency]]) -> str:
    span = _span([(before.median, after.median) for before, after in pairs], "faster", "slower")
    unclear = sum(costs.overlap(*pair) for pair in pairs)
    among = f" in {unclear:,} of {len(pairs):,}" * (unclear < len(pairs))
    return f"{span}, within the spread{among}" if unclear else span


def _pairs(figures: list[tuple[int | None, int | None]]) -> Pairs:
    return [(before, after) for before, after in figures if before and after]


def _span(pairs: Pairs, better: str, worse: str) -> str:
    """From the worst scenario to the best."""
    ranked = sorted(pairs, key=lambda pair: pair[0] / pair[1] if pair[1] else float("inf"))
    return " to ".join(dict.fromkeys(text.ratio(*pair, better, worse) for pair in (ranked[0], ranked[-1])))
