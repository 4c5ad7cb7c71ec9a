"""State that belongs to one run of a target.

A child process has one run, and keeps such state until it ends. A user's server has many at once, so there
each run has its own, which goes with it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")

RunState = dict["PerRun[Any]", Any]

_find_state: Callable[[], RunState] | None = None


class PerRun(Generic[_T]):
    """A value of which each run has its own."""

    def __init__(self, new: Callable[[], _T]) -> None:
        self._new = new
        self.of_process = new()

    def get(self) -> _T:
        if _find_state is None:
            return self.of_process
        state = _find_state()
        value: _T = state[self] if self in state else state.setdefault(self, self._new())
        return value


def keep_apart(find_state: Callable[[], RunState]) -> None:
    """From now on, `find_state` gives the state of the run that the calling code belongs to."""
    global _find_state
    _find_state = find_state
