"""The charts of time and memory: of all scenarios side by side, and of one scenario by its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from harness.analysis.results import CallTimes
from harness.measure.figures import Figures, Latency, Saving
from harness.report import ratios, text
from harness.report.blocks import Bar, Cell, Chart, Group, Segment, Series, Table
from harness.report.entries import Entry
from harness.report.model import ScenarioResult
from harness.report.ratios import Ratio

_MOST_LANES, _MOST_CALLS = 24, 600
_OUTSIDE_NODES = "the engine, and all else"
_PARTS: dict[Series, str] = {
    "model": "model wait",
    "tool": "other calls",
    "nodes": "node code",
    "engine": "engine",
    "rest": "the rest",
}
_Figure = Latency | int | None


def by_scenario(entries: list[Entry]) -> list[Chart]:
    """Other ports join the bars of their scenario, if they were measured beside the same baseline."""
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        if found := entry.result.measurement:
            groups.setdefault((entry.result.path, repr(found.baseline.latency)), []).append(entry)
    if not groups:
        return []
    alike = [sorted(group, key=lambda entry: not entry.is_own) for group in groups.values()]

    def chart(
        title: str,
        read: Callable[[Figures], _Figure],
        compare: Callable[[ScenarioResult], Ratio | None],
        *words: str,
    ) -> Chart:
        found = (_scenario(group, read, compare, words) for group in alike)
        return Chart(title, [group for group in found if group.bars], _legend(alike[0][0]), kind="third")

    return [
        chart(
            "Time of a run, without its waits",
            lambda side: side.latency,
            ratios.of_replay,
            "faster",
            "slower",
        ),
        chart("CPU per run", lambda side: side.cpu, ratios.of_cpu, "less", "more"),
        chart("Peak memory of a run", lambda side: side.peak_bytes, ratios.of_peak, "less", "more"),
    ]


def _scenario(
    entries: list[Entry],
    read: Callable[[Figures], _Figure],
    compare: Callable[[ScenarioResult], Ratio | None],
    words: tuple[str, ...],
) -> Group:
    first, *ports = entries
    before, after = map(read, ratios.sides_of(first.result))
    group = _pair(first.name, before, after, compare(first.result), words)
    if group.bars and first.result.measurement and not first.result.measurement.is_same_work:
        group.note = "no ratio: not the same work"
    for port in ports:
        ratio, target = compare(port.result), str(port.result.candidate).rpartition(".")[2]
        label = f"{target} on {port.after}" + (f", {ratio.words(*words)}" if ratio else "")
        group.bars += _bar("port", read(ratios.sides_of(port.result)[1]), label)
    return group


def _pair(label: str, before: _Figure, after: _Figure, ratio: Ratio | None, words: tuple[str, ...]) -> Group:
    bars = [*_bar("before", before), *_bar("after", after)]
    return Group(label, bars, ratio.words(*words), ratio.tone) if ratio else Group(label, bars)


def _bar(series: Series, figure: _Figure, label: str = "") -> list[Bar]:
    if not isinstance(figure, Latency):
        return [Bar.of(series, figure, text.size(figure), label)] if figure else []
    bar = Bar.of(series, figure.median, text.timed(figure), label)
    bar.spread = figure.lower_quartile, figure.upper_quartile
    return [bar]


def _legend(entry: Entry) -> dict[Series, str]:
    return {"before": entry.before, "after": entry.after}


def savings_of(entry: Entry) -> list[tuple[Series, Saving]]:
    """LangGraph's, the new engine's on the same saver, and its own on ours."""
    before, after = [
        side.profile.savings if side.profile else [] for side in ratios.sides_of(entry.result)
    ] or [[], []]
    series: tuple[Series, ...] = ("after", "better")
    return [*(("before", one) for one in before), *zip(series, after, strict=False)]


def of_savers(entry: Entry) -> list[Chart]:
    savings, is_comparable = savings_of(entry), ratios.comparable(entry.result)
    if all(series == "before" for series, _ in savings):
        return []
    saved, turn = (
        Chart(f"{title}: {entry.name}", []) for title in ("Bytes that a run saves", "CPU per turn")
    )
    first, was_busy = savings[0][1], ratios.was_busy(entry.result)
    for series, one in savings:
        saver = "its own saver" if one.is_ours else one.saver
        label = (
            f'{entry.before if series == "before" else entry.after} on {saver}, durability "{one.durability}"'
        )
        for chart, figure, ratio, words in (
            (saved, one.saved_bytes, ratios.of_sizes(first.saved_bytes, one.saved_bytes), ("fewer", "more")),
            (
                turn,
                one.turn_cpu,
                ratios.of_times(first.turn_cpu, one.turn_cpu, was_busy=was_busy),
                ("less", "more"),
            ),
        ):
            if bars := _bar(series, figure):
                chart.groups.append(group := Group(label, bars))
                if ratio and is_comparable and one is not first and savings[0][0] == "before":
                    group.note, group.tone = ratio.words(*words), ratio.tone
    turn.note = f"A run has {text.count(first.turns, 'turn')}. The database's own work is not counted."
    return [saved, turn]


def of_scenario(entry: Entry) -> list[Chart]:
    if entry.result.measurement is None:
        return []
    has_nodes = entry.result.measurement.candidate.profile is not None
    by_node = [_time_by_node(entry), _memory_by_node(entry)] if has_nodes else []
    return [*_time_splits(entry), *_timelines(entry), *by_node]


def _time_splits(entry: Entry) -> Iterator[Chart]:
    """Where the waits dwarf the rest, a second chart has only that."""
    result, saved = entry.result, ratios.saved_by_overlap(entry.result)
    sides = list(zip((entry.before, entry.after), ratios.sides_of(result), strict=True))
    title = f"Where a run's time goes: {entry.name}"
    without_waits = [group for name, side in sides for group in _split(name, side, 0)]
    if why := ratios.why_no_wait(result):
        yield Chart(title, without_waits, _PARTS, f"The waits are left out: {why}.", "wide")
        return
    groups = [group for name, side in sides for group in _split(name, side, side.call_seconds or 0)]
    if saved:
        groups += _split(f"{entry.after} with overlap", sides[1][1], ratios.recorded_wait(result) - saved)
    is_dwarfed, note = ratios.calls_dominate(result), text.sentence(ratios.why_no_wall_time(result))
    yield Chart(title, groups, _PARTS, note, "bars" if is_dwarfed else "wide")
    if is_dwarfed:
        yield Chart("The same without its waits", without_waits, _PARTS)


def _split(label: str, side: Figures, wait: float) -> Iterator[Group]:
    if side.latency:
        parts = [*_waits(side, wait), *_work(side, side.latency)]
        names = _PARTS if side.profile and side.profile.time else _PARTS | {"rest": "nodes and engine"}
        titled = [(series, one.median, f"{names[series]} {text.timed(one)}") for series, one in parts]
        bar = Bar.stacked(titled, text.timed(side.latency.plus(wait)))
        bar.detail = ", ".join(segment.title for segment in bar.segments)
        yield Group(label, [bar])


def _waits(side: Figures, wait: float) -> Iterator[tuple[Series, Latency]]:
    """Overlap is taken to shorten both kinds alike."""
    models = sum(one.seconds for one in side.waits if one.kind == "model") / (side.call_seconds or 1)
    whole = Latency(wait, wait, wait, 1)
    yield "model", whole.times(models)
    yield "tool", whole.times(round(1 - models, 4))


def _work(side: Figures, whole: Latency) -> list[tuple[Series, Latency]]:
    if (split := side.profile.time if side.profile else None) is None:
        return [("rest", whole)]
    parts: list[tuple[Series, Latency]] = [
        ("nodes", split.nodes),
        ("engine", split.engine),
        ("rest", split.outside),
    ]
    return [(series, part) for series, part in parts if part.median >= whole.median / 50]


def _timelines(entry: Entry) -> Iterator[Chart]:
    if (schedule := ratios.schedule_of(entry.result)) is None:
        return
    calls = sorted(schedule.calls, key=lambda call: call.start - call.end)[:_MOST_CALLS]
    calls.sort(key=lambda call: call.start)
    named = list(dict.fromkeys(call.node for call in calls))[:_MOST_LANES]
    wait, saved = ratios.recorded_wait(entry.result), ratios.saved_by_overlap(entry.result)
    cut = f"The longest {len(calls):,} of {len(schedule.calls):,} calls. " * (
        len(calls) < len(schedule.calls)
    )

    def chart(title: str, note: str, times: Callable[[CallTimes], tuple[float, float]]) -> Chart:
        lanes: dict[str, list[Segment]] = {}
        for call in calls:
            lane = (call.node or "outside the graph") if call.node in named else "other nodes"
            said = f"{call.name}, {text.duration(call.end - call.start)}"
            lanes.setdefault(lane, []).append(
                Segment("model" if call.kind == "model" else "tool", *times(call), said)
            )
        groups = [Group(lane, [Bar(segments)]) for lane, segments in lanes.items()]
        legend: dict[Series, str] = {"model": "model", "tool": "other calls"}
        return Chart(title, groups, legend, note, "timeline", max(call.end for call in calls))

    why_not = "" if saved else " ".join(["Overlap would save nothing.", *schedule.obstacles[:2]])
    yield chart(f"Calls now: {text.duration(wait)}", cut + why_not, lambda call: (call.start, call.end))
    if saved:
        note = "Projected, if a call takes as long beside others as alone."
        title = f"Calls with overlap: {text.duration(wait - saved)}"
        yield chart(title, note, lambda call: (call.overlapped_start, call.overlapped_end))


def _time_by_node(entry: Entry) -> Chart:
    nodes = ratios.by_node(entry.result)
    groups = [_pair(one.node, one.before, one.after, one.ratio, ("faster", "slower")) for one in nodes]
    return Chart(f"Time by node: {entry.name}", _with_differences_only(groups), _legend(entry))


def _memory_by_node(entry: Entry) -> Chart:
    before, after = (
        {share.node: share.peak_bytes for share in side.profile.shares} if side.profile else {}
        for side in ratios.sides_of(entry.result)
    )
    groups = []
    for node in sorted(before | after, key=lambda node: -max(before.get(node, 0), after.get(node, 0))):
        peaks = before.get(node), after.get(node)
        ratio = ratios.of_sizes(*peaks) if ratios.comparable(entry.result) else None
        groups.append(_pair(node or _OUTSIDE_NODES, *peaks, ratio, ("less", "more")))
    note = "Each node's own peak. They fall at different moments, so they do not add up."
    return Chart(f"Memory by node: {entry.name}", _with_differences_only(groups), _legend(entry), note)


def _with_differences_only(groups: list[Group]) -> list[Group]:
    """Most nodes run the same code on both sides, which needs no saying."""
    for group in groups:
        group.note *= group.tone != "plain"
    return [group for group in groups if group.bars]


def sizes(entry: Entry) -> Table:
    """The figures of memory that no chart has."""
    table, sides = Table(["Memory", entry.before, entry.after]), ratios.sides_of(entry.result)
    readers: dict[str, Callable[[Figures], int | None]] = {
        "The process, with the app imported": lambda side: side.imported_bytes,
        "Of that, the app's imports": lambda side: side.profile.import_bytes if side.profile else None,
        "Compiled graphs": lambda side: side.profile.graph_bytes if side.profile else None,
        "Kept after each run": _retained,
    }
    for label, read in readers.items():
        if any(found := list(map(read, sides))):
            table.add(label, *(Cell("" if one is None else text.size(one), "figure") for one in found))
    if any(graphs := [side.profile and side.profile.flame_graph for side in sides]):
        links = (Cell("flame graph", link=f"./{path}") if path else Cell("") for path in graphs)
        table.add("At the peak, by function", *links)
    return table


def _retained(side: Figures) -> int | None:
    shares = side.profile.shares if side.profile else []
    return sum(share.retained_bytes for share in shares) if shares else None


def not_measured(entries: list[Entry]) -> Table:
    causes: dict[tuple[str, str], dict[str, None]] = {}
    for entry in entries:
        for side in ratios.sides_of(entry.result):
            profile = side.profile
            for figure, cause in (
                ("Everything", side.failure),
                ("Peak memory", side.peak_failure),
                ("The process", side.imported_failure),
                ("The parts of a run", profile and profile.failure),
                ("The engine's time", profile and profile.time_failure),
                ("Memory by node", profile and profile.memory_failure),
                ("Our saver", profile and profile.saving_failure),
            ):
                if cause:
                    causes.setdefault((figure, cause), {})[entry.name] = None
        if (analysis := entry.result.measurement and entry.result.measurement.analysis) and analysis.failure:
            causes.setdefault(("Reads and overlap", analysis.failure), {})[entry.name] = None
    table = Table(["Not measured", "In", "Because"])
    for (figure, cause), names in causes.items():
        table.add(figure, Cell(text.some(list(names)), "code"), cause)
    return table
