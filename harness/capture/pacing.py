"""Holding back a replayed call where the app can tell how long the live one took.

A replay answers at once, so concurrent calls end in any order. That shows in three cases:

- The tools of one task share its resume values, which go to whoever calls `interrupt` first. So a call waits
  for those of its task that were done asking before it in the live run. Where they took turns, it first takes
  the values that went to the others, and keeps those for them: a coroutine cannot wait inside `interrupt`.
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
from contextvars import ContextVar
from typing import Any

from pydantic import TypeAdapter

from harness.formats.recording import Call

_LONGEST_WAIT = 5.0  # seconds, on top of what the awaited calls took live; enough for a busy machine
LONGEST_START = 1.0  # of a pool's job; with one worker, it cannot start before the waiter ends
_POLL = 0.001  # the waiter and the awaited may be on different threads and event loops

# Of the running call, if it took turns at asking: its task, and the ranks of the questions that it has left.
_questions: ContextVar[tuple[str | None, list[int]] | None] = ContextVar("questions", default=None)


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
        self._questions = {call.asked: call.questions for call in calls if call.questions}
        self._untaken: dict[str | None, list[int]] = {}  # by task: the ranks whose values nobody has taken
        for call in calls:
            if call.questions:
                self._untaken.setdefault(call.place.task, []).extend(call.questions)
        self._kept: dict[int, Any] = {}  # resume values, by rank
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
        ranks = self._questions.get(call.asked)
        token = _questions.set((call.place.task, list(ranks))) if ranks else None
        try:
            yield (
                Wait(lambda: self._asking.keys().isdisjoint(earlier), _LONGEST_WAIT + sum(earlier.values()))
                if earlier
                else None
            )
        finally:
            self._asking.pop(call.asked or 0, None)
            if token:
                _questions.reset(token)

    def ask(self, task: str | None, interrupt: Callable[..., Any], value: Any, **options: Any) -> Any:
        """Call `interrupt` in `task`, for the resume value that this question got in the live run."""
        own_task, ranks = _questions.get() or (None, [])
        if not ranks or task != own_task:
            return interrupt(value, **options)
        rank, untaken = ranks.pop(0), self._untaken[task]
        if rank in self._kept:
            return _validated(self._kept.pop(rank), options.get("response_schema"))
        # If the values run out on the way, the task pauses. It must do so with this call's own question.
        with _unless_paused():
            for earlier in sorted(one for one in untaken if one < rank):
                untaken.remove(earlier)
                self._kept[earlier] = interrupt(None)
        untaken[:] = [one for one in untaken if one > rank]
        return interrupt(value, **options)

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


@contextmanager
def _unless_paused() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_a_pause(error):
            raise


def _validated(resume_value: Any, schema: Any) -> Any:
    is_a_type = schema is not None and not isinstance(schema, dict)
    return TypeAdapter(schema).validate_python(resume_value) if is_a_type else resume_value


def rank_askers(calls: Sequence[Call]) -> None:
    """For a live run's calls: keep of `asked` and `questions` only what a replay needs."""
    by_task: dict[str | None, list[Call]] = {}
    for call in calls:
        if call.asked:
            by_task.setdefault(call.place.task, []).append(call)
    last = max((call.asked or 0 for call in calls), default=0)
    for askers in by_task.values():
        for call in askers:
            if len(askers) == 1:
                call.asked = None
            elif not call.finished:  # its task was over before it could ask again
                call.asked = last + (call.asked or 0)
        ranks = [rank for call in sorted(askers, key=lambda call: call.asked or 0) for rank in call.questions]
        for call in askers if ranks == sorted(ranks) else ():
            call.questions = []
