"""The nodes behind a run that hit its limit, and behind a difference that a rule hid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.compare.comparison import CompareOptions, Comparison
from harness.compare.noise import RuleUse
from harness.compare.reference import Reference
from harness.formats.port import Port
from harness.formats.trace import Trace

_LIMIT_ERROR = "GraphRecursionError"


def cycles_at_the_limit(seen: Trace) -> Iterator[tuple[list[str], int]]:
    """The nodes of each run's last lap, and how often the last one ran."""
    for prefix, run in seen.all_runs():
        tasks = [task for step in run.steps for task in step.tasks]
        is_at_limit = isinstance(run.error, dict) and str(run.error.get("raises")).endswith(_LIMIT_ERROR)
        if not is_at_limit or not tasks or any(task.error for task in run.steps[-1].tasks):
            continue  # if a task has the error, it comes from the graph inside
        laps = [[task.node for task in step.tasks] for step in run.steps]
        last = tasks[-1].node
        start = max((index for index, nodes in enumerate(laps[:-1]) if last in nodes), default=len(laps) - 2)
        lap = dict.fromkeys(prefix + node for nodes in laps[start + 1 :] for node in nodes)
        yield list(lap), Counter(task.node for task in tasks)[last]


def where_hidden(
    use: RuleUse, uses: Sequence[RuleUse], reference: Reference, candidate: Trace, port: Port
) -> str | None:
    """The first node at which the runs would differ without the rule."""
    others = [other.rule for other in uses if other is not use]
    if use.hid_from_candidate or reference.recorded is None:
        options = CompareOptions(
            others, port=port, without_modes=() if reference.baseline else reference.modes_unlike_live
        )
        comparison = Comparison(reference.trace, candidate, options)
    else:
        comparison = Comparison(
            reference.recorded,
            reference.trace,
            CompareOptions(others, without_modes=reference.modes_unlike_live),
        )
    mismatch = comparison.first_mismatch()
    return mismatch.place.node if mismatch else None
