"""Fields that a port's state has by its nature, and that say nothing of what the app does."""

from __future__ import annotations

from harness.compare.mapping import Port
from harness.compare.paths import items_of, with_items
from harness.compare.points import Point
from harness.trace import Trace
from harness.values.frozen import Digests, Frozen


class Surplus:
    """A field that the original has at the same point is never dropped."""

    def __init__(self, actual: Trace, port: Port) -> None:
        runs = [run for _, run in actual.all_runs()]
        self._bookkeeping = {name for run in runs for name in run.bookkeeping}
        self._uncounted = self._bookkeeping.union(port.added)
        self._digests = Digests()
        self._defaults = {
            (key, self._digests.of(value))
            for run in runs
            for key, value in port.in_original_fields(run.defaults).items()
        }

    def removed(self, expected: list[Point], actual: list[Point]) -> list[Point]:
        if not (self._uncounted or self._defaults):
            return actual
        cut = [
            theirs._replace(value=self._less(theirs.value, ours.value, theirs.part))
            if ours.nature == theirs.nature == "state" and ours.part == theirs.part
            else theirs
            for ours, theirs in zip(expected, actual, strict=False)
        ]
        return cut + actual[len(cut) :]

    def _less(self, state: Frozen, original: Frozen, part: str) -> Frozen:
        if (items := items_of(state)) is not None:  # such as the results of several turns
            pairs = zip(items, [*(items_of(original) or ()), *[None] * len(items)], strict=False)
            return with_items(state, [self._less(*pair, part) for pair in pairs])
        if not (isinstance(state, dict) and isinstance(original, dict)):
            return state
        # Elsewhere than in a node's input, a dict that is not a workflow's state is the app's own data.
        has_defaults = part == "input" or (part not in ("writes", "graph input") and self._is_a_state(state))
        return {
            key: self._less(value, original.get(key), part) if self._is_a_state(value) else value
            for key, value in state.items()
            if key in original
            or not (
                key in self._uncounted or (has_defaults and (key, self._digests.of(value)) in self._defaults)
            )
        }

    def _is_a_state(self, value: Frozen) -> bool:
        """As within a result of `{"final": state}`."""
        return bool(self._bookkeeping) and isinstance(value, dict) and self._bookkeeping <= value.keys()
