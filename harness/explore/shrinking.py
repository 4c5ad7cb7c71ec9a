"""Making a variation smaller while something still holds of it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from hypothesis import strategies

from harness.explore import drawing
from harness.explore.hints import is_number
from harness.explore.variations import Change, Choice, Variation, value_at

Holds = Callable[[Variation], bool]

_VISITS_TRIED = 3


def halved(variation: Variation, holds: Holds) -> Variation:
    """Quick, and enough where one change of many did it."""
    while len(variation) > 1:
        middle = len(variation) // 2
        if (half := next(filter(holds, (variation[middle:], variation[:middle])), None)) is None:
            break
        variation = half
    return variation


def shrunk(variation: Variation, choices: Sequence[Choice], holds: Holds) -> Variation:
    """With the fewest changes, each at one call if that will do, and numbers near the recorded ones."""
    whole = halved(variation, holds)
    if len(whole) > 1:
        # Most are kept in a first draw, so that the search soon has an example to shrink.
        kept = strategies.tuples(*[strategies.integers(0, 4 * len(whole))] * len(whole))
        subsets = kept.map(lambda flags: tuple(itertools.compress(whole, flags)))
        whole = drawing.smallest(subsets, lambda subset: bool(subset) and holds(subset), whole)
    changes = list(whole)
    for index, change in enumerate(whole):

        def holds_with(other: Change, index: int = index) -> bool:
            return holds((*changes[:index], other, *changes[index + 1 :]))

        visits = [one for one in choices if one.site == change.site and change.key in (None, one.key)]
        if change.key is None:
            single = (dataclasses.replace(change, key=one.key) for one in visits[:_VISITS_TRIED])
            changes[index] = next(filter(holds_with, single), change)
        if visits:
            changes[index] = _nearest(changes[index], value_at(visits[0].answer, change.path), holds_with)
    return tuple(changes)


def _nearest(change: Change, old: float, holds: Callable[[Change], bool]) -> Change:
    if not (is_number(old) and is_number(change.value)):
        return change
    is_whole = float(old).is_integer() and float(change.value).is_integer()
    step = (1 if is_whole else 0.01) * (1 if change.value > old else -1)
    steps = max(1, round((change.value - old) / step))

    def after(count: int) -> Change:
        value = change.value if count == steps else type(change.value)(round(old + count * step, 6))
        return dataclasses.replace(change, value=value)

    if steps == 1 or not holds(after(steps - 1)):  # as where the code itself has named the number
        return change
    return after(drawing.smallest(strategies.integers(1, steps), lambda count: holds(after(count)), steps))
