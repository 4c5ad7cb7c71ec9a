"""Receiving the runs of the command's processes, and deciding which to keep."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Listener
from typing import Any

from harness.formats.trace import Run, with_nested
from harness.secrets.scrubber import KnownSecrets
from harness.traffic.messages import NO, YES, Invocation, Message

MOST_BYTES = 1 << 30


@dataclass
class Kept:
    """A run. It stays packed, since a conversation repeats its messages in every state."""

    process: str
    invocation: Invocation
    data: bytes


class Collector:
    """Listens on a socket that only this user can open. With `covered`, it keeps runs that add to that."""

    def __init__(self, limit: int, covered: Iterable[Run] | None) -> None:
        self.runs: list[Kept] = []
        self.imports: dict[str, bytes] = {}  # by process
        self.secrets: dict[str, list[KnownSecrets]] = defaultdict(list)  # by thread, of all its runs
        self.skipped: Counter[str] = Counter()
        self._limit, self._bytes = limit, 0
        self._covered = None if covered is None else set(_steps_of(covered))
        self._threads: set[object] = set()  # a run without one counts as its own
        self._lock = threading.Lock()
        self._readers: list[threading.Thread] = []
        self._listener = Listener(backlog=128)
        self.address: str = self._listener.address
        threading.Thread(target=self._accept, daemon=True).start()

    def is_connected(self) -> bool:
        """Whether a process that has run the target is still there, or what it sent is still unread."""
        return any(reader.is_alive() for reader in self._readers)

    def close(self) -> None:
        with self._lock:
            self._limit = -1
            self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                reader = threading.Thread(target=self._read, args=[self._listener.accept()], daemon=True)
                reader.start()
                self._readers.append(reader)

    def _read(self, connection: Connection[Any, Any]) -> None:
        with connection, suppress(OSError, EOFError):
            while True:
                data = connection.recv_bytes()
                try:
                    message = Message.of(data)
                except Exception as error:
                    message = Message(
                        "", skipped=f"agno-port could not read it back ({type(error).__name__})"
                    )
                with self._lock:
                    has_room = self._limit >= 0 and self._take(message, data)
                if message.wants_room:
                    connection.send_bytes(YES if has_room else NO)

    def _take(self, message: Message, data: bytes) -> bool:
        if message.invocation:
            self._take_run(message, message.invocation, data)
        elif message.imports is not None:
            self.imports[message.process] = data
        elif message.skipped:
            self.skipped[message.skipped] += 1
        return message.wants_room and self._has_room(message.thread)

    def _take_run(self, message: Message, invocation: Invocation, data: bytes) -> None:
        (recorded,), thread = message.recorded, invocation.thread if invocation.after else None
        if thread is not None and recorded.secrets not in self.secrets[thread]:
            self.secrets[thread].append(recorded.secrets)
        if "update" in invocation.turn:
            if thread not in self._threads:
                return
        elif self._covered is not None:
            steps = set(_steps_of(recorded.outcome.trace.runs))
            if steps <= self._covered:
                self.skipped["it adds no coverage"] += 1
                return
            self._covered |= steps
        if self._has_room(thread):
            self._threads.add(object() if thread is None else thread)
            self._bytes += len(data)
            self.runs.append(Kept(message.process, invocation, data))

    def _has_room(self, thread: str | None) -> bool:
        if self._bytes > MOST_BYTES:
            self.skipped[f"{MOST_BYTES >> 30} GiB had been recorded"] += 1
        elif thread not in self._threads and len(self._threads) >= self._limit:
            self.skipped[over_the_limit(self._limit)] += 1
        else:
            return True
        return False


def over_the_limit(limit: int) -> str:
    return f"the limit of {limit} was reached; raise it with --limit"


def _steps_of(runs: Iterable[Run]) -> Iterator[tuple[str, ...]]:
    """The nodes that ran and the edges that they took. For an engine that tells none, what ran next."""
    for prefix, run in with_nested("", list(runs)):
        for step, following in zip(run.steps, [*run.steps[1:], None], strict=False):
            for task in step.tasks:
                yield run.graph, prefix + task.node
                later = [one.node for one in following.tasks] if following else []
                yield from ((run.graph, prefix + task.node, to) for to in (task.next if run.edges else later))
