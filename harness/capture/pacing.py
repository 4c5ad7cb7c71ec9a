"""Holding back a replayed call where the app can tell how long the live one took.

A replay answers at once, so concurrent calls end in any order. That shows in three cases:

- The tools of one task share its resume values, which go to whoever calls `interrupt` first. So a call waits
  for those of its task that asked before it in the live run.
- When a tool pauses its task, the pool drops the siblings that it has not started. So the pause waits for
  those that ran live to begin, and as many others as were dropped live are dropped again.
- A reader may stop in the middle of a step. A call that was under way then gets as far as it had live, and
  waits there until the reader has stopped.

A port need not do what a call waits for, so every wait has a limit.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.formats.recording import Call

_LONGEST_WAIT = 5.0  # seconds, on top of what the awaited calls took live; enough for a busy machine
LONGEST_START = 1.0  # of a pool's job; with one worker, it cannot start before the waiter ends
_POLL = 0.001  # the waiter and the awaited may be on different threads and event loops


def is_a_pause(error: BaseException) -> bool:
    """An interrupt or a handoff, which is the graph's doing and no answer."""
    return any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__)


class Wait:
    """For `is_over` to come true."""

    def __init__(self, is_over: Callable[[], bool], seconds: float = _LONGEST_WAIT) -> None:
        self._is_over, self._deadline = is_over, time.monotonic() + seconds

    def block(self) -> None:
        while self._goes_on():
            time.sleep(_POLL)

    async def suspend(self) -> None:
        while self._goes_on():
            await asyncio.sleep(_POLL)

    def _goes_on(self) -> bool:
        return not self._is_over() and time.monotonic() < self._deadline


class Pacing:
    """Says what each of a recording's calls has to wait for."""

    def __init__(self, calls: Sequence[Call] = ()) -> None:
        self._asking = {call.asked: call for call in calls if call.asked is not None}
        self._dropped = Counter({call.place.task: call.cancelled for call in calls if call.cancelled})
        self._stopped: list[str] | None = None  # the runs' labels; None if nobody reports them

    @contextmanager
    def turn(self, call: Call) -> Iterator[Wait | None]:
        """Wraps a call, which must first sit out the wait that this gives."""
        earlier = {
            number: other.seconds
            for number, other in (self._asking.copy() if call.asked else {}).items()
            if other.place.task == call.place.task and number < (call.asked or 0)
        }
        try:
            yield (
                Wait(lambda: self._asking.keys().isdisjoint(earlier), _LONGEST_WAIT + sum(earlier.values()))
                if earlier
                else None
            )
        finally:
            self._asking.pop(call.asked or 0, None)

    def drops_a_tool_of(self, task: str | None) -> bool:
        """Asked for each tool call that the task did not make live."""
        self._dropped[task] -= 1
        return self._dropped[task] >= 0

    def follow_readers(self) -> Callable[[str], None]:
        """A function to call with the label of each run whose reader stops."""
        self._stopped = []
        return self._stopped.append

    def for_reader(self, call: Call, chunks: int) -> Wait | None:
        """For a call that has given so many chunks."""
        if call.left_after != chunks or (stopped := self._stopped) is None:
            return None
        return Wait(lambda: (call.place.task or "").startswith(tuple(stopped)))
