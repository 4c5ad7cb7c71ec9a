"""Reading one log. A checkpoint's state is a patch to that of its `base`, back to one that has none."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ormsgpack import unpackb

from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.codec import dedup, patches, stored_values
from agno_port.checkpoint.codec.class_lookup import NotLoaded
from agno_port.checkpoint.codec.envelope import CorruptRecord, Envelope
from agno_port.checkpoint.codec.plain import Plain
from agno_port.checkpoint.codec.stored_values import StoredValue
from agno_port.errors import UnreadableThreadError

Record = dict[str, Any]
Tree = dict[str, Plain]
Values = dict[str, StoredValue]

_FIRST_PAGE, _LARGEST_PAGE = 16, 2048


class ChainState(NamedTuple):
    """A checkpoint's state, with all its patches applied."""

    values: Values
    cost: int  # of reading its chain
    root: int  # the number of its chain's first record

    @property
    def tree(self) -> Tree:
        return {key: value.tree() for key, value in self.values.items()}


def cost_of(record: Record, packed: bytes) -> int:
    """Of reading a record on the way to a state, in the bytes of a chat that take as long to decode."""
    return 2560 + len(record["values"]) + len(packed) // 8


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
        self._outer: dict[tuple[str, int], Values] = {}
        self._last: tuple[Record, ChainState] | None = None

    def start_from(self, record: Record, state: ChainState) -> None:
        """What an earlier read has found. It is used only if the log still has that checkpoint."""
        self._last = record, state

    def record(self, number: int, start: int | None = None) -> Record:
        """`start` is how far back the reading will go, if that is known."""
        if number not in self._records:
            if number not in self._fetched:
                start = (
                    number - self._page if start is None else max(min(start, number), number - _LARGEST_PAGE)
                )
                self._page = min(2 * self._page, _LARGEST_PAGE)
                self._fetched |= self._backend.checkpoints(
                    self._thread, self._namespace, max(0, start), number + 2
                )
            if number not in self._fetched:
                raise CorruptRecord(f"checkpoint number {number} is missing")
            packed = self._envelope.unwrap(self._fetched[number])
            record = self._records[number] = unpackb(packed)
            if record["number"] != number:
                raise CorruptRecord(f"checkpoint number {number} is not the one that was saved there")
            record["cost"] = cost_of(record, packed)
        return self._records[number]

    def state(self, number: int) -> ChainState:
        """A checkpoint's state. Cheapest in rising order, as each then starts from the one before."""
        last, earlier = self._last or ({"number": -1, "id": None}, ChainState({}, 0, 0))
        newest = record = self.record(
            number, last["number"] if 0 <= number - last["number"] < self._page else None
        )
        chain: list[Record] = []
        while record["id"] != last["id"]:
            chain.append(record)
            if (base := record.get("base")) is None:
                state = self._applied(ChainState({}, 0, record["number"]), chain, earlier.values)
                break
            root = record.get("root")  # earlier releases did not store it
            record = self.record(base, last["number"] if (root or 0) <= last["number"] <= base else root)
        else:
            state = self._applied(earlier, chain, earlier.values)
        self._last = newest, state
        return state

    def _applied(self, start: ChainState, chain: list[Record], like: Values) -> ChainState:
        edits: dict[str, tuple[StoredValue | None, list[patches.Patch]]] = {
            key: (value, []) for key, value in start.values.items()
        }
        cost = start.cost
        for record in reversed(chain):
            cost += record["cost"]
            kind, changes, *gone = unpackb(record["values"])
            if kind == patches.SET:
                edits = {key: (None, [[kind, tree]]) for key, tree in changes.items()}
                continue
            for key in record.get("borrowed", ()):
                edits[key] = self.outer_values(record)[key], []
            for key in gone[0]:
                del edits[key]
            for key, patch in changes.items():
                if patch[0] == patches.SET:
                    edits[key] = None, [patch]
                else:
                    edits[key][1].append(patch)
        values = {key: stored_values.patched(*edit, like.get(key)) for key, edit in edits.items()}
        return ChainState(values, cost, start.root)

    def outer_values(self, record: Record) -> Values:
        """The state of the graph that called this one, as it was then."""
        if "outer" not in record:
            return {}
        namespace, number = place = tuple(record["outer"])
        if place not in self._outer:
            outer = Chain(self._backend, self._envelope, self._thread, namespace)
            self._outer[place] = outer.state(number).values
        return self._outer[place]

    def known(self, record: Record, values: Values) -> dedup.Known:
        return lambda key: values[key] if key in values else self.outer_values(record).get(key)

    def notes(self, start: int, stop: int, *, log_stop: int) -> dict[int, list[Record]]:
        """The notes on each checkpoint, in the order written. A step's last is in the next checkpoint."""
        found: dict[int, list[Record]] = {number: [] for number in range(start, stop)}
        for number, data in self._backend.notes(self._thread, self._namespace, start, stop):
            found[number].append(unpackb(self._envelope.unwrap(data)))
        for number in reversed(range(start + 1, min(stop + 1, log_stop))):
            found[number - 1] += self.record(number).get("notes", ())
        return {number: sorted(notes, key=lambda note: note["order"]) for number, notes in found.items()}
