"""One run's view of a thread, which the logs of its subgraphs share. It is where conflicts are found.

A session remembers the thread's stamp from its first read. Each write names that stamp, and the backend
refuses the write if the thread has another by then. What follows depends on the saver's `conflicts`:

- "optimistic": the run ends with a `ConflictError`.
- "pessimistic": the same, but it is rare, since the run first takes a `Lease` and others wait for that.
- "merge": `write` returns False, and the log puts its step on top of the others' and tries again.

After a conflict or a storage error the session refuses every write. A write that failed may have landed all
the same, so nothing can be built on it.
"""

from __future__ import annotations

import contextlib
import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from agno_port.checkpoint.backends.base import Backend, Change, Extent, LogEntry
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.log import version_stamps
from agno_port.checkpoint.log.deltas import StoredState
from agno_port.checkpoint.log.head_cache import HeadCache
from agno_port.errors import ConflictError, StorageError

Result = TypeVar("Result")
ConflictPolicy = Literal["optimistic", "pessimistic", "merge"]

_RENEWALS = 3  # in each length of a lease, so that one may fail
_LONGEST_POLL = 0.2  # seconds
_jitter = random.Random()  # the app's own generator is left alone


class WriteSettings(NamedTuple):
    """What a saver's options mean for a run that writes to it."""

    conflicts: ConflictPolicy
    lease_seconds: float
    lease_wait: float
    saves_unwritten_keys: bool


class Session:
    """What a run knows of a thread. It lasts from the run's `begin` to the `end` of its last subgraph."""

    _counting = threading.Lock()  # not `lock`, which is held while the database works

    def __init__(
        self, thread: str, backend: Backend, envelope: Envelope, settings: WriteSettings, cache: HeadCache
    ) -> None:
        self.thread, self.backend, self.envelope, self.settings = thread, backend, envelope, settings
        self.cache = cache
        self.writer = version_stamps.new_writer()
        self.lock = threading.RLock()
        self.heads: dict[
            str, tuple[str, StoredState]
        ] = {}  # by namespace, while a run is there: its checkpoint
        self._stamp: str | None = None
        self._extents: dict[str, Extent] = {}
        self._failure: Exception | None = None
        self.held: list[LogEntry] = []  # they go with the next write
        self._runs = 0
        self.is_over = False
        self._lease: Lease | None = None

    async def off_loop(self, is_async: bool, work: Callable[..., Result], *args: Any) -> Result:
        """Call `work`: on another thread if it could block an event loop."""
        if not (is_async and self.backend.may_block):
            return work(*args)
        return await self.backend.off_loop(work, *args)

    async def begin(self, is_async: bool) -> None:
        with self._counting:
            self._runs += 1
            if self._runs > 1 or self.settings.conflicts != "pessimistic":
                return
        lease = self._lease = Lease(self.backend, self.thread, self.writer, self.settings.lease_seconds)
        deadline, pause = time.monotonic() + self.settings.lease_wait, 0.005
        while not await self.off_loop(is_async, lease.take):
            if time.monotonic() >= deadline:
                raise ConflictError(
                    f"Thread {self.thread!r} is leased to another run, and was not free within "
                    f"lease_wait={self.settings.lease_wait:g} s"
                )
            await _sleep(is_async, pause * _jitter.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_POLL)
        lease.keep_while(self)

    async def end(self, is_async: bool) -> None:
        with self._counting:
            self._runs -= 1
            self.is_over = not self._runs
        if self.is_over and self._lease is not None:
            await self.off_loop(is_async, self._lease.release)

    def extent(self, namespace: str) -> Extent:
        """The log's extent as this run knows it. If that is out of date, its next write finds out."""
        with self.lock:
            if namespace not in self._extents:
                extent = self.backend.extent(self.thread, namespace)
                if not self._extents:
                    self._stamp = extent.stamp
                self._extents[namespace] = extent
            return self._extents[namespace]

    def is_current(self) -> bool:
        """Whether nobody else has written to the thread since this session last read or wrote it."""
        return self.backend.extent(self.thread, "").stamp == self._stamp

    @property
    def stamp(self) -> str | None:
        """What the run reads from now on is at least as new."""
        return self._stamp

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def look_again(self) -> None:
        """Forget what was read, so that the next read takes the thread as it is by then."""
        with self.lock:
            self._extents.clear()

    @property
    def next_order(self) -> int:
        return version_stamps.count_of(self._stamp) + 1

    def write(self, entries: Sequence[LogEntry]) -> bool:
        """Write, with `lock` held. False if the thread has moved on, and the policy is to merge."""
        if self._failure is not None:
            raise self._failure
        stamp = version_stamps.after_step(self._stamp, self.writer)
        entries = [*self.held, *entries]
        try:
            is_written = self.backend.write(self.thread, Change(self._stamp, stamp, self.writer, entries))
            now = None if is_written else self.backend.extent(self.thread, "").stamp
        except StorageError as error:
            self._failure = error
            raise
        if is_written:
            self.held = []  # only now: a write that Ctrl-C has stopped is tried again, and builds on them
            self._stamp = stamp
            self._extend(entries)
        elif now == self._stamp:
            raise self.conflict("is leased to another run")
        elif now is None or self.settings.conflicts != "merge":
            raise self.conflict("was deleted" if now is None else "was changed by another run")
        else:
            self.look_again()
        return is_written

    def hold(self, entries: Sequence[LogEntry]) -> None:
        """Leave them to the next write. Not under the merge policy, which could not repeat them."""
        self.held += entries
        self._extend(entries)

    def _extend(self, entries: Sequence[LogEntry]) -> None:
        for namespace, number, checkpoint_id, _ in entries:
            if checkpoint_id is not None:
                self._extents[namespace] = Extent(*self._extents[namespace][:2], number + 1)

    def conflict(self, what: str) -> Exception:
        self._failure = ConflictError(
            f"Thread {self.thread!r} {what} while this one worked on it. This run's step was not saved; "
            "its earlier steps were."
        )
        return self._failure


class Lease:
    """A writer's sole right to a thread, which runs out by itself if its holder dies."""

    def __init__(self, backend: Backend, thread: str, writer: str, seconds: float) -> None:
        self._backend, self._seconds = backend, seconds
        self._thread, self._writer = thread, writer
        self._lock = threading.Lock()
        self._is_released = threading.Event()

    def take(self) -> bool:
        with self._lock:  # a renewal must not land after the release
            return not self._is_released.is_set() and self._backend.lease(
                self._thread, self._writer, self._seconds
            )

    def release(self) -> None:
        # If the database is away, the lease runs out by itself.
        with self._lock, contextlib.suppress(StorageError):
            self._is_released.set()
            self._backend.release(self._thread, self._writer)

    def keep_while(self, owner: object) -> None:
        """Renew it while `owner` lives: on a thread, since a node may block for longer than it lasts."""
        holder = weakref.ref(owner)

        def renew() -> None:
            while not self._is_released.wait(self._seconds / _RENEWALS) and holder() is not None:
                with contextlib.suppress(StorageError):
                    self.take()

        threading.Thread(target=renew, name=f"lease of {self._thread}", daemon=True).start()


async def _sleep(is_async: bool, seconds: float) -> None:
    if is_async:
        import asyncio

        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)
