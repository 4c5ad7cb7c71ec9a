"""What a saver remembers of the threads that it has used last, so that a turn need not read them again.

A head is used as it is only while its thread has the same stamp. After another worker's steps it is a start
for their patches, provided that the thread was only appended to and still has that very checkpoint.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

from ormsgpack import packb, unpackb

from agno_port.checkpoint.log.chain import ChainState, Record

# Decoding adds the columns of messages, which have every field, to their packed trees.
_GROWTH = 3
_OVERHEAD, _OVERHEAD_OF_A_KEY = 4096, 400  # bytes of Python's objects


class Head(NamedTuple):
    """A log's newest checkpoint, as it was under a stamp."""

    stamp: str | None
    record: Record
    notes: list[Record]
    state: ChainState


class _Entry(NamedTuple):
    stamp: str | None
    packed: bytes  # the record and its notes
    state: ChainState
    size: int


class HeadCache:
    """Past its limit, the heads that were used longest ago go."""

    def __init__(self, limit: float) -> None:
        self._limit, self._size = limit, 0
        self._heads: OrderedDict[tuple[str, str], _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, thread: str, namespace: str) -> Head | None:
        with self._lock:
            if (found := self._heads.get((thread, namespace))) is None:
                return None
            self._heads.move_to_end((thread, namespace))
        record, notes = unpackb(found.packed)
        return Head(found.stamp, record, notes, found.state)

    def put(self, thread: str, namespace: str, head: Head) -> None:
        record = {name: part for name, part in head.record.items() if name not in ("values", "notes")}
        packed, values = packb([record, head.notes]), head.state.values.values()
        size = _OVERHEAD + len(packed) + sum([_GROWTH * one.size + _OVERHEAD_OF_A_KEY for one in values])
        with self._lock:
            self._drop((thread, namespace))
            if size <= self._limit:
                self._heads[thread, namespace] = _Entry(head.stamp, packed, head.state, size)
                self._size += size
            while self._size > self._limit:
                self._drop(next(iter(self._heads)))

    def forget(self, threads: Collection[str]) -> None:
        """So that what was deleted does not stay in memory."""
        with self._lock:
            for key in [key for key in self._heads if key[0] in threads]:
                self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        if entry := self._heads.pop(key, None):
            self._size -= entry.size
