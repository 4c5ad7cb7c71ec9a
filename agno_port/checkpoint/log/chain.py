"""Reading one log. A checkpoint's state is a patch to that of its `base`, back to one that has none."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ormsgpack import unpackb

from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.codec import dedup, patches
from agno_port.checkpoint.codec.class_lookup import NotLoaded
from agno_port.checkpoint.codec.envelope import CorruptRecord, Envelope
from agno_port.checkpoint.codec.plain import Plain
from agno_port.errors import UnreadableThreadError

Record = dict[str, Any]
Tree = dict[str, Plain]

RECORD_COST = 256  # what fetching a record costs, counted in bytes of reading one
_FIRST_PAGE, _LARGEST_PAGE = 8, 2048


class ChainState(NamedTuple):
    """A checkpoint's state, with all its patches applied."""

    tree: Tree
    cost: int  # of reading it: the bytes of its chain


@contextmanager
def reading(thread: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading stored data into an `UnreadableThreadError`."""
    try:
        yield
    except (CorruptRecord, NotLoaded) as error:
        raise UnreadableThreadError(f"Thread {thread!r} cannot be read: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"a record is damaged, or no longer fits its class ({type(error).__name__}: {error})"
        raise UnreadableThreadError(f"Thread {thread!r} cannot be read: {cause}") from error


class Chain:
    """A reader of one log's records. It keeps what it has fetched, so it serves one read only."""

    def __init__(self, backend: Backend, envelope: Envelope, thread: str, namespace: str) -> None:
        self._backend, self._envelope, self._thread, self._namespace = backend, envelope, thread, namespace
        self._fetched: dict[int, bytes] = {}
        self._records: dict[int, Record] = {}
        self._page = _FIRST_PAGE
        self._outer: dict[tuple[str, int], Tree] = {}
        self._last: tuple[int, ChainState] | None = None

    def record(self, number: int) -> Record:
        if number not in self._records:
            if number not in self._fetched:
                # Reading goes backwards, and how far is not known beforehand.
                start, self._page = max(0, number - self._page), min(2 * self._page, _LARGEST_PAGE)
                self._fetched |= self._backend.checkpoints(self._thread, self._namespace, start, number + 2)
            if number not in self._fetched:
                raise CorruptRecord(f"checkpoint number {number} is missing")
            packed = self._envelope.unwrap(self._fetched[number])
            record = self._records[number] = unpackb(packed)
            if record["number"] != number:
                raise CorruptRecord(f"checkpoint number {number} is not the one that was saved there")
            record["cost"] = len(packed) + RECORD_COST
        return self._records[number]

    def state(self, number: int) -> ChainState:
        """A checkpoint's state. Cheapest in rising order, as each then starts from the one before."""
        chain: list[Record] = []
        at: int | None = number
        while at is not None and not (self._last and self._last[0] == at):
            chain.append(self.record(at))
            at = chain[-1].get("base")
        tree, cost = ({}, 0) if at is None or self._last is None else self._last[1]
        tree = patches.settled(tree)
        for record in reversed(chain):
            for key in record.get("borrowed", ()):
                tree[key] = patches.settled(self.outer_tree(record)[key])
            tree = patches.applied(tree, unpackb(record["values"]))
            cost += record["cost"]
        self._last = number, ChainState(patches.settled(tree), cost)
        return self._last[1]

    def outer_tree(self, record: Record) -> Tree:
        """The state of the graph that called this one, as it was then."""
        if "outer" not in record:
            return {}
        namespace, number = place = tuple(record["outer"])
        if place not in self._outer:
            self._outer[place] = (
                Chain(self._backend, self._envelope, self._thread, namespace).state(number).tree
            )
        return self._outer[place]

    def known(self, record: Record, tree: Tree) -> dedup.Known:
        return lambda key: tree[key] if key in tree else self.outer_tree(record).get(key)

    def notes(self, start: int, stop: int, *, log_stop: int) -> dict[int, list[Record]]:
        """The notes on each checkpoint, in the order written. A step's last is in the next checkpoint."""
        found: dict[int, list[Record]] = {number: [] for number in range(start, stop)}
        for number, data in self._backend.notes(self._thread, self._namespace, start, stop):
            found[number].append(unpackb(self._envelope.unwrap(data)))
        for number in reversed(range(start + 1, min(stop + 1, log_stop))):
            found[number - 1] += self.record(number).get("notes", ())
        return {number: sorted(notes, key=lambda note: note["order"]) for number, notes in found.items()}
