"""Keeping the reader of a stream out of its thread.

The reader has control while the run goes on, and a saver cannot tell its edits from a node's. So on our
savers it gets copies of the events, and the run gets a copy of the input.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from agno_port.checkpoint.saver import Saver
from agno_port.runtime.run import Run
from agno_port.runtime.streaming.events import Event


def event_copier(run: Run) -> Callable[[Event], Event]:
    if not _needs_copies(run):
        return lambda event: event
    copy = _copier()
    return lambda event: (event[0], event[1], copy(event[2]))


def copied_input(run: Run, given: Any) -> Any:
    if not _needs_copies(run):
        return given
    from agno_port.checkpoint.codec.copies import detached

    untracked = run.plan.untracked_keys & given.keys() if type(given) is dict else ()
    return detached(given) | {key: given[key] for key in untracked} if untracked else detached(given)


async def copied_callback_events(events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    copy = _copier()
    async with aclosing(events):
        async for event in events:
            yield event | {"data": copy(event["data"])}


def _copier() -> Callable[[Any], Any]:
    from agno_port.checkpoint.codec.copy_cache import CachingCopier  # it loads with the saver's libraries

    return CachingCopier().copy


def _needs_copies(run: Run) -> bool:
    is_saved = run.thread is not None and isinstance(run.thread.checkpointer, Saver)
    return is_saved and bool(run.options.modes) and not run.is_nested
