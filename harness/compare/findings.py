"""The first thing that is wrong with a replay, in words. Digests decide it, and DeepDiff explains it."""

from __future__ import annotations

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.compare.comparison import EXACT, CompareOptions, Comparison, Mismatch
from harness.formats.ledger import Problem
from harness.formats.outcome import Outcome
from harness.formats.trace import Place, Trace
from harness.values.differences import Difference, frozen_differences, show, spell
from harness.values.frozen import Digests, Frozen

_SHOWN = 240  # characters of each value
_LEAD_IN = 60  # of them, before the first one that differs

_SUMMARIES = {
    "graph input": "the graph is given another input",
    "graphs": "another number of graphs is run",
    "next": "other nodes run next",
    "input": "the node is given another input",
    "error": "it does not fail in the same way",
    "asks": "the node does not pause with the same interrupts",
    "store": "something else is put into the store",
    "writes": "the node writes something else",
    "state": "the state differs after this step, from a reducer or a change made in place",
    "output": "the graph returns something else",
    "thread": "the saved thread differs after this run",
    "saved state": "the saved thread holds other values after this run",
    "saved interrupts": "the saved thread has other open interrupts after this run",
    "final state": "the graph ends in another state",
    "emits": "the node emits other custom events",
    "stream": "the graph streams other events",
    "result": "the target returns something else",
}


@dataclass(frozen=True)
class Finding:
    """Why there is no parity."""

    summary: str
    place: Place | None = None
    path: str | None = None  # as in `writes.messages[0].content`
    expected: str | None = None  # written out, and cut down to the part around the difference
    actual: str | None = None
    details: tuple[str, ...] = ()  # all that differs there, if that is more than the first difference says
    is_compared: bool = True  # False for a value that is neither known to be the same nor to differ
    may_be_chance: bool = False  # the original's runs may have agreed by luck, which more of them would show
    # The first difference uncut, and the two values that hold it, for a report that shows every change.
    difference: Difference | None = field(default=None, compare=False, repr=False)
    values: tuple[Frozen, Frozen] = field(default=(None, None), compare=False, repr=False)


def first_finding(
    expected: Trace, replay: Outcome, options: CompareOptions = EXACT, others: Iterable[Finding] = ()
) -> Finding | None:
    """The earliest of the ledger's entries, the traces' first difference, and `others`."""
    # Ordered by place. At one place a miss explains an unused call, and either explains the trace.
    found = [
        (problem.place.address, problem.kind == "unused", _from_problem(problem, options))
        for problem in replay.problems
        if not (problem.kind == "unused" and _may_not_get_to(problem.place, expected))
    ]
    found += [(other.place.address if other.place else [], False, other) for other in others]
    if mismatch := Comparison(expected, replay.trace, options).first_mismatch():
        found = [
            (address, is_unused, _with_cause(finding, mismatch) if is_unused else finding)
            for address, is_unused, finding in found
        ]
        found.append((mismatch.place.address, True, _from_mismatch(mismatch)))
    if options.port.compare == "writes":
        # A restructured graph has places of its own, and what its calls missed explains its writes.
        found = [entry for entry in found if not entry[1]] or found
    return min(found, key=lambda entry: entry[:2])[2] if found else None


def _may_not_get_to(call: Place, expected: Trace) -> bool:
    """Whether a sibling decides when the call's task is stopped. A task alone does all that it did live."""
    return any(len(step.tasks) > 1 and step.is_cut_short(task) for step, task in expected.tasks_around(call))


def _with_cause(unused: Finding, mismatch: Mismatch) -> Finding:
    """A node that fails never gets to its calls."""
    error, place = mismatch.difference.right, unused.place
    if mismatch.part != "error" or place is None or place.node != mismatch.place.node:
        return unused
    is_new = isinstance(error, dict) and "raises" in error
    cause = f", as the node raised {error['raises']}: {error.get('message', mismatch.note)}" if is_new else ""
    return dataclasses.replace(unused, summary=unused.summary + cause)


def _from_mismatch(mismatch: Mismatch) -> Finding:
    difference = mismatch.difference
    summary = _SUMMARIES[mismatch.part]
    if not difference.compared:
        summary = f"a {difference.left.get('type')} cannot be compared: {difference.left.get('reason')}"
    if mismatch.note:
        summary += f" ({mismatch.note.splitlines()[0]})"
    return finding_at(summary, mismatch.place, mismatch.part, difference, mismatch.values)


def _from_problem(problem: Problem, options: CompareOptions) -> Finding:
    place = problem.place
    if place.node and problem.kind in ("missed", "blocked"):  # the others have their recorded place
        place = dataclasses.replace(place, node=options.port.original_node(place.node))
    summary = f"in the task {place.task_call}, " * bool(place.task_call) + problem.summary
    if found := frozen_differences(problem.nearest, problem.request, Digests()):
        return finding_at(summary, place, problem.part, found[0], (problem.nearest, problem.request))
    return Finding(summary, place, is_compared=problem.kind != "unverified")


def finding_at(
    summary: str,
    place: Place,
    part: str,
    difference: Difference,
    values: tuple[Frozen, Frozen] = (None, None),
) -> Finding:
    separator = "." if difference.path[:1] not in ("", "[") else ""
    left, right = show(difference.left), show(difference.right)
    same = sum(itertools.takewhile(bool, map(operator.eq, left, right)))
    start = 0 if max(len(left), len(right)) <= _SHOWN else same - _LEAD_IN
    path = f"{part}{separator}{difference.path}"
    shown = _excerpt(left, start), _excerpt(right, start)
    details = tuple(explain(*values))
    return Finding(summary, place, path, *shown, details, difference.compared, False, difference, values)


def _excerpt(text: str, start: int) -> str:
    start = max(start, 0)
    return ("…" if start else "") + text[start : start + _SHOWN] + ("…" if len(text) > start + _SHOWN else "")


_LARGEST = 200_000  # characters, written out: DeepDiff takes a shared part apart each time it meets it
_MOST_LINES = 16
_LONGEST_LINE = 160
_CHANGES = {"added": "+", "removed": "-"}


def explain(left: Frozen, right: Frozen) -> list[str]:
    """All that differs between two values, in words. Empty if the first difference says it all."""
    digests = Digests()
    if max(digests.size(left), digests.size(right)) > _LARGEST:
        return []
    from deepdiff import DeepDiff

    tree = DeepDiff(left, right, view="tree", ignore_private_variables=False, threshold_to_diff_deeper=0)
    changes = (_lines(kind, level) for kind, levels in sorted(tree.items()) for level in levels)
    lines = list(itertools.islice(itertools.chain.from_iterable(changes), _MOST_LINES + 1))
    if len(lines) > _MOST_LINES:
        lines[-1] = "…"
    cut = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines]
    return cut if len(cut) > 1 else []


def _lines(kind: str, level: Any) -> Iterator[str]:
    path = spell(tuple(level.path(output_format="list"))) or "(value)"
    if sign := _CHANGES.get(kind.rpartition("_")[2]):
        yield f"{sign} {path}: {show(level.t2 if sign == '+' else level.t1)}"
    elif by_line := level.additional.get("diff"):
        yield f"~ {path}:"
        yield from (f"  {line}" for line in by_line.split("\n")[2:] if line.startswith(("+", "-")))
    else:
        yield f"~ {path}: {show(level.t1)} -> {show(level.t2)}"
