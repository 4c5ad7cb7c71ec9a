"""A backend that lasts as long as the process."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

from agno_port.checkpoint.backends.base import Backend, Change, Extent, LogEntry


@dataclass
class _Log:
    checkpoints: dict[int, bytes] = field(default_factory=dict)  # in rising order
    numbers: dict[str, int] = field(default_factory=dict)
    notes: dict[int, list[bytes]] = field(default_factory=dict)


class MemoryBackend(Backend):
    """The `Backend` of an `InMemorySaver`."""

    may_block = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stamps: dict[str, str] = {}
        self._logs: dict[str, dict[str, _Log]] = {}
        self._leases: dict[str, tuple[str, float]] = {}

    def extent(self, thread: str, namespace: str) -> Extent:
        with self._lock:
            numbers = self._log(thread, namespace).checkpoints
            return Extent(self._stamps.get(thread), next(iter(numbers), 0), next(reversed(numbers), -1) + 1)

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        return self._log(thread, namespace).numbers.get(checkpoint_id)

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        with self._lock:
            found = self._log(thread, namespace).checkpoints
            return {number: found[number] for number in range(start, stop) if number in found}

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        with self._lock:
            found = self._log(thread, namespace).notes
            return [(number, data) for number in range(start, stop) for data in found.get(number, ())]

    def write(self, thread: str, change: Change) -> bool:
        with self._lock:
            if self._stamps.get(thread) != change.expected or self._is_anothers(thread, change.writer):
                return False
            if change.replaces_all or thread not in self._logs:
                self._logs[thread] = {}
            for namespace, number, checkpoint_id, data in sorted(
                change.entries, key=lambda entry: entry.number
            ):
                log = self._logs[thread].get(namespace) or self._logs[thread].setdefault(namespace, _Log())
                if checkpoint_id is None:
                    log.notes.setdefault(number, []).append(data)
                else:
                    log.checkpoints[number], log.numbers[checkpoint_id] = data, number
            self._stamps[thread] = change.stamp
            return True

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        with self._lock:
            if self._is_anothers(thread, writer):
                return False
            self._leases[thread] = writer, time.monotonic() + seconds
            return True

    def release(self, thread: str, writer: str) -> None:
        with self._lock:
            if not self._is_anothers(thread, writer):
                self._leases.pop(thread, None)

    def is_leased(self, thread: str) -> bool:
        return self._leases.get(thread, ("", 0))[1] > time.monotonic()

    def threads(self) -> list[str]:
        return list(self._stamps)

    def dump(self, thread: str) -> tuple[str | None, list[LogEntry]]:
        with self._lock:
            entries = []
            for namespace, log in self._logs.get(thread, {}).items():
                entries += [LogEntry(namespace, n, id, log.checkpoints[n]) for id, n in log.numbers.items()]
                entries += [
                    LogEntry(namespace, n, None, data) for n, notes in log.notes.items() for data in notes
                ]
            return self._stamps.get(thread), entries

    def delete(self, thread: str, expected: str | None = None) -> bool:
        with self._lock:
            if expected is not None and (self._stamps.get(thread) != expected or self.is_leased(thread)):
                return False
            self._stamps.pop(thread, None)
            self._logs.pop(thread, None)
            return True

    def _log(self, thread: str, namespace: str) -> _Log:
        return self._logs.get(thread, {}).get(namespace) or _Log()

    def _is_anothers(self, thread: str, writer: str) -> bool:
        holder, until = self._leases.get(thread, (writer, 0))
        return holder != writer and until > time.monotonic()
