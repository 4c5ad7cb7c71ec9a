"""What a candidate does out of turn. A replay answers any call at any time, so no state need show it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from harness.check.verdict import Finding
from harness.compare.pairing import first_swap
from harness.formats.outcome import Outcome
from harness.formats.port import Port
from harness.formats.recording import Call
from harness.formats.trace import Place, Run, Trace
from harness.formats.workflow_trace import are_side_by_side, is_hand_written
from harness.values.frozen import Digests
from harness.values.ids import canonical

_Made = list[tuple[Call, Place]]  # recorded calls, each with where the candidate made it, in that order


def out_of_turn(
    calls: list[Call], recorded: Trace, reference: Trace, outcome: Outcome, port: Port
) -> Finding | None:
    """For a candidate whose trace and ledger have nothing wrong with them."""
    in_order = sorted(outcome.made, key=lambda one: one.place.address)
    made, ours, theirs = (
        [(calls[one.position], one.place) for one in in_order],
        recorded.runs,
        outcome.trace.runs,
    )
    if port.compare == "writes" or is_hand_written(outcome.trace):
        made = _paired_by_order(made) if _are_in_turn(ours, theirs) else []
        overtaking = _overtaking(made, theirs) if port.compare == "steps" else ()
        return next(itertools.chain(_across_a_pause(made, ours, theirs), overtaking), None)
    if first_swap(recorded, reference, is_renamed=False):
        return None  # the app's own order of graphs varies, and with it each call's place
    actual = port.in_original_nodes(outcome.trace)
    if place := first_swap(reference, actual, is_renamed=bool(port.nodes)):
        return Finding("the graphs that the original runs one after another run in another order", place)
    return next(_in_another_step(made, ours, actual.runs), None)


def _in_another_step(made: _Made, ours: list[Run], theirs: list[Run]) -> Iterator[Finding]:
    for call, place in made:
        was, now = call.place, place.address
        is_early = now < was.address
        if (is_early or not _is_forked(call)) and _lie_apart(was.address, now, ours, theirs, call.spawn_path):
            there = f"in step {was.step}, node {was.node}" if was.node else "outside the graph"
            when = "earlier" if is_early else "later"
            yield Finding(f"it calls {call.name} {when} than the original, which does so {there}", place)


def _across_a_pause(made: _Made, ours: list[Run], theirs: list[Run]) -> Iterator[Finding]:
    """A port with steps of its own may move a call, but not past a person's answer."""
    for call, place in made:
        was, now = _pauses_before(call.place, ours), _pauses_before(place, theirs)
        if max(now) < min(was):
            yield Finding(f"it calls {call.name} before a pause, and the original only after it", place)
        elif min(now) > max(was) and not _is_forked(call):
            yield Finding(f"it calls {call.name} after a pause, and the original before it", place)


def _overtaking(made: _Made, theirs: list[Run]) -> Iterator[Finding]:
    """Nor may an Agno port move it past the call of another step."""
    ahead: tuple[Call, Place] | None = None  # of those made so far, the one that the original makes last
    for call, place in ((call, place) for call, place in made if call.place.node and place.node):
        if ahead is None or call.place.address[:2] >= ahead[0].place.address[:2]:
            ahead = call, place
        elif not (_is_forked(call) or _share_a_parallel(theirs, ahead[1].address, place.address)):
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


def _share_a_parallel(runs: list[Run], one: list[int], other: list[int]) -> bool:
    tasks = runs[one[0]].steps[one[1]].tasks
    return one[:2] == other[:2] and are_side_by_side(tasks[one[2]], tasks[other[2]])


def _is_forked(call: Call) -> bool:
    """A task that the app starts and does not wait for gets to its call whenever the loop lets it."""
    return any(isinstance(step, int) for step in call.spawn_path)


def _lie_apart(
    was: list[int], now: list[int], ours: list[Run], theirs: list[Run], lane: list[int | str]
) -> bool:
    """Whether one of two calls' addresses is sure to come before the other."""
    if not _are_in_turn(ours, theirs):
        return False
    if len(was) == len(now) == 1:
        # A graph in another lane of the original, such as a sibling tool's, begins whenever it gets to.
        return any(run.spawn_path == lane for run in ours[min(was[0], now[0]) : max(was[0], now[0])])
    if len(was) == 1 or len(now) == 1:
        return _runs_at(was).isdisjoint(_runs_at(now))
    if was[:3] != now[:3]:
        return was[:2] != now[:2]
    one, other = (runs[now[0]].steps[now[1]].tasks[now[2]] for runs in (ours, theirs))
    return one.node == other.node and _lie_apart(was[3:], now[3:], one.runs, other.runs, lane)


def _are_in_turn(ours: list[Run], theirs: list[Run]) -> bool:
    return not any(run.sequence_id for run in (*ours, *theirs))


def _runs_at(address: list[int]) -> set[int]:
    """An address outside the graphs counts those that have begun, so it borders on two of them."""
    return {address[0]} if len(address) > 1 else {max(address[0] - 1, 0), address[0]}


def _pauses_before(place: Place, runs: list[Run]) -> set[int]:
    return {sum(run.is_paused for run in runs[:index]) for index in _runs_at(place.address)}
