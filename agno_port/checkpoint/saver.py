"""What the engine needs from a saver, and the ids of checkpoints, tasks and interrupts.

A run calls `Saver.for_thread` once, and then `open` for its graph and for each subgraph, which gives a `Log`.
Between `begin` and `end` it loads a checkpoint, and then for each step puts its tasks' writes and appends the
next checkpoint. Our savers implement this in `log/`, and LangGraph's are adapted to it by the bridge.
"""

from __future__ import annotations

import hashlib
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Protocol

from agno_port.checkpoint.records import Checkpoint, TaskName, TaskRecord
from agno_port.state.channels import Channel

_GREGORIAN_TO_UNIX = 0x01B21DD213814000  # in a UUID's ticks of 100 ns
_clock_lock = threading.Lock()
_last_tick = 0


class StatePlan(Protocol):
    """What a saver needs to know of a state. A graph's `Plan` is one, and a state manager has its own."""

    @property
    def state_schema(self) -> type: ...

    @property
    def channels(self) -> Mapping[str, Channel]: ...


class Log(ABC):
    """One namespace of one thread. Its methods suspend only if it was opened for an async run."""

    history_page: int | None = None  # how many checkpoints to read first, if a long history is costly

    async def begin(self) -> None:  # noqa: B027
        """Before a run or an edit reads the thread. `end` follows even if this fails."""

    async def end(self) -> None: ...  # noqa: B027

    @abstractmethod
    async def load(self, checkpoint_id: str | None) -> Checkpoint | None:
        """That checkpoint, or the newest, with its task records."""

    async def is_newest(self, checkpoint: Checkpoint) -> bool:
        newest = await self.load(None)
        return newest is None or newest.id == checkpoint.id

    @abstractmethod
    async def history(
        self, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> list[Checkpoint]:
        """Newest first."""

    @abstractmethod
    async def append(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        """`checkpoint.changed` is relative to `base`."""

    async def append_with_next(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        """`append` for a checkpoint that nobody can see yet. It may wait for the next write or `flush`."""
        await self.append(checkpoint, base)

    @abstractmethod
    async def put_writes(
        self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord
    ) -> None:
        """Add pending writes, interrupts or an error to a task's record. With no `task`, a Command's."""

    async def put_last_writes(
        self, checkpoint_id: str, task_id: str, task: TaskName, record: TaskRecord
    ) -> None:
        """`put_writes` for the task that ends its step. It may wait for the next `append` or `flush`."""
        await self.put_writes(checkpoint_id, task_id, task, record)

    async def flush(self) -> None: ...  # noqa: B027

    def task_id(self, checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
        """The same each time the task is prepared, so that a resumed run finds its record."""
        return task_id(checkpoint_id, namespace, step, task)

    def interrupt_id(self, namespace: str, answered: int) -> str:
        return interrupt_id(namespace, answered)


class Saver(ABC):
    """What stores the checkpoints of threads."""

    # Whether a change in place is saved with the next checkpoint, or waits for its key's next write.
    # Each of our savers follows LangGraph's for the same database.
    saves_unwritten_keys = False

    def for_thread(self, thread_id: str) -> Saver:
        """What one run, with its subgraphs, opens its logs through."""
        return self

    @abstractmethod
    def open(self, plan: StatePlan, config: Mapping[str, Any], *, is_async: bool) -> Log:
        """The log at the config's `thread_id` and `checkpoint_ns`."""


def task_id(checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
    return as_uuid(_digest(f"{checkpoint_id}|{namespace}|{task.node}|{task.path}"))


def interrupt_id(namespace: str, answered: int) -> str:
    return _digest(f"{namespace}|{answered}")


def new_checkpoint_id() -> str:
    """A version 6 UUID, since those sort by time."""
    global _last_tick
    with _clock_lock:
        _last_tick = tick = max(_last_tick + 1, time.time_ns() // 100 + _GREGORIAN_TO_UNIX)
    return as_uuid(f"{tick >> 12:012x}6{tick & 0xFFF:03x}8{os.urandom(8).hex()[1:]}")


def as_uuid(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()
