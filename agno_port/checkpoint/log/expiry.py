"""Deleting the threads that no run has written to for some time."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from agno_port.checkpoint.codec import sealing
from agno_port.checkpoint.codec.sealing import Seal
from agno_port.checkpoint.log import stamps, upkeep
from agno_port.checkpoint.log.backend import Backend
from agno_port.checkpoint.log.chain import Chain, reading
from agno_port.errors import UnreadableThreadError


def expire(
    backend: Backend, seal: Seal, threads: Iterable[str], older_than: timedelta | float, dry_run: bool
) -> Iterator[tuple[str, UnreadableThreadError | None]]:
    """Yields each thread that goes, and with its error each whose age cannot be read."""
    seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f"older_than must be a timedelta or a number of seconds, from 0; got {older_than!r}")
    limit = time.time() - seconds
    for thread in threads:
        try:
            stamp = backend.extent(thread, "").stamp
            if stamp is None or (stamps.time_of(stamp) or _newest_checkpoint(backend, seal, thread)) > limit:
                continue
        except UnreadableThreadError as error:
            yield thread, error
            continue
        if not backend.is_leased(thread) if dry_run else backend.delete(thread, stamp):
            yield thread, None
    if not dry_run:
        backend.erase_removed(is_thorough=False)


def _newest_checkpoint(backend: Backend, seal: Seal, thread: str) -> float:
    """Its time, in any namespace."""
    entries = backend.dump(thread)[1]
    copy, times = upkeep.frozen(thread, entries), []
    with reading(thread):
        keys = seal if any(sealing.checked(entry.data)[0] for entry in entries[:1]) else Seal()
        for namespace in {entry.namespace for entry in entries}:
            newest = Chain(copy, keys, thread, namespace).record(copy.extent(thread, namespace).stop - 1)
            times.append(datetime.fromisoformat(newest["at"]).timestamp())
    return max(times, default=0)
