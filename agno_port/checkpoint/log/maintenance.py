"""Work on whole threads between runs: pruning, encrypting again, replacing and expiring.

A thread is read as of one moment, changed in memory, and written back in one change that names the stamp it
was read under. If a run has written to it meanwhile, it stays as it is.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta

from ormsgpack import packb

from agno_port.checkpoint.backends.base import Backend, Change, LogEntry
from agno_port.checkpoint.backends.memory import MemoryBackend
from agno_port.checkpoint.codec.envelope import Envelope, split_header
from agno_port.checkpoint.codec.plain import from_plain
from agno_port.checkpoint.log import deltas, version_stamps
from agno_port.checkpoint.log.chain import Chain, reading
from agno_port.errors import ConflictError, UnreadableThreadError


def rewrite(backend: Backend, thread: str, change: Callable[[list[LogEntry]], list[LogEntry]]) -> None:
    stamp, entries = backend.dump(thread)
    if stamp is not None:
        with reading(thread):
            changed = change(entries)
        replace(backend, thread, stamp, stamp, changed)


def replace(
    backend: Backend, thread: str, expected: str | None, follows: str, entries: list[LogEntry]
) -> None:
    """`follows` is the stamp that the entries were read under. Notes are ordered by its count."""
    writer = version_stamps.new_writer()
    if not backend.write(
        thread, Change(expected, version_stamps.after_rewrite(follows, writer), writer, entries, True)
    ):
        raise ConflictError(f"Thread {thread!r} is in use by a run, and was left as it is")


def snapshot(thread: str, entries: list[LogEntry]) -> Backend:
    """The entries of one moment as a backend, to read from while the thread moves on."""
    backend = MemoryBackend()
    backend.write(thread, Change(None, "0:", "", entries))
    return backend


def reencrypted(entries: list[LogEntry], envelope: Envelope) -> list[LogEntry]:
    return [
        entry._replace(data=envelope.wrap(envelope.unwrap(entry.data, may_be_clear=True)))
        for entry in entries
    ]


def pruned(thread: str, entries: list[LogEntry], envelope: Envelope, keep: int) -> list[LogEntry]:
    """The newest checkpoints of each log, and the whole logs of the tasks that started from those."""
    backend = snapshot(thread, entries)
    by_namespace: dict[str, list[LogEntry]] = {}
    for entry in entries:
        by_namespace.setdefault(entry.namespace, []).append(entry)
    kept: list[LogEntry] = []
    kept_ids: set[str | None] = set()
    for namespace in sorted(by_namespace, key=len):  # callers first
        chain, extent = Chain(backend, envelope, thread, namespace), backend.extent(thread, namespace)
        if ":" in namespace:
            parents = from_plain(chain.record(extent.stop - 1)["metadata"]).get("parents") or {"": None}
            first = extent.first if parents[max(parents, key=len)] in kept_ids else extent.stop
        else:
            first = max(extent.first, extent.stop - keep)
        for entry in sorted(by_namespace[namespace], key=lambda entry: entry.number):
            if entry.number >= first:
                kept.append(
                    entry if entry.checkpoint_id is None else _self_contained(entry, chain, envelope, first)
                )
                kept_ids.add(entry.checkpoint_id or "")
    return kept


def _self_contained(entry: LogEntry, chain: Chain, envelope: Envelope, first: int) -> LogEntry:
    """It must hold nothing of, and need nothing from, the checkpoints before `first`."""
    record = dict(chain.record(entry.number))
    del record["cost"]
    if record.get("base", first) < first:
        record = {name: value for name, value in record.items() if name not in ("base", "root", "borrowed")}
        record |= deltas.whole(chain.state(entry.number).tree)
    if entry.number == first:
        record.pop("notes", None)
    return entry._replace(data=envelope.wrap(packb(record)))


def expire(
    backend: Backend, envelope: Envelope, threads: Iterable[str], older_than: timedelta | float, dry_run: bool
) -> Iterator[tuple[str, UnreadableThreadError | None]]:
    """Delete old threads. Yields each that goes, and with its error each whose age cannot be read."""
    seconds = older_than.total_seconds() if isinstance(older_than, timedelta) else older_than
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise ValueError(f"older_than must be a timedelta or a number of seconds, from 0; got {older_than!r}")
    limit = time.time() - seconds
    for thread in threads:
        try:
            stamp = backend.extent(thread, "").stamp
            if (
                stamp is None
                or (version_stamps.time_of(stamp) or _time_of_newest_checkpoint(backend, envelope, thread))
                > limit
            ):
                continue
        except UnreadableThreadError as error:
            yield thread, error
            continue
        if not backend.is_leased(thread) if dry_run else backend.delete(thread, stamp):
            yield thread, None
    if not dry_run:
        backend.erase_removed(is_thorough=False)


def _time_of_newest_checkpoint(backend: Backend, envelope: Envelope, thread: str) -> float:
    """For a stamp that has no time. All namespaces count."""
    entries = backend.dump(thread)[1]
    copy, times = snapshot(thread, entries), []
    with reading(thread):
        keys = envelope if any(split_header(entry.data)[0] for entry in entries[:1]) else Envelope()
        for namespace in {entry.namespace for entry in entries}:
            newest = Chain(copy, keys, thread, namespace).record(copy.extent(thread, namespace).stop - 1)
            times.append(datetime.fromisoformat(newest["at"]).timestamp())
    return max(times, default=0)
