"""Fields that one side's state has by its nature, and that say nothing of what the app does."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from harness.compare.mapping import Port
from harness.compare.paths import items_of, with_items
from harness.compare.points import Point
from harness.trace import Trace
from harness.values.frozen import TAG, Digests, Frozen


class Surplus(NamedTuple):
    bookkeeping: frozenset[str]  # an AgnoState's own
    added: frozenset[str]  # that the scenario says only the port has
    defaults: list[dict[str, Frozen]]  # of each class; a dict lacks a key that nobody has written

    @classmethod
    def of(cls, trace: Trace, port: Port) -> Surplus:
        runs = [run for _, run in trace.all_runs()]
        return cls(
            frozenset(name for run in runs for name in run.bookkeeping),
            frozenset(port.added),
            [port.in_original_fields(run.defaults) for run in runs if run.defaults],
        )


def without_surplus(
    left: list[Point], right: list[Point], expected: Surplus, actual: Surplus
) -> tuple[list[Point], list[Point]]:
    """A field that the other side has as the app's own is never dropped."""
    if not (expected.bookkeeping or any(actual)):
        return left, right
    digests, left, right = Digests(), left.copy(), right.copy()

    def is_default(key: str, value: Frozen) -> bool:
        return any(key in known and digests.of(known[key]) == digests.of(value) for known in actual.defaults)

    for index, (ours, theirs) in enumerate(zip(left, right, strict=False)):
        if not ours.nature == theirs.nature == "state" or ours.part != theirs.part:
            continue
        is_written = ours.part in ("writes", "graph input")

        def is_surplus(key: str, value: Frozen, is_written: bool = is_written) -> bool:
            return key in actual.bookkeeping | actual.added or (not is_written and is_default(key, value))

        kept = _less(ours.value, None, lambda key, _: key in expected.bookkeeping)
        cut = _less(theirs.value, kept, is_surplus)
        if ours.part == "result":  # such as all the events of a workflow's stream
            kept, cut = _less_within(kept, expected.bookkeeping), _less_within(cut, actual.bookkeeping)
        left[index], right[index] = ours._replace(value=kept), theirs._replace(value=cut)
    return left, right


def _less(state: Frozen, other: Frozen, is_surplus: Callable[[str, Frozen], bool]) -> Frozen:
    if (items := items_of(state)) is not None:  # such as the results of several turns
        others = [*(items_of(other) or ()), *[None] * len(items)]
        return with_items(state, [_less(*pair, is_surplus) for pair in zip(items, others, strict=False)])
    if not isinstance(state, dict):
        return state
    own = other if isinstance(other, dict) else ()
    return {
        key: value for key, value in state.items() if key in own or key == TAG or not is_surplus(key, value)
    }


def _less_within(value: Frozen, bookkeeping: frozenset[str]) -> Frozen:
    if not bookkeeping or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_less_within(item, bookkeeping) for item in value]
    dropped = bookkeeping if bookkeeping <= value.keys() else ()
    return {key: _less_within(item, bookkeeping) for key, item in value.items() if key not in dropped}
