"""Rewriting a whole thread in one change: to prune it, to seal it again, or to copy it."""

from __future__ import annotations

from collections.abc import Callable

from ormsgpack import packb

from agno_port.checkpoint.codec.plain import from_plain
from agno_port.checkpoint.codec.sealing import Seal
from agno_port.checkpoint.log import deltas, stamps
from agno_port.checkpoint.log.backend import Backend, Change, Entry
from agno_port.checkpoint.log.chain import Chain, reading
from agno_port.checkpoint.log.in_memory import MemoryBackend
from agno_port.errors import ConflictError


def rewrite(backend: Backend, thread: str, change: Callable[[list[Entry]], list[Entry]]) -> None:
    stamp, entries = backend.dump(thread)
    if stamp is not None:
        with reading(thread):
            changed = change(entries)
        replace(backend, thread, stamp, stamp, changed)


def replace(backend: Backend, thread: str, expected: str | None, follows: str, entries: list[Entry]) -> None:
    """`follows` is the stamp that the entries were read under. Notes are ordered by its count."""
    writer = stamps.new_writer()
    if not backend.write(
        thread, Change(expected, stamps.after_rewrite(follows, writer), writer, entries, True)
    ):
        raise ConflictError(f"Thread {thread!r} is in use by a run, and was left as it is")


def frozen(thread: str, entries: list[Entry]) -> Backend:
    """The entries of one moment, to read from while the thread moves on."""
    backend = MemoryBackend()
    backend.write(thread, Change(None, "0:", "", entries))
    return backend


def resealed(entries: list[Entry], seal: Seal) -> list[Entry]:
    return [entry._replace(data=seal.close(seal.open(entry.data, may_be_clear=True))) for entry in entries]


def pruned(thread: str, entries: list[Entry], seal: Seal, keep: int) -> list[Entry]:
    """The newest checkpoints of each log, and the whole logs of the tasks that started from those."""
    backend = frozen(thread, entries)
    by_namespace: dict[str, list[Entry]] = {}
    for entry in entries:
        by_namespace.setdefault(entry.namespace, []).append(entry)
    kept: list[Entry] = []
    kept_ids: set[str | None] = set()
    for namespace in sorted(by_namespace, key=len):  # callers first
        chain, extent = Chain(backend, seal, thread, namespace), backend.extent(thread, namespace)
        if ":" in namespace:
            parents = from_plain(chain.record(extent.stop - 1)["metadata"]).get("parents") or {"": None}
            first = extent.first if parents[max(parents, key=len)] in kept_ids else extent.stop
        else:
            first = max(extent.first, extent.stop - keep)
        for entry in sorted(by_namespace[namespace], key=lambda entry: entry.number):
            if entry.number >= first:
                kept.append(
                    entry if entry.checkpoint_id is None else _standing_alone(entry, chain, seal, first)
                )
                kept_ids.add(entry.checkpoint_id or "")
    return kept


def _standing_alone(entry: Entry, chain: Chain, seal: Seal, first: int) -> Entry:
    """It must hold nothing of, and need nothing from, the checkpoints before `first`."""
    record = dict(chain.record(entry.number))
    del record["cost"]
    if record.get("base", first) < first:
        record = {name: value for name, value in record.items() if name not in ("base", "borrowed")}
        record |= deltas.whole(chain.state(entry.number).tree)
    if entry.number == first:
        record.pop("notes", None)
    return entry._replace(data=seal.close(packb(record)))
