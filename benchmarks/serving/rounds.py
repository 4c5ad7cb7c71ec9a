"""Timing several sides in alternating rounds, in processor time and by the clock."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

ROUNDS = 7
_ROUND_SECONDS = 0.05  # on the slowest side

# Sets a round up, untimed, from its number. It gives what is timed, whose result all sides must agree on.
Prepare = Callable[[int], Callable[[], Any]]


class Cost(NamedTuple):
    """Seconds. The processor time is that of all this process's threads, and not a database server's."""

    cpu: float
    wall: float


def compare(sides: Mapping[str, Prepare], calls: int | None) -> dict[str, list[Cost]]:
    """The cost of one call in each round. Work that makes its thread grow names its number of `calls`."""
    calls = calls or max(1, round(_ROUND_SECONDS / max(map(_seconds_for_a_call, sides.values()))))
    costs: dict[str, list[Cost]] = {name: [] for name in sides}
    # One pass over all the imports would outweigh a round. Without it, LangGraph gains more than we do.
    gc.freeze()
    for number in range(-1, ROUNDS):  # the first warms up
        results = []
        for name, prepare in sides.items():
            call = prepare(number)
            gc.collect()  # another side's garbage is not this one's cost
            cpu, wall = time.process_time(), time.perf_counter()
            for _ in range(calls):
                result = call()
            cost = Cost((time.process_time() - cpu) / calls, (time.perf_counter() - wall) / calls)
            costs[name] += [cost] * (number >= 0)
            results.append(result)
        assert all(result == results[0] for result in results), dict(zip(sides, results, strict=True))
    gc.unfreeze()
    return costs


def _seconds_for_a_call(prepare: Prepare) -> float:
    (call := prepare(0))()
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def mean(costs: list[Cost]) -> Cost:
    """Not the median, which would leave out the rounds with a whole copy of the state."""
    return Cost(*map(statistics.fmean, zip(*costs, strict=True)))


def repeating(call: Callable[[], Any]) -> Prepare:
    """For work that leaves nothing behind."""
    return lambda number: call
