"""When each recorded call is under way, as the graph runs now and with an overlap plan.

A task lasts as long as its recorded calls did. The stages of a group all start when its first does, and what
follows the group starts when its slowest has ended.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from harness.analysis import stages, waits
from harness.analysis.accesses import TaskAccess, by_node
from harness.analysis.evidence import SeenRun, Work, seen_runs
from harness.analysis.results import Analysis, CallTimes, Link, Schedule
from harness.formats.overlap import Plan
from harness.formats.recording import Call, Database
from harness.formats.trace import Trace


def analyse(
    trace: Trace, task_accesses: list[TaskAccess], calls: list[Call], databases: Sequence[Database] = ()
) -> Analysis:
    """How each node used the state, and the schedule of the plan that this one trace suggests."""
    by_address = {tuple(access.address): access for access in task_accesses}
    callers = {tuple(call.place.address[:-1]) for call in calls}
    runs = seen_runs(trace, task_accesses, calls, list(databases))
    found = stages.find(runs)
    schedule = project(runs, calls, found.plan)
    schedule.obstacles = found.obstacles
    return Analysis(None, by_node(trace, by_address, callers), schedule)


def project(runs: list[SeenRun], calls: list[Call], plan: Plan) -> Schedule:
    """The outermost graphs run one after another."""
    places = {
        node: (number, position)
        for number, group in enumerate(plan.groups)
        for position, stage in enumerate(group.stages)
        for node in stage.nodes
    }
    found = Schedule(0.0, 0.0, side_by_side=[[one.nodes[0] for one in group.stages] for group in plan.groups])
    outside = waits.by_task(calls).get((), [])
    for index in range(len(runs) + 1):
        own = [call for call in outside if min(call.place.address[0], len(runs)) == index]
        found.calls += _times(own, "", found.seconds, found.critical_seconds)
        found.seconds += waits.waited(own)
        found.critical_seconds += waits.waited(own)
        for lanes in _stretches(runs[index].steps, places) if index < len(runs) else ():
            _add(found, lanes)
    found.seconds, found.critical_seconds = round(found.seconds, 6), round(found.critical_seconds, 6)
    found.calls.sort(key=lambda call: call.start)
    return found


_Lanes = list[list[list[Work]]]  # the steps of each stage of a group, or one step alone


def _stretches(steps: list[list[Work]], places: dict[str, tuple[int, int]]) -> Iterator[_Lanes]:
    lanes: _Lanes = []
    last = None
    for step in steps:
        place = places.get(step[0].task.node) if len(step) == 1 else None
        if lanes and not (place and last and place[0] == last[0] and place >= last):
            yield lanes
            lanes = []
        if lanes and place == last:
            lanes[-1].append(step)
        else:
            lanes.append([step])
        last = place
    yield from [lanes] * bool(lanes)


def _add(found: Schedule, lanes: _Lanes) -> None:
    paths = []
    for steps in lanes:
        path, start = list[Work](), found.critical_seconds
        for step in steps:
            for work in step:
                found.calls += _times(work.calls, work.task.node, found.seconds, start)
            path.append(slowest := max(step, key=lambda work: work.seconds))
            found.seconds += slowest.seconds
            start += slowest.seconds
        paths.append((start, path))
    found.critical_seconds, path = max(paths, key=lambda one: one[0])
    for work in (work for work in path if work.seconds):
        after = found.critical_path[-1].node if found.critical_path else None
        found.critical_path.append(Link(work.task.node, work.step, round(work.seconds, 6), after))


def _times(calls: list[Call], node: str, start: float, overlapped_start: float) -> Iterator[CallTimes]:
    for call, offset in waits.offsets(calls):
        times = (base + offset + more for base in (start, overlapped_start) for more in (0, call.seconds))
        begin, end, early_begin, early_end = (round(time, 6) for time in times)
        yield CallTimes(call.name, node, begin, end, early_begin, early_end, call.kind)
