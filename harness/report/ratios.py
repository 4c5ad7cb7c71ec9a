"""Which figures of a scenario's two sides may be compared, and how exactly. Every ratio is made here."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from harness.analysis.results import Schedule
from harness.measure.figures import Figures, Latency, Measurement
from harness.report import text
from harness.report.blocks import Tone
from harness.report.model import ScenarioResult

_DOMINANT = 20  # a wait of so many replays keeps the ratio of wall times within 5% of 1
_LEAST_OF_TIMES = 1.05
_LEAST_OF_SIZES = 1.1  # a peak has no known spread, and threads move it by some hundredths
_BEYOND_BUSY = 3  # a loss that waiting for a core does not explain
_LEAST_OF_NODES = 0.05  # of a run; a garbage collection that falls in another node moves less
_WORTH_OVERLAPPING = 0.02  # of the recorded wait


class Ratio(NamedTuple):
    gain: float  # the old figure over the new one; exactly 1 if there is no clear difference
    times: str = ""  # as in "1.7×"

    def words(self, better: str, worse: str) -> str:
        """Always from the new side, and in words, so that a loss cannot be read as a gain."""
        return "about the same" if self.gain == 1 else f"{self.times} {better if self.gain > 1 else worse}"

    @property
    def tone(self) -> Tone:
        return "plain" if self.gain == 1 else "good" if self.gain > 1 else "bad"


_SAME = Ratio(1)


def of_times(before: Latency | None, after: Latency | None, *, was_busy: bool = False) -> Ratio | None:
    """A busy machine costs the side with more threads more, even of CPU, so only a gross loss is told."""
    if not (before and after and before.median > 0 and after.median > 0):
        return None
    gain = before.median / after.median
    if was_busy:
        return Ratio(gain, "much") if after.lower_quartile > _BEYOND_BUSY * before.upper_quartile else None
    if before.lower_quartile <= after.upper_quartile and after.lower_quartile <= before.upper_quartile:
        return _SAME
    spread = math.hypot(
        *((one.upper_quartile - one.lower_quartile) / 2 / one.median for one in (before, after))
    )
    return _ratio(gain, _LEAST_OF_TIMES, spread)


def of_sizes(before: int | None, after: int | None) -> Ratio | None:
    return _ratio(before / after, _LEAST_OF_SIZES, 0) if before and after else None


def _ratio(gain: float, least: float, spread: float) -> Ratio:
    times = max(gain, 1 / gain)
    shown = text.digits(times, times * spread)
    return _SAME if times < least or shown in ("1", "1.0") else Ratio(gain, f"{shown}×")


def span(found: Iterable[Ratio | None], better: str, worse: str) -> tuple[str, Tone]:
    """From the worst scenario to the best."""
    ranked = sorted(filter(None, found))
    if not ranked:
        return "", "plain"
    worst, best = ranked[0], ranked[-1]
    low, high = worst.words(better, worse), best.words(better, worse)
    tone: Tone = "unsure" if worst.gain < 1 < best.gain else "bad" if worst.gain < 1 else best.tone
    if low == high:
        return low, tone
    if 1 in (worst.gain, best.gain):
        return f"up to {high if worst.gain == 1 else low}", tone
    return f"{worst.times} to {high}" if worst.gain > 1 else f"{low} to {high}", tone


def comparable(result: ScenarioResult) -> Measurement | None:
    found = result.measurement
    return (
        found if found and found.is_same_work and found.baseline.latency and found.candidate.latency else None
    )


def was_busy(result: ScenarioResult) -> bool:
    found = result.measurement
    return found is not None and (found.baseline.was_busy or found.candidate.was_busy)


def of_replay(result: ScenarioResult) -> Ratio | None:
    if (found := comparable(result)) is None:
        return None
    return of_times(found.baseline.latency, found.candidate.latency, was_busy=was_busy(result))


def of_cpu(result: ScenarioResult) -> Ratio | None:
    if (found := comparable(result)) is None:
        return None
    return of_times(found.baseline.cpu, found.candidate.cpu, was_busy=was_busy(result))


def of_peak(result: ScenarioResult) -> Ratio | None:
    if (found := comparable(result)) is None:
        return None
    return of_sizes(found.baseline.peak_bytes, found.candidate.peak_bytes)


def of_wall_time(result: ScenarioResult) -> Ratio | None:
    if (found := comparable(result)) is None or why_no_wall_time(result):
        return None
    if calls_dominate(result):
        return _SAME
    wait = recorded_wait(result)
    before, after = (side.latency and side.latency.plus(wait) for side in (found.baseline, found.candidate))
    return of_times(before, after, was_busy=was_busy(result))


def why_no_wall_time(result: ScenarioResult) -> str:
    if why := why_no_wait(result):
        return why
    is_durable = any(side.has_durable_saver for side in sides_of(result))
    return "the saver's database was not timed" if is_durable and not calls_dominate(result) else ""


def why_no_wait(result: ScenarioResult) -> str:
    if result.is_scripted:
        return "a scripted recording has no real waits"
    if result.compared_by != "steps" and result.measurement and result.measurement.baseline.calls_overlap:
        return "the port has steps of its own, and may not make its calls side by side as the original does"
    return ""


def sides_of(result: ScenarioResult) -> list[Figures]:
    return [result.measurement.baseline, result.measurement.candidate] if result.measurement else []


def recorded_wait(result: ScenarioResult) -> float:
    return next((side.call_seconds for side in sides_of(result) if side.call_seconds), 0)


def calls_dominate(result: ScenarioResult) -> bool:
    times = [side.latency.median for side in sides_of(result) if side.latency]
    return bool(times) and max(times) * _DOMINANT <= recorded_wait(result)


def schedule_of(result: ScenarioResult) -> Schedule | None:
    """None unless it has calls with real times."""
    analysis = result.measurement.analysis if result.measurement and not result.is_scripted else None
    return analysis.schedule if analysis and analysis.schedule and analysis.schedule.calls else None


def saved_by_overlap(result: ScenarioResult) -> float:
    """Seconds; 0 if it is not worth saying."""
    if (schedule := schedule_of(result)) is None:
        return 0
    saved = max(call.end for call in schedule.calls) - max(call.overlapped_end for call in schedule.calls)
    return saved if 0 < _WORTH_OVERLAPPING * recorded_wait(result) <= saved else 0


class NodeTimes(NamedTuple):
    node: str
    before: Latency | None
    after: Latency | None
    ratio: Ratio | None

    @property
    def lost(self) -> float:
        return (self.after.median if self.after else 0) - (self.before.median if self.before else 0)


def by_node(result: ScenarioResult) -> list[NodeTimes]:
    """The slowest on either side first."""
    sides = [side.profile.node_times if side.profile else [] for side in sides_of(result)] or [[], []]
    before, after = ({one.node: one.time for one in side} for side in sides)
    same, found = comparable(result), []
    whole = same.baseline.latency if same else None
    for node in before | after:
        times = NodeTimes(node, before.get(node), after.get(node), None)
        if whole and abs(times.lost) >= _LEAST_OF_NODES * whole.median:
            times = times._replace(ratio=of_times(times.before, times.after, was_busy=was_busy(result)))
        found.append(times)
    return sorted(found, key=lambda one: -max(time.median for time in (one.before, one.after) if time))


def slow_node(result: ScenarioResult) -> NodeTimes | None:
    """One that has clearly lost a quarter of a run's time or more. Perhaps only the port has it."""
    found, nodes = comparable(result), by_node(result)
    if not (found and found.baseline.latency and any(one.before for one in nodes)):
        return None
    slowest = max(nodes, key=lambda one: one.lost)
    ratio = slowest.ratio if slowest.before else of_replay(result)
    return slowest if ratio and ratio.gain < 1 and slowest.lost >= found.baseline.latency.median / 4 else None


def lost_seconds(result: ScenarioResult) -> float:
    """By how much a run is clearly slower. On a busy machine, a slow node may show that by itself."""
    ratio, times = of_replay(result), [side.latency.median for side in sides_of(result) if side.latency]
    is_slower = ratio.gain < 1 if ratio else slow_node(result)
    return max(times[1] - times[0], 0) if is_slower else 0
