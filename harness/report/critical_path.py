"""The section on where a live run's time goes, and what running nodes side by side would save."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.results import Schedule
from harness.report import text
from harness.report.model import ScenarioResult
from harness.report.text import Cell, Section, Table

_NOTES = [
    "From the keys that each node was seen to read and write, and its recorded wait. The critical path is "
    "how long the run would wait with an overlap plan, which `agno-port overlap` writes and proves.",
    "These are projections for the recorded runs, and assume that a call takes as long beside others.",
]
_NO_LATENCY = Cell("not projected", detail="scripted: no real latency")
_LONGEST_PATH = 50  # rows; of a longer path, the slowest tasks


def section(results: list[ScenarioResult]) -> Section:
    summary = Table(["Scenario", "Recorded wait", "Critical path", "Saving", "Could run side by side"])
    obstacles = Table(["Scenario", "Why"], "What stays in order")
    details = []
    for result, schedule in schedules(results):
        title = Cell(result.path, "code")
        waits = (schedule.seconds, schedule.critical_seconds)
        times = [Cell("" if result.is_scripted else text.duration(seconds), "figure") for seconds in waits]
        saving = _saving(result, schedule, schedule.critical_seconds)
        summary.add(
            title, *times, saving, _groups(schedule.side_by_side) or "nothing, as the state is shared now"
        )
        for obstacle in schedule.obstacles:
            obstacles.add(title, obstacle)
        details += [_path(result, schedule), _accesses(result)]
    return Section(
        "Where the real time is", list(_NOTES), [summary, *[obstacles] * bool(obstacles.rows), *details]
    )


def schedules(results: list[ScenarioResult]) -> Iterator[tuple[ScenarioResult, Schedule]]:
    """One for each recording that waited for anything, however many candidates it has."""
    seen = set()
    for result in results:
        analysis = result.measurement.analysis if result.measurement else None
        if analysis and analysis.schedule and analysis.schedule.critical_path and result.path not in seen:
            seen.add(result.path)
            yield result, analysis.schedule


def saving(schedule: Schedule, seconds: float) -> str:
    saved = schedule.seconds - seconds
    return f"{text.duration(saved)} of {text.duration(schedule.seconds)} ({saved / schedule.seconds:.0%})"


def _saving(result: ScenarioResult, schedule: Schedule, seconds: float) -> Cell:
    if result.is_scripted:
        return _NO_LATENCY
    return Cell(saving(schedule, seconds) if seconds < schedule.seconds else "none", "figure")


def _groups(groups: list[list[str]]) -> str:
    return "; ".join(" + ".join(nodes) for nodes in groups)


def _path(result: ScenarioResult, schedule: Schedule) -> Table:
    links, title = schedule.critical_path, f"Critical path: {result.path}"
    if len(links) > _LONGEST_PATH:
        title += f" (the slowest {_LONGEST_PATH} of {len(links):,} tasks)"
        slowest = set(map(id, sorted(links, key=lambda link: -link.seconds)[:_LONGEST_PATH]))
        links = [link for link in links if id(link) in slowest]
    table = Table(["Step", "Node", "Recorded wait", "Waits for"], title, is_folded=True)
    for link in links:
        wait = Cell("scripted" if result.is_scripted else text.duration(link.seconds), "figure")
        table.add(str(link.step), Cell(link.node, "code"), wait, Cell(link.after or "", "code"))
    return table


def _accesses(result: ScenarioResult) -> Table:
    table = Table(["Node", "Reads", "Writes"], f"Reads and writes: {result.path}", is_folded=True)
    for access in result.accesses:
        reads = "the whole state" if access.reads is None else Cell(", ".join(access.reads), "code")
        table.add(Cell(access.node, "code"), reads, Cell(", ".join(access.writes), "code"))
    return table
