"""What do we gain? The short answer, and the section that bears it out."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from harness.measure.figures import Figures
from harness.report import costs, ratios, text
from harness.report.blocks import Answer, Bar, Chart, Group, Line, Section, Series
from harness.report.entries import Entry
from harness.report.model import ScenarioResult
from harness.report.ratios import Ratio

_QUESTION = "What do we gain?"


def answer(entries: list[Entry]) -> Answer:
    """What another port gains says nothing about the report's own move."""
    own = [entry for entry in entries if entry.is_own and entry.result.explored is None]
    measured = [entry for entry in own if ratios.comparable(entry.result)]
    if not measured:
        return Answer(_QUESTION, "Not measured", "plain", [Line(_why_not_measured(own))])
    # A run that fails early is quick, and its ratio would stand for the app's.
    whole = [entry for entry in measured if not entry.result.ends_in] or measured
    results = [entry.result for entry in whole]
    known = [result for result in results if ratios.of_wall_time(result)]
    time = _wall_time(known) if known else _row("Time without waits", results, _replay, ratios.of_replay)
    cpu = _row("CPU per run", results, _cpu, ratios.of_cpu, "less", "more")
    memory = _row("Memory", results, lambda side: side.peak_bytes, ratios.of_peak, "less", "more")
    rows = [row for row in (time, cpu, memory, *_saved_bytes(whole)) if row.note]
    first = measured[0]
    chart = Chart("", rows, {"before": first.before, "after": first.after}, kind="shares")

    found = Answer(_QUESTION, "No clear gain", "plain", list(_warnings(entries)), chart)
    if lost := max(map(ratios.lost_seconds, results)):
        found.short, found.tone = (
            f"Slower, by {'up to ' * (len(results) > 1)}{text.duration(lost)} a run",
            "bad",
        )
    elif share := overlap_share(results):
        found.short, found.tone = (
            f"{'Up to ' * (len(results) > 1)}{share:.0%} less waiting with overlap",
            "good",
        )
    elif known and all(ratio and ratio.gain > 1 for ratio in map(ratios.of_wall_time, known)):
        found.short, found.tone = text.sentence(time.note)[:-1], "good"
    elif cpu.tone == "good":
        found.short, found.tone = text.sentence(f"{cpu.note} CPU")[:-1], "good"
    elif all(map(ratios.was_busy, results)):
        found.short = "Speed not known"
    if len(measured) < len(own):
        found.lines.append(Line(f"{len(measured):,} of {len(own):,} measured.", "#method"))
    return found


def overlap_share(results: list[ScenarioResult]) -> float:
    """Of the recorded wait, where overlap saves most."""
    saved = ((ratios.saved_by_overlap(result), ratios.recorded_wait(result)) for result in results)
    return max((seconds / wait for seconds, wait in saved if seconds), default=0)


def _why_not_measured(own: list[Entry]) -> str:
    sides = [side for entry in own for side in reversed(ratios.sides_of(entry.result))]
    if cause := next((side.failure for side in sides if side.failure), None):
        return text.sentence(cause)
    if sides:
        return "No ratio: the two sides time different work."
    return "Only matching runs are measured."


def _replay(side: Figures) -> float | None:
    return side.latency.median if side.latency else None


def _cpu(side: Figures) -> float | None:
    return side.cpu.median if side.cpu else None


def _row(
    label: str,
    results: list[ScenarioResult],
    read: Callable[[Figures], float | None],
    compare: Callable[[ScenarioResult], Ratio | None],
    better: str = "faster",
    worse: str = "slower",
) -> Group:
    """The bars are the sums of all these runs."""
    compared = list(filter(compare, results))
    before, after = (sum(read(ratios.sides_of(one)[side]) or 0 for one in compared) for side in (0, 1))
    bars = [Bar.of("before", before), Bar.of("after", after)]
    return Group(label, bars, *ratios.span(map(compare, compared), better, worse))


def _wall_time(results: list[ScenarioResult]) -> Group:
    row = _row(
        "Wall time",
        results,
        lambda side: (_replay(side) or 0) + (side.call_seconds or 0),
        ratios.of_wall_time,
    )
    if saved := sum(map(ratios.saved_by_overlap, results)):
        row.bars.append(Bar.of("better", row.bars[1].end - saved, "overlap"))
    return row


def _saved_bytes(entries: list[Entry]) -> Iterator[Group]:
    found = [{series: one.saved_bytes for series, one in costs.savings_of(entry)} for entry in entries]
    found = [one for one in found if "before" in one and "after" in one]
    on_ours = [one for one in found if "better" in one]
    # The sums have to be of the same runs.
    drawn: tuple[Series, ...] = ("before", "after", *(("better",) if on_ours else ()))
    bars = [Bar.of(series, sum(one[series] for one in on_ours or found)) for series in drawn]
    note, tone = ratios.span((ratios.of_sizes(one["before"], one["after"]) for one in found), "fewer", "more")
    if on_ours:
        ours = (ratios.of_sizes(one["before"], one["better"]) for one in on_ours)
        if tone == "plain":
            gain, tone = ratios.span(ours, "fewer", "more")
            note = f"{gain} on its saver"
        else:
            bars[-1].value = "its saver"
    yield Group("Saved bytes", bars, note, tone)


def _warnings(entries: list[Entry]) -> Iterator[Line]:
    slowest = max(entries, key=_lost_in_a_node)
    if (slow := ratios.slow_node(slowest.result)) and slow.after:
        was = f"it took {text.timed(slow.before)}" if slow.before else "it is new"
        where = "" if slowest.is_own else f" in {slowest.result.candidate}"
        yield Line(
            f"takes {text.timed(slow.after)}{where}; {was}.", slowest.link(slow.node), "bad", slow.node
        )
    if any(ratios.was_busy(entry.result) for entry in entries):
        yield Line("Busy machine: remeasure.", "#gains", "unsure")


def _lost_in_a_node(entry: Entry) -> float:
    return slow.lost if (slow := ratios.slow_node(entry.result)) else 0


def featured(entries: list[Entry]) -> Entry:
    """The run with most to tell: a slow node, another loss, a gain from overlap, or else the longest."""

    def weight(entry: Entry) -> tuple[float, ...]:
        result, lost = entry.result, ratios.lost_seconds(entry.result)
        longest = max(_replay(side) or 0 for side in ratios.sides_of(result))
        real_wait = 0 if result.is_scripted else ratios.recorded_wait(result)
        return (
            _lost_in_a_node(entry),
            entry.is_own,
            bool(longest) and not result.ends_in,
            lost,
            overlap_share([result]),
            real_wait + longest,
        )

    return max((entry for entry in entries if entry.result.measurement), key=weight, default=entries[0])


def with_most_savers(entries: list[Entry]) -> Entry:
    return max(entries, key=lambda entry: (len(costs.savings_of(entry)), entry.is_own))


def section(entries: list[Entry], shown: Entry, saving: Entry) -> Section:
    """With the parts of one run, and the savers of one."""
    if shown.result.measurement is None:
        return Section("gains", "Gains")
    in_order = sorted(entries, key=lambda entry: entry.result.path != shown.result.path)
    overall, parts = costs.by_scenario(in_order), costs.of_scenario(shown)
    charts = [*parts, *overall, *costs.of_savers(saving)]
    return Section("gains", "Gains", [*_busy(entries), *_tokens(entries)], charts)


def _busy(entries: list[Entry]) -> Iterator[Line]:
    if names := list(dict.fromkeys(entry.scenario for entry in entries if ratios.was_busy(entry.result))):
        said = f"The machine was busy during {text.some(names)}. Those times are too long, and get no ratio."
        yield Line(said, tone="unsure")


def _tokens(entries: list[Entry]) -> Iterator[Line]:
    counted = [entry.result for entry in entries if entry.is_own and entry.is_same and entry.result.tokens]
    if real := [result for result in counted if not result.is_scripted]:
        counts = sorted(result.tokens or 0 for result in real)
        each = " to ".join(dict.fromkeys(f"{count:,}" for count in (counts[0], counts[-1])))
        least = "at least " * any(result.answers_without_tokens for result in real)
        yield Line(f"Tokens do not change, since the requests are the same: {least}{each} a run.")
