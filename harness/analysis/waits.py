"""How long each task waited for its recorded calls."""

from __future__ import annotations

from collections.abc import Iterable

from harness.analysis.touches import Address
from harness.replay.recording import Call


def by_task(calls: Iterable[Call]) -> dict[Address, list[Call]]:
    """Under the outermost task that made them; under () if none did."""
    found: dict[Address, list[Call]] = {}
    for call in calls:
        if call.finished and not call.runs_live:
            address = call.place.address
            found.setdefault(tuple(address[:3]) if len(address) > 3 else (), []).append(call)
    return found


def waited(calls: list[Call], depth: int = 3) -> float:
    """Of calls that overlapped, and of the tasks in a nested graph's step, only the slowest counts."""
    bursts: list[float] = []
    steps: dict[Address, dict[int, list[Call]]] = {}
    for call in calls:
        if len(address := call.place.address) > depth + 3:
            step = steps.setdefault(tuple(address[depth : depth + 2]), {})
            step.setdefault(address[depth + 2], []).append(call)
        elif call.overlaps and bursts:
            bursts[-1] = max(bursts[-1], call.seconds)
        else:
            bursts.append(call.seconds)
    return sum(bursts) + sum(max(waited(own, depth + 3) for own in step.values()) for step in steps.values())
