"""What the app's own code read from the clock and drew at random, as a recording holds it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.formats.storage import stored_as
from harness.formats.trace import Place

NS = 10**9  # in a second

WITHHELD = 0  # in place of a seed that a secret was drawn from
# A sequence's first calls of one function get a seed each. Later ones share theirs with as many others.
_CALLS_APART = 1000

_EIGHT_DIGITS = re.compile(r"(?=([0-9a-f]{8}))")


@dataclass
class Zone:
    abbreviation: str
    offset: int  # seconds east of UTC, when the run began
    name: str | None = None


@dataclass
class Completion:
    """The futures that one call of `as_completed` or `wait` handed over, by the order of their starts."""

    count: int  # that it was given
    order: list[int] = field(default_factory=list)

    def of(self, futures: list[Any]) -> list[Any]:
        return [futures[position] for position in self.order if position in range(len(futures))]

    def rest_of(self, futures: list[Any]) -> list[Any]:
        return [futures[position] for position in sorted(set(range(len(futures))) - set(self.order))]


@dataclass
class SequenceReadings:
    """What one sequence of app code took: a task, a thread that it started, a reducer's call."""

    # For each clock, the nanoseconds from one reading to the next. The first counts from `Readings.start`.
    # What a library read is under "time MODULE".
    clocks: dict[str, list[int]] = field(default_factory=dict)
    uuids: int = 0
    draws: dict[str, list[int]] = field(default_factory=dict)  # the seeds of `random`, `numpy` and `uuid`
    # By a library's module, or `tempfile`: as much of each id or name that it made as the files show.
    generated: dict[str, list[str]] = field(default_factory=dict)
    completions: list[Completion] = field(default_factory=list)
    hidden: list[int] = field(default_factory=list)  # which of a reducer's arguments its key leaves out
    seed: int | None = None  # format 1: in place of the recording's
    place: Place | None = None  # of a task; with `send`, it lets a benchmark know the task unobserved
    send: int | None = None


@dataclass
class Readings:
    seed: int | None = None  # format 1 derived every draw from it
    start: dict[str, int] = field(default_factory=dict)
    zone: Zone | None = None
    sequences: dict[str, SequenceReadings] = field(default_factory=dict, metadata=stored_as("strands"))
    temporary_folder: str | None = None  # if the files show a temporary path
    tick: int = 0  # in nanoseconds: how a clock goes on past its readings. With 0, it follows the real one


@dataclass
class Seeds:
    """One sequence's way through its seeds of one family. Each call that draws has a seed of its own."""

    taken: int = 0
    calls: dict[str, int] = field(default_factory=dict)  # by function
    slots: dict[str, int] = field(default_factory=dict)  # where the seed is that it last took

    def next(self, function: str, stored: list[int], name: str, *, is_live: bool = False) -> tuple[int, int]:
        """Its index in `stored`, and the seed. One that is not there depends on `name` and that index."""
        count = self.calls.get(function, 0)
        self.calls[function] = count + 1
        if count < _CALLS_APART or count % _CALLS_APART == 0:
            self.slots[function], self.taken = self.taken, self.taken + 1
        slot = self.slots[function]
        if is_live and slot == len(stored):
            stored.append(WITHHELD)
        if is_live and stored[slot] == WITHHELD:
            stored[slot] = int.from_bytes(os.urandom(16))
        seed = (stored[slot] if slot < len(stored) else WITHHELD) or derived(name, slot)
        return slot, seed % 2**128 if count < _CALLS_APART else derived(seed, count)


def derived(*parts: object) -> int:
    """128 bits that depend on `parts` alone."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:16])


def uuid_bits(seed: int, sequence: str, index: int) -> int:
    return derived(seed, sequence, "uuid", index)


def drawn_ids(readings: Readings | None, ids: Iterable[str]) -> set[str]:
    """Those of `ids` that hold a UUID that the app or a library drew, or its first eight digits.

    They come out the same in every replay, but they are generated all the same.
    """
    if readings is None:
        return set()
    heads: set[str] = set()
    for key, sequence in readings.sequences.items():
        seed, name = (readings.seed, key) if sequence.seed is None else (sequence.seed, "")
        heads.update(value[:8] for values in sequence.generated.values() for value in values)
        seeds, stored = Seeds(), sequence.draws.get("uuid", [])
        for index in range(sequence.uuids):
            bits = (
                seeds.next("uuid", stored, f"{key} uuid")[1] if seed is None else uuid_bits(seed, name, index)
            )
            heads.add(f"{bits >> 96:08x}")
    return {id for id in ids if heads.intersection(_EIGHT_DIGITS.findall(id))}
