"""What runs have reached, and the fewest of them that reach all of it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from harness.check.coverage import RunCoverage
from harness.formats.recording import Call, named
from harness.formats.trace import END, Trace

# ("node", graph, name), ("edge", graph, source, target), ("branch", file, line, next line) or ("call", name)
Feature: TypeAlias = tuple[Hashable, ...]

_T = TypeVar("_T")


def of_graphs(runs: Iterable[RunCoverage], trace: Trace) -> set[Feature]:
    found: set[Feature] = set()
    for run in runs:
        graph = hash(run.shape)
        found |= {("node", graph, name) for name, has_run in run.nodes.items() if has_run}
        found |= {("edge", graph, source, target) for source, target, is_taken in run.edges if is_taken}
    for prefix, one in trace.all_runs():
        if not one.edges:  # only LangGraph tells them, so elsewhere they go by the order of the steps
            for step, following in itertools.pairwise(one.steps):
                pairs = itertools.product(step.tasks, following.tasks)
                found |= {("edge", one.graph, prefix + source.node, target.node) for source, target in pairs}
    return found


def add_edges(trace: Trace, recorded: Trace) -> None:
    """Give runs on our engine the edges that a recording on LangGraph knows, as far as their steps tell."""
    known = {(run.graph, *run.nodes): run for _, run in recorded.all_runs() if run.edges}
    for _, run in trace.all_runs():
        if run.edges or (like := known.get((run.graph, *run.nodes))) is None:
            continue
        run.edges, run.origin = like.edges, like.origin
        for step, following in zip(run.steps, [*run.steps[1:], None], strict=True):
            ran, next_ = ({task.node for task in one.tasks} if one else set() for one in (step, following))
            edges = [(source, target) for source, target in like.edges if source in ran and target in next_]
            sources = Counter(target for _, target in edges)
            for task in step.tasks:
                own = [target for source, target in edges if source == task.node]
                task.next = [target for target in own if sources[target] == 1 or len(own) == 1]
                has_ended = not (own or run.error or run.is_paused) and [task.node, END] in like.edges
                task.next += [END] * has_ended


def of_code(branches: Mapping[str, Iterable[tuple[int, int]]]) -> set[Feature]:
    return {("branch", file, *jump) for file, jumps in branches.items() for jump in jumps}


def of_calls(calls: Iterable[Call]) -> set[Feature]:
    """Those that hold a port to the code behind them."""
    return {("call", named(call)) for call in calls if call.body and not call.body.is_varied}


def is_coverage(feature: Feature) -> bool:
    """Leaving a function is not: an error can do that at any line."""
    return feature[0] != "branch" or int(str(feature[3])) > 0


def lines_in(features: Iterable[Feature]) -> set[tuple[str, int]]:
    return {(str(one[1]), int(str(one[3]))) for one in features if one[0] == "branch"}


def fewest(items: Sequence[_T], features_of: Callable[[_T], set[Feature]], known: set[Feature]) -> list[_T]:
    """Those that together have all that is not `known`. Of two that add as much, the earlier is taken."""
    left = set().union(*map(features_of, items)) - known
    chosen: list[_T] = []
    while left:
        chosen.append(max(items, key=lambda one: len(features_of(one) & left)))
        left -= features_of(chosen[-1])
    for one in list(chosen):  # those that came later may have all that it has
        others = [other for other in chosen if other is not one]
        if features_of(one) <= known.union(*map(features_of, others)):
            chosen = others
    return chosen
