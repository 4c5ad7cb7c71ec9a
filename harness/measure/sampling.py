"""How many rounds are timed: until every side's median is settled, or the time is up."""

from __future__ import annotations

import math
from collections.abc import Sequence
from time import perf_counter

from harness.measure.interleaver import Interleaver

_FEWEST_ROUNDS = 5  # below this, quartiles mean nothing
_MOST_ROUNDS = 200
# A few rounds, or a single turn's, may agree by chance.
_FEWEST_TO_SETTLE, _SHARE_TO_SETTLE = 15, 0.2
_PRECISION = 0.03  # of a settled median, either way


class Sampling:
    """The pace of one series of rounds, which has `seconds` of this side's turns."""

    def __init__(self, interleaver: Interleaver, seconds: float) -> None:
        self._interleaver, self._seconds = interleaver, seconds
        self._spent, self._began = 0.0, perf_counter()

    def wants_more(self, times: Sequence[float]) -> bool:
        """Call it between rounds, with the times so far. The other sides may get a turn meanwhile."""
        self._spent += perf_counter() - self._began
        if len(times) >= _FEWEST_ROUNDS and (self._spent >= self._seconds or len(times) >= _MOST_ROUNDS):
            return False
        is_early = self._spent < self._seconds * _SHARE_TO_SETTLE
        goes_on = self._interleaver.goes_on(lambda: not is_early and is_settled(times))
        self._began = perf_counter()
        return goes_on


def is_settled(times: Sequence[float]) -> bool:
    """Whether the median's 95% confidence interval is narrow. That holds for any distribution of times."""
    if len(times) < _FEWEST_TO_SETTLE:
        return False
    ordered = sorted(times)
    outside = math.floor(len(times) / 2 - 0.98 * math.sqrt(len(times)))  # a binomial's 1.96 deviations
    return ordered[-outside] - ordered[outside - 1] <= 2 * _PRECISION * ordered[len(times) // 2]
