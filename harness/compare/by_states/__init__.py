"""Lining up a hand-written Agno Workflow with a graph.

Agno's steps change one shared dict, so there are no writes to compare, and no reducers.
"""

from __future__ import annotations

from harness.compare.by_states.by_changes import ByChanges
from harness.compare.by_states.by_steps import BySteps
from harness.compare.messages import alike
from harness.compare.points import Point
from harness.formats.port import Port
from harness.formats.trace import Trace
from harness.formats.workflow_trace import (
    AGNO,
    EXPORTED,
    PAUSED,
    RAN_OUT,
    are_side_by_side,
    changes,
    helper_steps,
    is_a_conversations,
    is_hand_written,
    standing,
    stores_of,
)

__all__ = [
    "AGNO",
    "EXPORTED",
    "PAUSED",
    "RAN_OUT",
    "aligned",
    "are_side_by_side",
    "changes",
    "helper_steps",
    "is_a_conversations",
    "is_hand_written",
    "standing",
    "stores_of",
]


def aligned(expected: Trace, actual: Trace, port: Port) -> tuple[list[Point], list[Point]]:
    lining = (ByChanges if port.compare == "writes" else BySteps)(expected, actual, port)
    left, right = [], []
    for ours, theirs in (*lining.runs(), *lining.ending()):
        values = alike(ours.value, theirs.value) if ours.nature != "shape" else (ours.value, theirs.value)
        left.append(ours._replace(value=values[0]))
        right.append(theirs._replace(value=values[1]))
    return left, right
