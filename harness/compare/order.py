"""Whether a candidate does things in the original's order.

A replay answers any call at any time, so a port that charges before it approves can end in the very same
state. Order is therefore judged apart from state, and only here. It counts where the original is sure to keep
it, and not where the original's own threads race. There are five kinds:

- the calls that one task makes one after another;
- an Agno step and the steps that lead to it, which must not be branches of one `Parallel`;
- the branches of an Agno `Parallel`, whose result must not depend on which runs first;
- the graphs that one caller runs one after another;
- the step in which a call is made, or for a port with steps of its own, its side of each pause.

`within_steps` finds the first three, which compete by place with any other finding. `across_steps` finds the
last two. It looks up places of one trace in the other, so it is for traces that agree in all else.

A call's address is the indexes of its run, step and task, repeated for each nested graph, and then the number
of graphs that its task had run by then. A call outside any graph has only that last number.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from harness.compare.by_states import dependencies
from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.findings import Finding
from harness.compare.pairing import paired_runs
from harness.compare.points import AFTER
from harness.compare.reference import Reference
from harness.formats.outcome import Outcome
from harness.formats.port import BRANCH_ORDERS, Port
from harness.formats.recording import Call, named, with_inner_calls
from harness.formats.trace import Address, Place, Run, Step, Task, Trace
from harness.formats.workflow_trace import (
    AGNO,
    are_concurrent,
    is_conversation_result,
    is_hand_written,
    session_as_thread,
    stores_of,
)
from harness.values.agno_messages import with_messages_as_said
from harness.values.differences import show
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical

_SHOWN = 80  # characters of each value
_DOES_NOT_WAIT = (
    "the node does not wait for one that leads to it "
    "(they are in two branches of one Parallel, so neither waits for the other)"
)

_Made = list[tuple[Call, Place]]  # recorded calls, each with where the candidate made it, in that order


def other_schedules(run: Outcome, port: Port) -> dict[str, dict[str, Any]]:
    """The further replays that `run` needs if it has a Parallel, each as changes to its job."""
    steps = (step for _, one in run.trace.all_runs() if one.engine == AGNO for step in one.steps)
    if run.problems or not any(len(step.tasks) > 1 for step in steps):
        return {}
    schedules: dict[str, dict[str, Any]] = {
        f"run {order}": {"port": port.model_copy(update={"branch_order": order})}
        for order in BRANCH_ORDERS
        if order != port.branch_order
    }
    if run.made:
        schedules["wait for their calls at the same time"] = {"overlaps_branches": True}
    return schedules


def within_steps(
    reference: Reference, run: Outcome, reruns: Mapping[str, Outcome], options: CompareOptions
) -> Iterator[Finding]:
    yield from _swapped_calls(reference, run)
    yield from _swapped_calls_in_bodies(reference, run)
    yield from _steps_that_do_not_wait(reference.trace, run.trace, options.port)
    yield from itertools.islice(_racing_branches(run, reruns, options), 1)


def across_steps(reference: Reference, run: Outcome, port: Port) -> Finding | None:
    recorded = reference.recorded or reference.trace
    by_place = sorted(run.made, key=lambda one: one.place.address)
    made = [(reference.calls[one.position], one.place) for one in by_place]
    expected, actual = recorded.runs, run.trace.runs
    if port.compare == "writes" or is_hand_written(run.trace):
        made = _paired_by_order(made) if _are_sequential(expected, actual) else []
        overtaking = _overtaking_calls(made, actual) if port.compare == "steps" else ()
        return next(itertools.chain(_calls_across_a_pause(made, expected, actual), overtaking), None)
    if _swapped_graphs(recorded, reference.trace, is_renamed=False):
        return None  # the app's own order of graphs varies, and with it each call's place
    renamed = port.in_original_nodes(run.trace)
    if place := _swapped_graphs(reference.trace, renamed, is_renamed=bool(port.nodes)):
        return Finding("the graphs that the original runs one after another run in another order", place)
    return next(_calls_in_another_step(made, expected, renamed.runs), None)


# The calls of one task


def _swapped_calls(reference: Reference, run: Outcome) -> Iterator[Finding]:
    """Only an order that the baseline shares with the live run is the app's own."""
    steady = _calls_by_task(reference, reference.baseline) if reference.baseline else None
    for task, made in _calls_by_task(reference, run).items():
        recorded = sorted(made)
        if made != recorded and (steady is None or steady.get(task) == recorded):
            pairs = (
                (reference.calls[a], reference.calls[b])
                for a, b in zip(made, recorded, strict=True)
                if a != b
            )
            early, late = next(pairs)
            summary = (
                f"its call to {early.name} comes before one to {late.name} that the original makes first"
            )
            yield Finding(summary, late.place)


def _swapped_calls_in_bodies(reference: Reference, run: Outcome) -> Iterator[Finding]:
    calls = with_inner_calls(reference.calls) if run.reruns else []
    for position, made in ((rerun.position, rerun.made) for rerun in run.reruns):
        inner = [calls[one.position] for one in made]
        if not any(call.overlaps or call.spawn_path != inner[0].spawn_path for call in inner):
            for early, late in itertools.pairwise(made):
                if early.position > late.position:
                    swap = f"{calls[early.position].name} before {calls[late.position].name}"
                    summary = f"{named(calls[position])} has changed, and now calls {swap}"
                    yield Finding(summary, calls[position].place)


def _calls_by_task(reference: Reference, run: Outcome) -> dict[str | None, list[int]]:
    """For each task that made no calls concurrently: their positions in the recording, as it made them."""
    concurrent = {
        one.place.task for one in run.made if one.spawn_path or reference.calls[one.position].overlaps
    }
    by_task: dict[str | None, list[int]] = {}
    for one in run.made:
        if one.place.task not in concurrent:
            by_task.setdefault(one.place.task, []).append(one.position)
    return by_task


# The branches of an Agno Parallel


def _steps_that_do_not_wait(expected: Trace, actual: Trace, port: Port) -> Iterator[Finding]:
    """A node waits for all that lead to it. One of many Sends waits only for its own sender."""
    for one in dependencies(expected, actual, port):
        beside = [node for node, task in one.predecessors if are_concurrent(task, one.task)]
        if beside and not (one.is_one_of_many and len(beside) < len(one.predecessors)):
            shown = (show(f"{word} {beside[0]}") for word in ("after", "beside"))
            yield Finding(_DOES_NOT_WAIT, one.place, "order", next(shown), next(shown))


def _racing_branches(
    run: Outcome, reruns: Mapping[str, Outcome], options: CompareOptions
) -> Iterator[Finding]:
    for schedule in other_schedules(run, options.port):
        for place, what in _differences_of_rerun(run, reruns[schedule], options):
            node = place.node and ", ".join(map(options.port.original_node, place.node.split(", ")))
            summary = f"the branches of a Parallel share session_state, and if they {schedule}, {what}"
            yield Finding(summary, Place([AFTER, AFTER], None, node))  # after all that the first run shows


def _differences_of_rerun(
    first: Outcome, other: Outcome, options: CompareOptions
) -> Iterator[tuple[Place, str]]:
    if other.no_result:
        yield Place([]), other.no_result
    yield from ((one.place, one.summary) for one in other.problems if one.kind != "unused")
    traces = (_outside_parallels(one.trace, options.port) for one in (first, other))
    if mismatch := Comparison(next(traces), next(traces), CompareOptions(options.rules)).first_mismatch():
        found, place = mismatch.difference, mismatch.place
        path = found.path if mismatch.part == "state" else f"{mismatch.part} {found.path}".strip()
        if mismatch.part == "state":
            run, step = place.address[:2]
            steps = (one.trace.runs[run].steps[step] for one in (first, other))
            place = Place(
                [], None, _writers(next(steps), next(steps), found.path, options.port) or place.node
            )
        yield place, f"{path} is {show(found.right)[:_SHOWN]} and not {show(found.left)[:_SHOWN]}"
    yield from ((one.place, one.summary) for one in other.problems)


def _outside_parallels(trace: Trace, port: Port) -> Trace:
    """In the original's fields, and without what lies inside a Parallel, where the order is bound to show."""

    def compared(state: Frozen) -> Frozen:
        if isinstance(state, list):
            return list(map(compared, state))
        state = port.in_original_fields(state)
        return (
            {key: state[key] for key in state if key not in port.added} if isinstance(state, dict) else state
        )

    def bare_step(step: Step) -> Step:
        tasks = [Task(task.node, None, stores=stores_of([task]), error=task.error) for task in step.tasks]
        tasks.sort(key=lambda task: (task.node, show([task.error, task.stores])))
        return Step(step.number, tasks, compared(step.state))

    def bare_run(run: Run) -> Run:
        thread = run.thread and session_as_thread(None, run.thread["latest"]["next"], has_db=True)
        steps = list(map(bare_step, run.steps))
        return Run(run.graph, "", [], None, steps, compared(run.output), run.error, thread)

    result = with_messages_as_said(trace.result)
    result = compared(result["states"] if is_conversation_result(result) else result)
    return Trace("", list(map(bare_run, trace.runs)), result, trace.error)


def _writers(one: Step, other: Step, path: str, port: Port) -> str:
    """The Agno steps that leave another value in the field at `path`."""
    digests = Digests()
    writes = [
        {
            (task.node, digests.of(value))
            for task in step.tasks
            for key, value in port.in_original_fields(task.writes or {}).items()
            if path == key or path.startswith((f"{key}.", f"{key}["))
        }
        for step in (one, other)
    ]
    return ", ".join(sorted({node for node, _ in writes[0] ^ writes[1]}))


# The graphs of one caller


def _swapped_graphs(expected: Trace, actual: Trace, *, is_renamed: bool) -> Place | None:
    """The first caller that runs two graphs one after the other in both traces, but in opposite orders."""
    for caller, pairs in paired_runs(expected, actual, is_renamed=is_renamed):
        latest: dict[tuple[int, int], int] = {}
        for one, other, position in pairs:
            if latest.get((one.sequence_id, other.sequence_id), 0) > position:
                return caller
            latest[one.sequence_id, other.sequence_id] = position
    return None


# The step of a call


def _calls_in_another_step(made: _Made, expected: list[Run], actual: list[Run]) -> Iterator[Finding]:
    for call, place in made:
        was, now = call.place, place.address
        is_early = now < was.address
        if (is_early or not _is_spawned(call)) and _are_ordered(
            was.address, now, expected, actual, call.spawn_path
        ):
            there = f"in step {was.step}, node {was.node}" if was.node else "outside the graph"
            when = "earlier" if is_early else "later"
            yield Finding(f"it calls {call.name} {when} than the original, which does so {there}", place)


def _calls_across_a_pause(made: _Made, expected: list[Run], actual: list[Run]) -> Iterator[Finding]:
    """A port with steps of its own may move a call, but not past a person's answer."""
    for call, place in made:
        was, now = _pauses_before(call.place, expected), _pauses_before(place, actual)
        if max(now) < min(was):
            yield Finding(f"it calls {call.name} before a pause, and the original only after it", place)
        elif min(now) > max(was) and not _is_spawned(call):
            yield Finding(f"it calls {call.name} after a pause, and the original before it", place)


def _overtaking_calls(made: _Made, actual: list[Run]) -> Iterator[Finding]:
    """Nor may an Agno port move it past the call of another step."""
    ahead: tuple[Call, Place] | None = None  # of those made so far, the one that the original makes last
    for call, place in ((call, place) for call, place in made if call.place.node and place.node):
        if ahead is None or call.place.address[:2] >= ahead[0].place.address[:2]:
            ahead = call, place
        elif not (_is_spawned(call) or _share_a_parallel(actual, ahead[1].address, place.address)):
            first = f"{call.name}, which the original calls first, in node {call.place.node}"
            yield Finding(f"it calls {ahead[0].name} before {first}", ahead[1])


def _paired_by_order(made: _Made) -> _Made:
    """Equal calls get each other's answers where no node's name tells them apart."""
    digests, equals = Digests(), dict[str, list[Call]]()
    keys = [digests.of([call.name, canonical(call.request)]) for call, _ in made]
    for key, (call, _) in zip(keys, made, strict=True):
        equals.setdefault(key, []).append(call)
    waiting = {key: iter(sorted(calls, key=lambda call: call.place.address)) for key, calls in equals.items()}
    return [(next(waiting[key]), place) for key, (_, place) in zip(keys, made, strict=True)]


def _share_a_parallel(runs: list[Run], one: Address, other: Address) -> bool:
    tasks = runs[one[0]].steps[one[1]].tasks
    return one[:2] == other[:2] and are_concurrent(tasks[one[2]], tasks[other[2]])


def _is_spawned(call: Call) -> bool:
    """A task that the app starts and does not wait for gets to its call whenever the loop lets it."""
    return any(isinstance(step, int) for step in call.spawn_path)


def _are_ordered(
    was: Address, now: Address, expected: list[Run], actual: list[Run], spawn_path: list[int | str]
) -> bool:
    """Whether one of two calls' addresses is sure to come before the other."""
    if not _are_sequential(expected, actual):
        return False
    if len(was) == len(now) == 1:
        # A graph on another spawn path of the original, such as a sibling tool's, begins whenever it gets to.
        return any(
            run.spawn_path == spawn_path for run in expected[min(was[0], now[0]) : max(was[0], now[0])]
        )
    if len(was) == 1 or len(now) == 1:
        return _runs_at(was).isdisjoint(_runs_at(now))
    if was[:3] != now[:3]:
        return was[:2] != now[:2]
    one, other = (runs[now[0]].steps[now[1]].tasks[now[2]] for runs in (expected, actual))
    return one.node == other.node and _are_ordered(was[3:], now[3:], one.runs, other.runs, spawn_path)


def _are_sequential(expected: list[Run], actual: list[Run]) -> bool:
    return not any(run.sequence_id for run in (*expected, *actual))


def _runs_at(address: Address) -> set[int]:
    """An address outside the graphs counts those that have begun, so it borders on two of them."""
    return {address[0]} if len(address) > 1 else {max(address[0] - 1, 0), address[0]}


def _pauses_before(place: Place, runs: list[Run]) -> set[int]:
    return {sum(run.is_paused for run in runs[:index]) for index in _runs_at(place.address)}
