"""How long a live run, or a task of it, waited for its recorded calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from harness.analysis.accesses import Address
from harness.formats.recording import Call


def by_task(calls: Iterable[Call]) -> dict[Address, list[Call]]:
    """The calls under the address of the outermost task that made them, or under () if none did."""
    found: dict[Address, list[Call]] = {}
    for call in filter(_is_answered_at_once, calls):
        address = call.place.address
        found.setdefault(tuple(address[:3]) if len(address) > 3 else (), []).append(call)
    return found


def waited(calls: list[Call]) -> float:
    """The seconds for which these calls held the run up."""
    return _seconds(_waited_for(calls))


def overlap(calls: list[Call]) -> bool:
    """Whether some of these calls were under way at the same time."""
    return len(_waited_for(calls)) < sum(map(_is_answered_at_once, calls))


def by_kind(calls: list[Call]) -> dict[str, list[Call]]:
    """The calls that `waited` adds up."""
    found: dict[str, list[Call]] = {}
    for call in sorted(_waited_for(calls), key=lambda call: call.kind):
        found.setdefault(call.kind, []).append(call)
    return found


def offsets(calls: list[Call]) -> Iterator[tuple[Call, float]]:
    """Each call with the time at which it began, as far as the recording tells."""
    total, start, end = waited(calls), 0.0, 0.0
    for call in filter(_is_answered_at_once, calls):
        start = max(min(start if call.overlaps else end, total - call.seconds), 0.0)
        end = max(end, start + call.seconds)
        yield call, start


def _waited_for(calls: list[Call], depth: int = 0) -> list[Call]:
    """Of calls that overlapped, and of the tasks in one step, only the slowest counts."""
    found: list[Call] = []
    steps: dict[Address, dict[int, list[Call]]] = {}
    for call in filter(_is_answered_at_once, calls):
        if len(address := call.place.address) > depth + 3:
            step = steps.setdefault(tuple(address[depth : depth + 2]), {})
            step.setdefault(address[depth + 2], []).append(call)
        elif call.overlaps and found:
            found[-1] = max(found[-1], call, key=lambda call: call.seconds)
        else:
            found.append(call)
    for tasks in steps.values():
        found += max((_waited_for(own, depth + 3) for own in tasks.values()), key=_seconds)
    return found


def _is_answered_at_once(call: Call) -> bool:
    """Whether a replay skips its wait. It spends the time of the other calls again by itself."""
    return call.finished and not call.runs_live


def _seconds(calls: list[Call]) -> float:
    return sum(round(call.seconds * 1e6) for call in calls) / 1e6  # the same in any order
