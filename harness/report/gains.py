"""What a team gains by moving, in a few lines for the first screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from harness.measure.figures import Measurement
from harness.report import ratios, real_time, text
from harness.report.model import ScenarioResult
from harness.report.ratios import Times

_WORTH_SAYING = 0.02  # of the recorded wait


def lines(own: list[ScenarioResult]) -> list[str]:
    """Of the report's own candidate. The first is the short answer; there is none without figures."""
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
        yield f"{basis}: {_speeds(times)}."
    else:
        yield f"End to end: {_speeds(times)}"
        yield f"{basis}." + " Where the calls dominate, the ratio is about 1." * any(dominated)


def _replay(measured: list[ScenarioResult]) -> Iterator[str]:
    times = list(filter(None, map(ratios.with_node_code, measured)))
    saved = max(before.median - after.median for before, after in times)
    replay = _speeds(times) + (f"; at most {text.duration(saved)} less a run" if saved > 0 else "")
    if engines := list(filter(None, map(ratios.engine_only, measured))):
        yield f"The engine alone: {_speeds(engines)}. With node code: {replay}."
    else:
        yield f"With every call answered at once: {replay}."


def _memory(measured: list[ScenarioResult]) -> Iterator[str]:
    """A run's peak is little beside its process, so the ratio never stands alone."""
    every: list[Measurement] = [result.measurement for result in measured if result.measurement]
    if peaks := _known([(one.baseline.peak_bytes, one.candidate.peak_bytes) for one in every]):
        line = f"Peak memory of a run: {_span(peaks, 'smaller', 'larger')}"
        if (saved := max(before - after for before, after in peaks)) > 0:
            process = min(filter(None, (one.candidate.imported_bytes for one in every)), default=None)
            line += f"; at most {text.size(saved)} less"
            line += f", in a process of {text.size(process)}" if process else ""
        yield f"{line}."
    profiles = ((one.baseline.profile, one.candidate.profile) for one in every)
    if stored := _known([(a.checkpoint_bytes, b.checkpoint_bytes) for a, b in profiles if a and b]):
        yield f"Checkpoint bytes: {_span(stored, 'smaller', 'larger')}."


def _best_projection(results: list[ScenarioResult]) -> Iterator[str]:
    offers = []
    for result, schedule in real_time.schedules([result for result in results if not result.is_scripted]):
        ways = [(schedule.critical_seconds, "each node started once its keys were ready")]
        for blocker in (blocker for blocker in schedule.blockers if blocker.seconds is not None):
            freed = f"{text.some(blocker.blocked)} can do without sharing {' and '.join(blocker.keys)}"
            ways.append((blocker.seconds or 0, freed))
        for seconds, way in ways:
            saving = f"{real_time.saving(schedule, seconds)} less in {result.path}"
            offers.append(
                (1 - seconds / schedule.seconds, f"Projected, on either engine: {saving}, if {way}.")
            )
    if offers and (best := max(offers))[0] >= _WORTH_SAYING:
        yield best[1]


def _speeds(times: list[Times]) -> str:
    span = _span([(before.median, after.median) for before, after in times], "faster", "slower")
    unclear = sum(ratios.overlap(*pair) for pair in times)
    among = f" in {unclear:,} of {len(times):,}" * (unclear < len(times))
    return f"{span}, within the spread{among}" if unclear else span


def _known(figures: list[tuple[int | None, int | None]]) -> list[tuple[int, int]]:
    return [(before, after) for before, after in figures if before and after]


def _span(pairs: Sequence[tuple[float, float]], better: str, worse: str) -> str:
    """From the worst scenario to the best. A pair is a baseline's figure and its candidate's."""
    ranked = sorted(pairs, key=lambda pair: pair[0] / pair[1] if pair[1] else float("inf"))
    worst, best = (text.ratio(*pair, better, worse) for pair in (ranked[0], ranked[-1]))
    return worst if worst == best else f"from {worst} to {best}"
