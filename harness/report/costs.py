"""The sections on time and memory: totals, their parts, and what the figures do and do not mean."""

from __future__ import annotations

from collections import Counter

from harness.measure.figures import Figures, Latency, Measurement, Profile, Share, Wait
from harness.report import ratios, text
from harness.report.model import ScenarioResult
from harness.report.risks import LEAK_BYTES
from harness.report.text import Cell, Section, Table

_LATENCY_NOTES = [
    "Each time is of one warm run with every model, tool and captured call answered at once: the median, "
    "with the middle half of the rounds under it. Only scenarios at parity are measured.",
    "Engine only leaves out the nodes' own code and LangChain. End to end adds the recorded wait to both "
    "sides. Where models dominate, as in most real apps, that ratio is about 1: another engine does not "
    "make a model faster.",
]
_WHOLE_CALL_NOTE = (
    "Whole call: the target is an entry function or a script, so its figures include all that it does, "
    "such as building its graph and clients. Otherwise the graph is built once and only its run is measured."
)
_AGNO_NOTE = (
    "A column on Agno is a candidate that the scenario lists, run by the real agno package. Its ratio is "
    "under its figure, against the baseline as measured again beside it. "
    "A port written by hand is other code: its Agents stand where the original has LangChain, and Agno saves "
    "its session once a run where a graph saves every step."
)
_MEMORY_NOTES = [
    "Peak is the most that one warm run allocates and holds at once. The recorded answers are made before "
    "the run, so they count on neither side.",
    "After import is the resident size of the process with the app imported. A ported app still imports "
    "LangGraph, and the harness loads both engines on both sides, so expect no saving there.",
]

Measured = tuple[ScenarioResult, Measurement]
_TIME_SPLIT_NOTES = [
    "Node code is the time in which any node or router is at work, LangChain and tool nodes included. "
    "Engine is the rest of a graph's run, with its reducers and saver. Both engines are timed at the same "
    "places: the median, with the middle half of the rounds under it.",
    "Model and tool waits are those of the one live run, so their spread is from call to call.",
]
_MEMORY_SPLIT_NOTES = [
    "Imports is what importing the app adds to a process that has both engines loaded. Graph is what its "
    "compiled graphs hold: a ported one keeps LangGraph's too. Run is the peak of one warm run. Checkpoints "
    "are the serialised bytes that a run adds to its saver.",
    "Retained is how much more stays allocated after each further run. Memory counts for the node that "
    "allocated it. A few hundred bytes are the caches of Python and its libraries.",
    "The flame graphs are memray's, in the folder beside this file.",
]
_SCRIPTED = Cell("scripted")
_OUTSIDE_NODES = "the engine, and all else"


def sections(results: list[ScenarioResult]) -> list[Section]:
    """Latency, memory, and what could not be measured."""
    measured = [(result, result.measurement) for result in results if result.measurement]
    latency = Section("Latency", list(_LATENCY_NOTES))
    memory = Section("Memory", list(_MEMORY_NOTES))
    if any("whole call" in (one.baseline.timed, one.candidate.timed) for _, one in measured):
        latency.notes.append(_WHOLE_CALL_NOTE)

    # A listed candidate on real Agno joins the row of its scenario's own target.
    on_agno: dict[str, list[Measured]] = {one.path: [] for one, _ in measured if one.candidate is None}
    # One table for each pair of engines, so that a heading never names an engine that did not run.
    by_sides: dict[tuple[str, str], list[Measured]] = {}
    for result, measurement in measured:
        if result.candidate and result.is_on_agno and result.path in on_agno:
            on_agno[result.path].append((result, measurement))
        else:
            by_sides.setdefault(_sides(result), []).append((result, measurement))
    if any(on_agno.values()):
        latency.notes.append(_AGNO_NOTE)

    for sides, rows in by_sides.items():
        times = Table(["Scenario", *sides, "With node code", "Engine only", "Recorded wait", "End to end"])
        sizes = Table(["Scenario", *sides, "Peak", "After import: baseline", "After import: candidate"])
        for row in rows:
            times.add(*_latency_row(*row))
            sizes.add(*_memory_row(*row))
        for heading, column in _agno_columns(rows, on_agno).items():
            _append(times, heading, [_agno_latency(*one) if one else Cell("") for one in column])
            _append(sizes, heading, [_agno_peak(*one) if one else Cell("") for one in column])
        latency.tables.append(times)
        memory.tables.append(sizes)
    return [latency, memory, Section("Not measured", tables=[_failures(measured)])]


def _sides(result: ScenarioResult) -> tuple[str, str]:
    baseline, candidate = text.engines(result.baseline_engines), text.engines(result.candidate_engines)
    return f"Baseline on {baseline}", f"Candidate on {candidate}"


def _latency_row(result: ScenarioResult, measurement: Measurement) -> list[Cell | str]:
    baseline, candidate = measurement.baseline, measurement.candidate
    cells = [Cell(result.title, "code"), _latency(baseline), _latency(candidate)]
    if not (baseline.latency and candidate.latency):
        return [*cells, "", "", "", ""]
    if not ratios.same_work(result):
        return [*cells, Cell("no ratio", "warning", "the sides time different work"), "", "", ""]
    whole = ratios.speed_cell(ratios.end_to_end(result))
    if why := ratios.why_no_end_to_end(result):
        whole = Cell("not known", detail=why)
    elif ratios.calls_dominate(result):
        whole.detail = "about 1: the calls dominate"
    wait = "scripted" if result.is_scripted else Cell(text.duration(ratios.recorded_wait(result)), "figure")
    replay = map(ratios.speed_cell, (ratios.with_node_code(result), ratios.engine_only(result)))
    return [*cells, *replay, wait, whole]


def _memory_row(result: ScenarioResult, measurement: Measurement) -> list[Cell]:
    sides = measurement.baseline, measurement.candidate
    return [
        Cell(result.title, "code"),
        *(size_cell(side.peak_bytes) for side in sides),
        ratios.peak_cell(result),
        *(size_cell(side.imported_bytes) for side in sides),
    ]


def _agno_columns(
    rows: list[Measured], on_agno: dict[str, list[Measured]]
) -> dict[str, list[Measured | None]]:
    """One for ports written by hand and one for exports, and more if a scenario lists several of a kind."""
    columns: dict[str, list[Measured | None]] = {}
    for position, (row, _) in enumerate(rows):
        kinds: Counter[str] = Counter()
        for port in on_agno[row.path] if row.candidate is None else ():
            kinds[kind := f"On {text.engines(port[0].candidate_engines)}"] += 1
            heading = kind if kinds[kind] == 1 else f"{kind} ({kinds[kind]})"
            columns.setdefault(heading, [None] * len(rows))[position] = port
    return columns


def _append(table: Table, heading: str, cells: list[Cell]) -> None:
    table.headings.append(heading)
    for row, cell in zip(table.rows, cells, strict=True):
        row.append(cell)


def _agno_latency(result: ScenarioResult, measurement: Measurement) -> Cell:
    cell, ratio = _latency(measurement.candidate), ratios.speed_cell(ratios.with_node_code(result))
    cell.detail = "; ".join(filter(None, (cell.detail, ratio.text, ratio.detail)))
    return cell


def _agno_peak(result: ScenarioResult, measurement: Measurement) -> Cell:
    cell = size_cell(measurement.candidate.peak_bytes)
    cell.detail = ratios.peak_cell(result).text
    return cell


def _failures(measured: list[Measured]) -> Table:
    table = Table(["Scenario", "Side", "Figure", "Cause"])
    for result, measurement in measured:
        sides: dict[tuple[str, str], list[str]] = {}
        for side, figures in (("baseline", measurement.baseline), ("candidate", measurement.candidate)):
            profile = figures.profile
            for figure, cause in (
                ("all", figures.failure),
                ("peak", figures.peak_failure),
                ("after import", figures.imported_failure),
                ("splits", profile and profile.failure),
                ("time split", profile and profile.time_failure),
                ("memory by node", profile and profile.memory_failure),
            ):
                if cause:
                    sides.setdefault((figure, cause), []).append(side)
        if measurement.analysis and measurement.analysis.failure:
            sides["reads and critical path", measurement.analysis.failure] = []
        for (figure, cause), names in sides.items():
            table.add(Cell(result.title, "code"), " and ".join(names), figure, cause)
    return table


def _latency(figures: Figures) -> Cell:
    if (latency := figures.latency) is None:
        return Cell("not measured", "warning")
    cell = spread_cell(latency)
    cell.detail += f", {latency.rounds} rounds" + ", whole call" * (figures.timed == "whole call")
    if figures.cached_calls:
        cell.detail += f", {text.count(figures.cached_calls, 'call')} cached by the app"
    return cell


def spread_cell(latency: Latency) -> Cell:
    spread = f"{text.duration(latency.lower_quartile)} to {text.duration(latency.upper_quartile)}"
    return Cell(text.duration(latency.median), "figure", spread)


def size_cell(count: int | None) -> Cell:
    return Cell("not measured", "warning") if count is None else Cell(text.size(count), "figure")


def split_sections(results: list[ScenarioResult]) -> list[Section]:
    """The sections that divide a run's time and memory into their parts."""
    times = Table(
        ["Scenario", "Side", "Engine", "Node code", "Outside the graph", "Models", "Tools and others"]
    )
    sizes = Table(["Scenario", "Side", "Imports", "Graph", "Run", "Checkpoints", "Retained", "Flame graph"])
    by_node = []
    for result in results:
        if (measurement := result.measurement) is None:
            continue
        title = Cell(result.title, "code")
        for side, figures in _labelled_sides(result, measurement):
            if (profile := figures.profile) is None:
                continue
            if split := profile.time:
                parts = map(spread_cell, (split.engine, split.nodes, split.outside))
                times.add(title, side, *parts, *_waits(figures.waits, result.is_scripted))
            if profile.failure is None:
                sizes.add(title, side, *_sizes(figures, profile))
        by_node.append(_by_node(result, measurement))
    return [
        Section("Time, split", list(_TIME_SPLIT_NOTES), [times]),
        Section(
            "Memory, split", list(_MEMORY_SPLIT_NOTES), [sizes, *(table for table in by_node if table.rows)]
        ),
    ]


def _labelled_sides(result: ScenarioResult, measurement: Measurement) -> list[tuple[Cell, Figures]]:
    return [
        (Cell("baseline", detail=text.engines(result.baseline_engines)), measurement.baseline),
        (Cell("candidate", detail=text.engines(result.candidate_engines)), measurement.candidate),
    ]


def _waits(waits: list[Wait], is_scripted: bool) -> list[Cell]:
    models = [wait for wait in waits if wait.kind == "model"]
    others = [wait for wait in waits if wait.kind != "model"]
    return [_SCRIPTED if is_scripted and models else _wait(models), _wait(others)]


def _wait(waits: list[Wait]) -> Cell:
    if not waits:
        return Cell("none")
    shortest, longest = min(wait.shortest for wait in waits), max(wait.longest for wait in waits)
    calls = text.count(sum(wait.calls for wait in waits), "call")
    each = f"{calls} of {text.duration(shortest)} to {text.duration(longest)}"
    return Cell(text.duration(sum(wait.seconds for wait in waits)), "figure", each)


def _sizes(figures: Figures, profile: Profile) -> list[Cell]:
    retained = sum(share.retained_bytes for share in profile.shares) if profile.shares else None
    return [
        *map(size_cell, (profile.import_bytes, profile.graph_bytes, figures.peak_bytes)),
        Cell("no saver") if profile.checkpoint_bytes is None else size_cell(profile.checkpoint_bytes),
        size_cell(retained),
        Cell(profile.flame_graph, "link") if profile.flame_graph else Cell(""),
    ]


def _by_node(result: ScenarioResult, measurement: Measurement) -> Table:
    sides = {
        name: {share.node: share for share in side.profile.shares}
        for name, side in (("baseline", measurement.baseline), ("candidate", measurement.candidate))
        if side.profile and side.profile.shares
    }
    headings = [f"{figure}: {side}" for figure in ("At the peak", "Retained") for side in sides]
    table = Table(["Allocated by", *headings], title=f"By node: {result.title}", is_folded=True)
    for node in dict.fromkeys(node for side in sides.values() for node in side):
        shares = [side.get(node, Share(node)) for side in sides.values()]
        retained = [size_cell(share.retained_bytes) for share in shares]
        for cell, share in zip(retained, shares, strict=True):
            if share.retained_bytes >= LEAK_BYTES:
                cell.kind, table.is_folded = "warning", False
        peaks = (size_cell(share.peak_bytes) for share in shares)
        table.add(_OUTSIDE_NODES if node is None else Cell(node, "code"), *peaks, *retained)
    return table
