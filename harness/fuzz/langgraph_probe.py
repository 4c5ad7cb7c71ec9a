"""Watches LangGraph's loop for faults that leave no sure trace outside it. It changes nothing."""

from __future__ import annotations

import asyncio
import copy
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from typing import Any
from unittest.mock import patch

from langgraph._internal._constants import CONFIG_KEY_REPLAY_STATE, NULL_TASK_ID
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop

PLACEHOLDER_STEP = -2  # of an empty checkpoint on which LangGraph hangs a new thread's deltas


class FaultSign(Enum):
    """Something seen inside LangGraph's loop that shows one of its known faults."""

    AWAITED_NO_SAVE = auto()
    SAVED_HALF_A_STEP = auto()
    SAVED_HALF_A_NESTED_STEP = auto()
    LOADED_HALF_A_STEP = auto()
    LOADED_UNTRACKED = auto()
    CHANGED_WHILE_SAVING = auto()
    LEFT_TASKS_RUNNING = auto()
    REWOUND_TO_PLACEHOLDER = auto()


class LoopProbe:
    """Collects the signs of faults while it is installed."""

    def __init__(self) -> None:
        self._signs: set[FaultSign] = set()
        self._half_saved: set[str] = set()

    def take_signs(self) -> set[FaultSign]:
        signs, self._signs = self._signs, set()
        return signs

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for owner, name, probe in (
                (PregelLoop, "_first", self._start),
                (PregelLoop, "_suppress_interrupt", self._stop),
                (AsyncPregelLoop, "_put_checkpoint_after_previous", self._save),
                (AsyncPregelLoop, "__aexit__", self._unwind),
            ):
                stack.enter_context(patch.object(owner, name, _around(getattr(owner, name), probe)))
            yield

    def _start(self, original: Any, loop: Any, **options: Any) -> Any:
        if loop.checkpoint["id"] in self._half_saved:
            self._signs.add(FaultSign.LOADED_HALF_A_STEP)
        if _rewinds_to_placeholder(loop):
            self._signs.add(FaultSign.REWOUND_TO_PLACEHOLDER)
        # Before it starts, since a saved Command's write can conflict with this call's and end it.
        if any(write[:2] == (NULL_TASK_ID, "untracked") for write in loop.checkpoint_pending_writes):
            self._signs.add(FaultSign.LOADED_UNTRACKED)
        updated = original(loop, **options)
        if any(key == "untracked" for _, key, _ in loop._resume_loaded_writes):
            self._signs.add(FaultSign.LOADED_UNTRACKED)
        return updated

    def _stop(self, original: Any, loop: Any, kind: Any, error: Any, trace: Any) -> Any:
        if isinstance(error, AttributeError) and error.name == "_put_checkpoint_fut":
            self._signs.add(FaultSign.AWAITED_NO_SAVE)
        is_unsaved = loop.durability == "exit" and loop.checkpoint["id"] != loop.checkpoint_id_saved
        if loop.checkpointer and is_unsaved and _failed_to_apply(loop, trace):
            self._half_saved.add(loop.checkpoint["id"])
            self._signs.add(
                FaultSign.SAVED_HALF_A_NESTED_STEP if loop.is_nested else FaultSign.SAVED_HALF_A_STEP
            )
        return original(loop, kind, error, trace)

    def _save(self, original: Any, loop: Any, *arguments: Any) -> Any:
        """The loop goes on between handing a checkpoint over and its being stored."""
        *_, checkpoint, _, new_versions = arguments
        values = {key: checkpoint["channel_values"].get(key) for key in new_versions}
        handed_over = copy.deepcopy(values)

        async def save() -> Any:
            stored = await original(loop, *arguments)
            if values != handed_over:
                self._signs.add(FaultSign.CHANGED_WHILE_SAVING)
            return stored

        return save()

    async def _unwind(self, original: Any, loop: Any, *exception: Any) -> Any:
        """A second cancellation stops the clean-up that would have passed the first one on."""
        try:
            return await original(loop, *exception)
        except asyncio.CancelledError:
            if any(cancels and not task.done() for task, (cancels, _) in loop.submit.__self__.tasks.items()):
                self._signs.add(FaultSign.LEFT_TASKS_RUNNING)
            raise


def _around(original: Any, probe: Any) -> Any:
    return lambda loop, *args, **kwargs: probe(original, loop, *args, **kwargs)


def _rewinds_to_placeholder(loop: Any) -> bool:
    """Only a subgraph that remembers has anything to lose by it."""
    configurable = loop.config["configurable"]
    replay = configurable.get(CONFIG_KEY_REPLAY_STATE)
    if not (replay and loop.checkpointer and loop.is_nested) or ":" in "".join(loop.checkpoint_ns):
        return False
    address = {
        "thread_id": configurable["thread_id"],
        "checkpoint_ns": "",
        "checkpoint_id": replay.checkpoint_id,
    }
    found = loop.checkpointer.get_tuple({"configurable": address})
    return found is not None and found.metadata["step"] == PLACEHOLDER_STEP


def _failed_to_apply(loop: Any, trace: Any) -> bool:
    frames = (frame for frame, _ in traceback.walk_tb(trace))
    return any(
        frame.f_code.co_name == "apply_writes" and frame.f_locals["channels"] is loop.channels
        for frame in frames
    )
