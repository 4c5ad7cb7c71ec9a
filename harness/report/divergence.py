"""A verdict's finding as a report keeps it: every change in the two values, and where a run crashed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from harness.check.scenario import CheckResult
from harness.check.verdict import Status
from harness.compare.findings import Finding
from harness.formats.ledger import ReplayError
from harness.report import words
from harness.report.model import Change, Divergence
from harness.values.differences import Difference, frozen_differences
from harness.values.frozen import Digests

_MOST_CHANGES = 200
_ROOM = 1_000_000  # characters; no further change begins after that


def divergence_of(
    checked: CheckResult, portable: Callable[[str], str], *, with_changes: bool
) -> Divergence | None:
    verdict, finding = checked.verdict, checked.verdict.finding
    if finding is None:
        return None

    def both(expected: str, actual: str) -> tuple[str, str]:
        """Unless the path is the very difference."""
        is_kept = portable(expected) == portable(actual)
        return (expected, actual) if is_kept else (portable(expected), portable(actual))

    step, node = (finding.place.step, finding.place.node) if finding.place else (None, None)
    found = Divergence(portable(finding.summary), step, node, finding.path, finding.expected, finding.actual)
    if finding.expected is not None and finding.actual is not None:
        found.expected, found.actual = both(finding.expected, finding.actual)
    found.expected_from, found.actual_from = verdict.sides
    found.details = list(map(portable, finding.details))
    found.crash = (crash := _crash(checked)) and portable(crash)

    # There the recorded side is our engine's, and so the candidate's.
    is_turned = checked.original is not None and verdict is checked.original.unlike_langgraph
    differences, room = _differences(finding) if with_changes else [], _ROOM
    for difference in differences[:_MOST_CHANGES]:
        if room > 0:
            left, right = words.texts_of(difference)
            pieces = words.marked(*(both(right, left) if is_turned else both(left, right)))
            found.changes.append(Change(difference.path, pieces))
            room -= len(left) + len(right)
    found.changes_left_out = len(differences) - len(found.changes)
    return found


def _differences(finding: Finding) -> list[Difference]:
    """The finding's own first, and each with its whole path."""
    first = finding.difference
    if first is None or finding.path is None or not first.compared:
        return []
    part = finding.path.removesuffix(first.path).removesuffix(".")
    others = frozen_differences(*finding.values, Digests())
    if all(one.path != first.path for one in others):  # they are not the values that its path leads into
        others = []
    return [
        dataclasses.replace(one, path=part + "." * (one.path[:1] not in ("", "[")) + one.path)
        for one in (first, *(one for one in others if one.path != first.path))
    ]


def _crash(checked: CheckResult) -> str | None:
    """A call that is not in the recording raises too, but the finding tells of that."""
    if (original := checked.original) is None:
        return None
    is_stale = checked.verdict.status is Status.STALE and checked.candidate is None
    replay = original.baseline if is_stale else checked.candidate
    expected = original.recorded if is_stale else original.reference.trace
    if replay is None or replay.outcome.trace.error == expected.error:
        return None
    failure = replay.outcome.failure
    return None if not failure or failure.startswith(ReplayError.__name__) else failure
