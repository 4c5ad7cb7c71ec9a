"""Fields that a port's state has by its nature, and that say nothing of what the app does."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from harness.compare.points import Point, as_fields
from harness.formats.port import Port
from harness.formats.trace import Run, Trace
from harness.values.frozen import TAG, Digests, Frozen
from harness.values.paths import items_of, with_items

# The stream modes whose events are a state, or a node's share of one.
_MODES_OF_STATES = ("values", "updates", "checkpoints", "task starts", "task ends")


class ExtraFields:
    """Only a state loses fields, and never one that the original has at the same point."""

    def __init__(self, actual: Trace, port: Port) -> None:
        runs = [run for _, run in actual.all_runs()]
        self._uncounted = {name for run in runs for name in run.bookkeeping}.union(port.added)
        self._digests, self._bookkeeping_in = Digests(), bookkeeping_finder(actual)
        self._defaults = {
            (key, self._digests.of(value))
            for run in runs
            for key, value in port.in_original_fields(run.defaults).items()
        }
        # A sync call or a plain dataclass gives a workflow's state without its bookkeeping.
        self._managed_states: dict[frozenset[str], list[dict[str, Frozen]]] = {}
        for run in runs:
            for state in map(port.in_original_fields, _states(run) if run.bookkeeping else ()):
                self._managed_states.setdefault(frozenset(state.keys() - run.bookkeeping), []).append(state)
        # For each value that an uncounted field has had: the fields of the states that it was in.
        self._fields_beside: dict[tuple[str, str], set[frozenset[str]]] = {}
        for state in (state for run in runs for state in _states(run)) if self._uncounted else ():
            fields = frozenset(port.in_original_fields(state).keys() - {TAG})
            for held in self._uncounted_in(state):
                self._fields_beside.setdefault(held, set()).add(fields)

    def removed(self, expected: list[Point], actual: list[Point]) -> list[Point]:
        if not (self._uncounted or self._defaults):
            return actual
        cut = [
            right._replace(
                value=self._without_extras(right.value, left.value, right.part, _is_of_states(right))
            )
            if left.nature == right.nature == "state" and left.part == right.part
            else right
            for left, right in zip(expected, actual, strict=False)
        ]
        return cut + actual[len(cut) :]

    def _without_extras(self, value: Frozen, original: Frozen, part: str, is_a_state: bool) -> Frozen:
        """`is_a_state` is what its place says. Elsewhere, as in `{"final": state}`, its contents tell."""
        if (items := items_of(value)) is not None:  # such as the results of several turns
            pairs = zip(items, [*(items_of(original) or ()), *[None] * len(items)], strict=False)
            return with_items(value, [self._without_extras(*pair, part, is_a_state) for pair in pairs])
        if not (isinstance(value, dict) and isinstance(original, dict)):
            return value
        extra: set[str] = set()
        if is_a_state or self._is_a_state(value):
            extra = self._uncounted & value.keys()
        # Only a node's input and a workflow's whole state show defaults.
        if part == "input" or (part not in ("writes", "graph input") and self._is_managed(value)):
            extra |= {key for key, held in value.items() if (key, self._digests.of(held)) in self._defaults}
        return {
            key: self._without_extras(held, original.get(key), part, True) if self._is_a_state(held) else held
            for key, held in value.items()
            if key in original or key not in extra
        }

    def _is_a_state(self, value: Frozen) -> bool:
        """Whether it has all the fields of a state of the run, and the same in an uncounted one."""
        return bool(self._bookkeeping_in(value)) or (
            isinstance(value, dict)
            and any(
                fields <= value.keys()
                for held in self._uncounted_in(value)
                for fields in self._fields_beside.get(held, ())
            )
        )

    def _is_managed(self, value: dict[str, Frozen]) -> bool:
        alike, digest = self._managed_states.get(frozenset(value), ()), self._digests.of
        return bool(self._bookkeeping_in(value)) or any(
            all(digest(held) == digest(state[key]) for key, held in value.items()) for state in alike
        )

    def _uncounted_in(self, state: Frozen) -> list[tuple[str, str]]:
        return [(key, self._digests.of(state[key])) for key in self._uncounted & state.keys()]


def bookkeeping_finder(trace: Trace) -> Callable[[Frozen], frozenset[str]]:
    """Gives the keys of a value that a state manager keeps; none unless it has all of some manager's.

    A key such as `__state_version__` is no field of the state's class, so the app's own copies lack it.
    """
    kinds = {frozenset(run.bookkeeping) for _, run in trace.all_runs() if run.bookkeeping}
    kinds |= {frozenset(name for name in kind if not name.startswith("__")) for kind in kinds}

    def found_in(value: Frozen) -> frozenset[str]:
        keys = value.keys() if isinstance(value, dict) else set()
        return frozenset[str]().union(*(kind for kind in kinds if kind <= keys))

    return found_in


def without_bookkeeping(expected: Trace, points: list[Point]) -> list[Point]:
    """An original that has an `AgnoState` itself keeps times in it, which no two runs share."""
    bookkeeping_in = bookkeeping_finder(expected)

    def cut(value: Frozen) -> Frozen:
        if not isinstance(value, dict):
            return list(map(cut, value)) if isinstance(value, list) else value
        left_out = bookkeeping_in(value)
        return {key: cut(held) for key, held in value.items() if key not in left_out}

    is_managed = any(run.bookkeeping for _, run in expected.all_runs())
    return [one._replace(value=cut(one.value)) for one in points] if is_managed else points


def _is_of_states(point: Point) -> bool:
    return point.note in _MODES_OF_STATES if point.part == "stream" else point.part != "result"


def _states(run: Run) -> Iterator[Frozen]:
    held = [run.output, run.thread and run.thread["latest"]["values"], *(step.state for step in run.steps)]
    return (state for state in map(as_fields, held) if isinstance(state, dict))
