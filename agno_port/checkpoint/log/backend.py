"""What the log needs from a database. A backend keeps bytes, and knows nothing of what they mean.

A thread has a log for each namespace. A log's checkpoints are numbered without gaps, and each may have notes.
Every change to a thread replaces its stamp, and is made only by a writer who knows the stamp before.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


class Entry(NamedTuple):
    namespace: str
    number: int  # of the checkpoint that it is, or is a note on
    checkpoint_id: str | None  # None for a note
    data: bytes


class Extent(NamedTuple):
    stamp: str | None  # None if there is no such thread
    first: int = 0  # the log's checkpoints are `range(first, stop)`
    stop: int = 0


class Change(NamedTuple):
    expected: str | None
    stamp: str
    writer: str
    entries: Sequence[Entry]
    replaces_all: bool = False  # the thread's other entries go


class Backend(ABC):
    """Each method is atomic, is safe to call from any thread, and raises only `StorageError`."""

    may_block = True  # so an async run calls it on a thread

    @abstractmethod
    def extent(self, thread: str, namespace: str) -> Extent: ...

    @abstractmethod
    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None: ...

    @abstractmethod
    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        """Those that exist of `range(start, stop)`."""

    @abstractmethod
    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        """Those on the checkpoints of `range(start, stop)`, in any order."""

    @abstractmethod
    def write(self, thread: str, change: Change) -> bool:
        """Durably, or not at all: False if the stamp is not as expected, or another holds a live lease."""

    @abstractmethod
    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        """Take or renew the lease, unless another holds a live one. The database's clock ends it."""

    @abstractmethod
    def release(self, thread: str, writer: str) -> None:
        """End the lease, if it is still this writer's."""

    @abstractmethod
    def threads(self) -> list[str]: ...

    @abstractmethod
    def dump(self, thread: str) -> tuple[str | None, list[Entry]]:
        """The stamp and all entries as of one moment, in any order."""

    @abstractmethod
    def delete(self, thread: str) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Let go of whatever it has opened itself."""
