"""What a candidate does out of turn. A replay answers any call at any time, so no state need show it."""

from __future__ import annotations

from collections.abc import Iterator

from harness.compare.by_states import is_hand_written
from harness.compare.mapping import Port
from harness.compare.pairing import first_swap
from harness.engines.job import Outcome
from harness.replay.recording import Call
from harness.trace import Place, Run, Trace
from harness.verdict import Finding


def out_of_turn(
    calls: list[Call], recorded: Trace, reference: Trace, outcome: Outcome, port: Port
) -> Finding | None:
    """For a candidate whose trace and ledger have nothing wrong with them."""
    has_same_steps = port.compare == "steps" and not is_hand_written(outcome.trace)
    actual = port.in_original_nodes(outcome.trace) if has_same_steps else outcome.trace
    if has_same_steps:
        if first_swap(recorded, reference, is_renamed=False):
            return None  # the app's own order of graphs varies, and with it each call's place
        if place := first_swap(reference, actual, is_renamed=bool(port.nodes)):
            return Finding("the graphs that the original runs one after another run in another order", place)
    return next(_moved_calls(calls, recorded, actual, outcome, has_same_steps), None)


def _moved_calls(
    calls: list[Call], recorded: Trace, actual: Trace, outcome: Outcome, has_same_steps: bool
) -> Iterator[Finding]:
    pauses = [_pauses_before(trace.runs) for trace in (recorded, actual)]
    is_in_turn = _are_in_turn(recorded.runs, actual.runs)
    for made in sorted(outcome.made, key=lambda made: made.place.address):
        call = calls[made.position]
        was, now = call.place.address, made.place.address
        if has_same_steps:
            is_early, is_moved = now < was, _lie_apart(was, now, recorded.runs, actual.runs)
            when = f"{'earlier' if is_early else 'later'} than the original, which makes it {_in(call.place)}"
        else:
            before, after = pauses[0][was[0]], pauses[1][now[0]]
            is_early, is_moved = after < before, is_in_turn and after != before
            when = f"on the other side of a pause: the original makes it {'after' if is_early else 'before'}"
        # A task that the app starts and does not wait for gets to its call whenever the loop lets it.
        is_forked = any(isinstance(step, int) for step in call.lane)
        if is_moved and (is_early or not is_forked):
            yield Finding(f"it calls {call.name} {when}", made.place)


def _lie_apart(was: list[int], now: list[int], ours: list[Run], theirs: list[Run]) -> bool:
    """Whether one of two calls' addresses is sure to come before the other."""
    if not _are_in_turn(ours, theirs):
        return False
    if len(was) == 1 or len(now) == 1:
        # An address outside the graphs counts those that have begun, so it borders on two of them.
        outside, other = sorted((was, now), key=len)
        return other[0] not in ((outside[0],) if len(other) == 1 else (outside[0] - 1, outside[0]))
    if was[:2] != now[:2]:
        return True
    one, another = (runs[at[0]].steps[at[1]].tasks[at[2]] for runs, at in ((ours, was), (theirs, now)))
    is_same_task = (was[2], one.node) == (now[2], another.node)
    return is_same_task and _lie_apart(was[3:], now[3:], one.runs, another.runs)


def _are_in_turn(ours: list[Run], theirs: list[Run]) -> bool:
    return not any(run.strand for run in (*ours, *theirs))


def _pauses_before(runs: list[Run]) -> list[int]:
    """For each run, and for the end. An edit of a paused thread is no further pause."""
    counts, was_paused = [0], False
    for run in runs:
        counts.append(counts[-1] + (run.is_paused and bool(run.steps or not was_paused)))
        was_paused = run.is_paused
    return counts


def _in(place: Place) -> str:
    return f"in step {place.step}, node {place.node}" if place.node else "outside the graph"
