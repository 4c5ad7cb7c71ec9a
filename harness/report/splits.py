"""The sections that divide a run's time and memory into their parts."""

from __future__ import annotations

from harness.measure.figures import Figures, Measurement, Profile, Share, Wait
from harness.report import costs, text
from harness.report.blocks import Cell, Section, Table
from harness.report.model import ScenarioResult
from harness.report.risks import LEAK_BYTES

_TIME_NOTES = [
    "Node code is the time in which any node or router is at work, LangChain and tool nodes included. "
    "Engine is the rest of a graph's run, with its reducers and saver. Both engines are timed at the same "
    "places: the median, with the middle half of the rounds under it.",
    "Model and tool waits are those of the one live run, so their spread is from call to call.",
]
_MEMORY_NOTES = [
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
    times = Table(
        ["Scenario", "Side", "Engine", "Node code", "Outside the graph", "Models", "Tools and others"]
    )
    sizes = Table(["Scenario", "Side", "Imports", "Graph", "Run", "Checkpoints", "Retained", "Flame graph"])
    by_node = []
    for result in results:
        if (measurement := result.measurement) is None:
            continue
        title = Cell(result.title, "code")
        for side, figures in _sides(result, measurement):
            if (profile := figures.profile) is None:
                continue
            if split := profile.time:
                parts = map(costs.spread_cell, (split.engine, split.nodes, split.outside))
                times.add(title, side, *parts, *_waits(figures.waits, result.is_scripted))
            if profile.failure is None:
                sizes.add(title, side, *_sizes(figures, profile))
        by_node.append(_by_node(result, measurement))
    return [
        Section("Time, split", list(_TIME_NOTES), [times]),
        Section("Memory, split", list(_MEMORY_NOTES), [sizes, *(table for table in by_node if table.rows)]),
    ]


def _sides(result: ScenarioResult, measurement: Measurement) -> list[tuple[Cell, Figures]]:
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
        *map(costs.size_cell, (profile.import_bytes, profile.graph_bytes, figures.peak_bytes)),
        Cell("no saver") if profile.checkpoint_bytes is None else costs.size_cell(profile.checkpoint_bytes),
        costs.size_cell(retained),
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
        retained = [costs.size_cell(share.retained_bytes) for share in shares]
        for cell, share in zip(retained, shares, strict=True):
            if share.retained_bytes >= LEAK_BYTES:
                cell.kind, table.is_folded = "warning", False
        peaks = (costs.size_cell(share.peak_bytes) for share in shares)
        table.add(_OUTSIDE_NODES if node is None else Cell(node, "code"), *peaks, *retained)
    return table
