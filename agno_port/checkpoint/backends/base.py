"""What the log needs from a database. A backend keeps bytes, and knows nothing of what they mean.

A thread has a log for each namespace. A log's checkpoints are numbered without gaps. Each may have *notes*,
which is the stored name for its tasks' pending writes, interrupts and errors.

A thread also has a version stamp, or *stamp*. Every change replaces it, and is made only by a writer who
knows the stamp before. That compare-and-set is all that keeps two runs from overwriting each other.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from agno_port.errors import UnreadableThreadError

if TYPE_CHECKING:
    from concurrent.futures import Executor

Result = TypeVar("Result")


class LogEntry(NamedTuple):
    """A checkpoint or a note, as bytes, and where in a thread it belongs."""

    namespace: str
    number: int  # of the checkpoint that it is, or is a note on
    checkpoint_id: str | None  # None for a note
    data: bytes


class Extent(NamedTuple):
    """A thread's stamp, and which checkpoints one of its logs has."""

    stamp: str | None  # None if there is no such thread
    first: int = 0  # the log's checkpoints are `range(first, stop)`
    stop: int = 0


class Change(NamedTuple):
    """Entries to write at once, if the thread's stamp is still the `expected` one."""

    expected: str | None
    stamp: str
    writer: str
    entries: Sequence[LogEntry]
    replaces_all: bool = False  # the thread's other entries go


class Backend(ABC):
    """A database that holds logs. Each method is atomic and thread-safe, and raises only `StorageError`."""

    may_block = True  # so an async run calls it on a thread
    executor: Executor | None = None  # which has those threads, if not the event loop's default one

    async def off_loop(self, work: Callable[..., Result], *args: Any) -> Result:
        import asyncio
        import contextvars

        run = contextvars.copy_context().run
        return await asyncio.get_running_loop().run_in_executor(self.executor, lambda: run(work, *args))

    def set_up(self) -> None:  # noqa: B027
        """Make its tables, if opening could not."""

    @abstractmethod
    def extent(self, thread: str, namespace: str) -> Extent:
        """Raises `not_imported` for a thread that only LangGraph's saver has in this database."""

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
    def is_leased(self, thread: str) -> bool: ...

    @abstractmethod
    def threads(self) -> list[str]: ...

    @abstractmethod
    def dump(self, thread: str) -> tuple[str | None, list[LogEntry]]:
        """The stamp and all entries as of one moment, in any order."""

    @abstractmethod
    def delete(self, thread: str, expected: str | None = None) -> bool:
        """With `expected`, False unless that is its stamp and it has no live lease.

        LangGraph's thread of that id stays, and no longer keeps the id from being used.
        """

    def erase_removed(self, *, is_thorough: bool) -> None:  # noqa: B027
        """Clear deleted and replaced records out of the files. A thorough pass may rewrite all of them."""

    def close(self) -> None:  # noqa: B027
        """Let go of whatever it has opened itself."""


def not_imported(thread: str) -> UnreadableThreadError:
    return UnreadableThreadError(
        f"Thread {thread!r} was saved by LangGraph's saver in this database, and would start afresh here. "
        "Bring it over with `agno-port threads import`, or delete it with LangGraph's saver."
    )
