"""Whether a candidate does things in the original's order.

A replay answers any call at any time, so a port that charges before it approves can end in the very same
state. Order is therefore judged apart from state, and only here. It counts where the original is sure to keep
it, and not where the original's own threads race. There are four kinds:

- an Agno step and the steps that lead to it, which must not be branches of one `Parallel`;
- the branches of an Agno `Parallel`, whose result must not depend on which runs first;
- the calls and graph runs of which one waits for the other, by whatever means (see `precedence`);
- the step in which a call is made, or for a port with steps of its own, its side of each pause.

`within_steps` finds the first two, which compete by place with any other finding. `across_steps` finds the
last two. It looks up places of one trace in the other, so it is for traces that agree in all else.

A call's address is the indexes of its run, step and task, repeated for each nested graph, and then the number
of graphs that its task had run by then. A call outside any graph has only that last number.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from harness.compare.by_states import dependencies
from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.findings import Finding
from harness.compare.pairing import has_moved_runs, in_order_of, opening
from harness.compare.precedence import Deed, Timeline, overtakings
from harness.compare.reference import Reference
from harness.formats import overlap
from harness.formats.outcome import Made, Outcome
from harness.formats.port import BRANCH_ORDERS, Port
from harness.formats.recording import Call, named, with_inner_calls
from harness.formats.trace import (
    AFTER,
    NESTING,
    TASK_CALL,
    Address,
    Place,
    Run,
    Span,
    Step,
    Task,
    Trace,
    nested_prefix,
)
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
_NODES_SHOWN = 3  # to name a graph by
_DOES_NOT_WAIT = (
    "the node does not wait for one that leads to it "
    "(they are in two branches of one Parallel, so neither waits for the other)"
)

_Made = list[tuple[Call, Place]]  # recorded calls, each with where the candidate made it, in that order
_Runs = list[tuple[Run, Place]]  # each with its caller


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
    reference: Reference, run: Outcome, reruns: Mapping[str, Outcome] | None, options: CompareOptions
) -> Iterator[Finding]:
    """With `reruns` None, a race is not looked for."""
    yield from _steps_that_do_not_wait(reference.trace, run.trace, options.port)
    if reruns is not None:
        yield from itertools.islice(_racing_branches(run, reruns, options), 1)


def across_steps(
    reference: Reference, run: Outcome, port: Port, *, is_same_app: bool = False
) -> Finding | None:
    """With `is_same_app`, the candidate is the scenario's own target."""
    recorded = reference.recorded or reference.trace
    by_place = sorted(run.made, key=lambda one: one.place.address)
    made = [(reference.calls[one.position], one.place) for one in by_place]
    expected, actual = recorded.runs, run.trace.runs
    if port.compare == "writes" or is_hand_written(run.trace):
        made = _paired_by_order(made) if _are_sequential(expected, actual) else []
        overtaking = _overtaking_calls(made, actual) if port.compare == "steps" else ()
        not_waiting = _not_waiting(reference, run, None, is_same_app)
        return next(
            itertools.chain(_calls_across_a_pause(made, expected, actual), overtaking, not_waiting), None
        )
    not_waiting = _not_waiting(reference, run, port, is_same_app)
    renamed = port.in_original_nodes(run.trace)
    if any(
        has_moved_runs(recorded, trace, is_renamed=bool(port.nodes)) for trace in (reference.trace, renamed)
    ):
        return next(not_waiting, None)  # graphs have changed places, and with them each call
    made = [(_as_the_baseline_made(reference, one.position), one.place) for one in by_place]
    return next(itertools.chain(_calls_in_another_step(made, expected, renamed.runs), not_waiting), None)


# What waits for what


def _not_waiting(
    reference: Reference, run: Outcome, port: Port | None, is_same_app: bool
) -> Iterator[Finding]:
    """`port` is None if it has graphs and steps of its own. Calls are numbered first, and then runs."""
    calls = with_inner_calls(reference.calls)
    recorded = reference.recorded or reference.trace
    runs = _runs(recorded) if port else []

    def timeline(trace: Trace, made: Iterable[Made]) -> Timeline:
        deeds = {one.position: Deed(one.span, one.place) for one in made if one.span}
        paired = _runs_in_order_of(recorded, trace, port) if port else []
        for number, (_, (one, caller)) in enumerate(zip(runs, paired, strict=False), len(calls)):
            if one.span:
                deeds[number] = Deed(one.span, caller)
        return Timeline(trace.moments, deeds)

    def likeness(number: int) -> str:
        if number < len(calls):
            return Digests().of([calls[number].name, canonical(calls[number].request)])
        return opening(runs[number - len(calls)][0])

    def name(number: int) -> str:
        if number < len(calls):
            return f"call to {named(calls[number])}"
        nodes = ", ".join(runs[number - len(calls)][0].nodes[:_NODES_SHOWN])
        return f"run of the graph with {nodes}"

    plans = [overlap.loads(text).may_overtake() for text in run.overlap.plans]

    def is_planned(first: int, second: int, deeds: Mapping[int, Deed]) -> bool:
        """Whether an overlap plan lists both, in stages that it runs side by side."""
        nodes = [(deeds[number].place.node or "").partition(NESTING)[0] for number in (first, second)]
        labels = [overlap.label_of(calls[one]) if one < len(calls) else None for one in (first, second)]
        is_one_run = deeds[first].place.address[:1] == deeds[second].place.address[:1]
        return is_one_run and any(allows(nodes[0], labels[0], nodes[1], labels[1]) for allows in plans)

    baselines = filter(None, (reference.baseline, *reference.further_baselines))
    originals = [timeline(one.trace, _all_made(one)) for one in baselines if one.trace.moments]
    live = timeline(recorded, (Made(position, call.place, call.span) for position, call in enumerate(calls)))
    candidate = timeline(port.in_original_nodes(run.trace) if port else run.trace, _all_made(run))
    if recorded.moments:
        # A baseline skips the bodies that a port has to run.
        groups = [[*originals, live], [_only(live, range(len(reference.calls), len(calls)))]]
    else:
        groups = [originals or [_without_moments(calls, runs, candidate)]]
    for group in groups:
        found = overtakings(group, candidate, likeness, is_same_app=is_same_app, is_restructured=not port)
        for first, second, is_swapped in found:
            if is_planned(first, second, group[-1].deeds):
                continue
            verb = "comes before" if is_swapped else "does not wait for"
            summary = f"its {name(second)} {verb} its {name(first)}, which the original waits for"
            yield Finding(summary, group[-1].deeds[second].place, may_be_chance=True)


def _all_made(run: Outcome) -> list[Made]:
    return [*run.made, *(one for rerun in run.reruns for one in rerun.made)]


def _only(timeline: Timeline, numbers: range) -> Timeline:
    return Timeline(timeline.moments, {n: deed for n, deed in timeline.deeds.items() if n in numbers})


def _without_moments(calls: list[Call], runs: _Runs, candidate: Timeline) -> Timeline:
    """What formats 1 and 2 tell: the order of a task that makes no calls concurrently, and of a sequence."""
    spawning = {
        deed.place.task for n, deed in candidate.deeds.items() if n < len(calls) and deed.span.is_spawned
    }
    spawning |= {
        deed.place.task
        for deed in candidate.deeds.values()
        if not all(str(step).startswith(TASK_CALL) for step in deed.span.spawn_path)  # see `overlaps`
    }
    concurrent = spawning | {call.place.task for call in calls if call.overlaps}
    chains: list[tuple[Hashable, Place]] = [
        (object() if call.place.task in concurrent else call.place.task, call.place) for call in calls
    ]
    chains += [((*caller.address[:-1], one.sequence_id), caller) for one, caller in runs]
    moments, latest = list[list[int]](), dict[Hashable, int]()
    for moment, (chain, _) in enumerate(chains, 1):
        moments.append([latest[chain]] if chain in latest else [])
        latest[chain] = moment
    return Timeline(moments, {n: Deed(Span(n + 1, n + 1), place) for n, (_, place) in enumerate(chains)})


def _runs_in_order_of(expected: Trace, actual: Trace, port: Port) -> _Runs:
    return _runs(in_order_of(expected, actual, is_renamed=bool(port.nodes)))


def _runs(trace: Trace) -> _Runs:
    def below(runs: list[Run], caller: Place) -> Iterator[tuple[Run, Place]]:
        prefix = nested_prefix(caller.node) if caller.node else ""
        for index, run in enumerate(runs):
            yield run, dataclasses.replace(caller, address=[*caller.address, index])
            for number, step in enumerate(run.steps):
                for position, task in enumerate(step.tasks):
                    address = [*caller.address, index, number, position]
                    yield from below(task.runs, Place(address, step.number, prefix + task.node, str(address)))

    return list(below(trace.runs, Place([])))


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


# The step of a call


def _as_the_baseline_made(reference: Reference, position: int) -> Call:
    """An old recording does not say whether a lone call was spawned."""
    call = reference.calls[position]
    if call.span or reference.baseline is None:
        return call
    spans = (one.span for one in reference.baseline.made if one.position == position)
    return dataclasses.replace(call, span=next(spans, None))


def _calls_in_another_step(made: _Made, expected: list[Run], actual: list[Run]) -> Iterator[Finding]:
    for call, place in made:
        was, now = call.place, place.address
        is_early = now < was.address
        if not _may_move(call, is_early=is_early) and _are_ordered(was.address, now, expected, actual, call):
            there = f"in step {was.step}, node {was.node}" if was.node else "outside the graph"
            when = "earlier" if is_early else "later"
            yield Finding(f"it calls {call.name} {when} than the original, which does so {there}", place)


def _calls_across_a_pause(made: _Made, expected: list[Run], actual: list[Run]) -> Iterator[Finding]:
    """A port with steps of its own may move a call, but not past a person's answer."""
    for call, place in made:
        was, now = _pauses_before(call.place, expected), _pauses_before(place, actual)
        if max(now) < min(was) and not _may_move(call, is_early=True):
            yield Finding(f"it calls {call.name} before a pause, and the original only after it", place)
        elif min(now) > max(was) and not _may_move(call, is_early=False):
            yield Finding(f"it calls {call.name} after a pause, and the original before it", place)


def _overtaking_calls(made: _Made, actual: list[Run]) -> Iterator[Finding]:
    """Nor may an Agno port move it past the call of another step."""
    ahead: tuple[Call, Place] | None = None  # of those made so far, the one that the original makes last
    for call, place in ((call, place) for call, place in made if call.place.node and place.node):
        if ahead is None or call.place.address[:2] >= ahead[0].place.address[:2]:
            ahead = call, place
        elif not (
            _may_move(call, is_early=False) or _share_a_parallel(actual, ahead[1].address, place.address)
        ):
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


def _may_move(call: Call, *, is_early: bool) -> bool:
    """What the app spawns gets to its call whenever it may, though not before the task that started it."""
    path = call.span.spawn_path if call.span else call.spawn_path
    if any(isinstance(step, int) for step in path):
        return not is_early or call.place.task is None
    # It has outlived that task, so even its recorded place is down to timing.
    return call.span is not None and call.span.is_spawned


def _are_ordered(was: Address, now: Address, expected: list[Run], actual: list[Run], call: Call) -> bool:
    """Whether one of two calls' addresses is sure to come before the other."""
    if not _are_sequential(expected, actual):
        return False
    if len(was) == len(now) == 1:
        # The side of a graph that its caller runs. With moments, `precedence` knows better.
        between = expected[min(was[0], now[0]) : max(was[0], now[0])]
        return call.span is None and any(run.spawn_path == call.spawn_path for run in between)
    if len(was) == 1 or len(now) == 1:
        return _runs_at(was).isdisjoint(_runs_at(now))
    if was[:3] != now[:3]:
        return was[:2] != now[:2]
    one, other = (runs[now[0]].steps[now[1]].tasks[now[2]] for runs in (expected, actual))
    return one.node == other.node and _are_ordered(was[3:], now[3:], one.runs, other.runs, call)


def _are_sequential(expected: list[Run], actual: list[Run]) -> bool:
    return not any(run.sequence_id for run in (*expected, *actual))


def _runs_at(address: Address) -> set[int]:
    """An address outside the graphs counts those that have begun, so it borders on two of them."""
    return {address[0]} if len(address) > 1 else {max(address[0] - 1, 0), address[0]}


def _pauses_before(place: Place, runs: list[Run]) -> set[int]:
    return {sum(run.is_paused for run in runs[:index]) for index in _runs_at(place.address)}
