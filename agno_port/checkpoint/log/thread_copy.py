"""One moment of a whole thread, held in memory: to check it, to read it, or to write it to another saver."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from agno_port.checkpoint.backends.base import Backend, Extent, LogEntry
from agno_port.checkpoint.codec.envelope import CorruptRecord, Envelope, split_header
from agno_port.checkpoint.log import maintenance
from agno_port.checkpoint.log.chain import Chain, reading
from agno_port.checkpoint.log.saver import LogSaver
from agno_port.checkpoint.log.version_stamps import count_of
from agno_port.errors import StorageError


@dataclass
class ThreadCopy:
    """All of a thread's entries, and the stamp that they were read under."""

    thread: str
    stamp: str
    entries: list[LogEntry]
    envelope: Envelope

    @classmethod
    def of(cls, saver: LogSaver, thread: str) -> ThreadCopy | None:
        stamp, entries = saver.backend.dump(thread)
        return None if stamp is None else cls(thread, stamp, entries, saver.envelope)

    @cached_property
    def namespaces(self) -> list[str]:
        return sorted({entry.namespace for entry in self.entries})

    @cached_property
    def is_encrypted(self) -> bool:
        return any(split_header(entry.data)[0] for entry in self.entries)

    def extent(self, namespace: str) -> Extent:
        return self._backend.extent(self.thread, namespace)

    def chain(self, namespace: str) -> Chain:
        return Chain(
            self._backend, self.envelope if self.is_encrypted else Envelope(), self.thread, namespace
        )

    def holds_all_of(self, other: ThreadCopy) -> bool:
        return Counter(other.entries) <= Counter(self.entries)

    def check(self) -> None:
        """Raises UnreadableThreadError. Without its key, a thread's checksums and numbering are checked."""
        with reading(self.thread):
            if not self.entries:
                raise CorruptRecord("its records are missing")
            numbers: dict[str, set[int]] = {namespace: set() for namespace in self.namespaces}
            for entry in self.entries:
                split_header(entry.data)
                if entry.checkpoint_id is not None:
                    numbers[entry.namespace].add(entry.number)
            for entry in self.entries:
                _require(numbers[entry.namespace], entry.number)
            for found in numbers.values():
                _require(found, *range(min(found), max(found)))
            if self.envelope.has_key or not self.is_encrypted:
                self._check_links(numbers)

    def write_to(self, saver: LogSaver, over: ThreadCopy | None) -> None:
        """In one change, and only if the saver still holds `over`. It is then read back."""
        backend = saver.backend
        maintenance.replace(backend, self.thread, over.stamp if over else None, self.stamp, self.entries)
        written = ThreadCopy.of(saver, self.thread)
        if written is not None and written.holds_all_of(self):  # a run may have added to it already
            return
        if written is not None and count_of(written.stamp) == count_of(self.stamp) + 1:
            if over is None:
                backend.delete(self.thread)
            else:
                maintenance.replace(backend, self.thread, written.stamp, over.stamp, over.entries)
        raise StorageError(f"Thread {self.thread!r} does not read back as it was written")

    @cached_property
    def _backend(self) -> Backend:
        return maintenance.snapshot(self.thread, self.entries)

    def _check_links(self, numbers: dict[str, set[int]]) -> None:
        for namespace, found in numbers.items():
            chain, (_, first, stop) = self.chain(namespace), self.extent(namespace)
            for record in map(chain.record, reversed(range(first, stop))):
                if self._backend.number_of(self.thread, namespace, record["id"]) != record["number"]:
                    raise CorruptRecord(f"checkpoint number {record['number']} is filed under another id")
                _require(found, record.get("base", first))
                if "outer" in record:
                    _require(numbers.get(record["outer"][0], set()), record["outer"][1])
            chain.notes(first, stop, log_stop=stop)


def _require(numbers: set[int], *wanted: int) -> None:
    for number in wanted:
        if number not in numbers:
            raise CorruptRecord(f"checkpoint number {number} is missing")
