"""What the app's own code read from the clock and drew by chance, as a recording holds it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.trace import Place

NS = 10**9  # in a second

_EIGHT_DIGITS = re.compile(r"(?=([0-9a-f]{8}))")


@dataclass
class Zone:
    abbreviation: str
    offset: int  # seconds east of UTC, when the run began
    name: str | None = None


@dataclass
class Strand:
    """What one sequence of app code took: a task, a thread that it started, a reducer's call."""

    # For each clock, the nanoseconds from one reading to the next. The first counts from `Readings.start`.
    clocks: dict[str, list[int]] = field(default_factory=dict)
    uuids: int = 0
    seed: int | None = None  # in place of the recording's
    place: Place | None = None  # of a task; with `send`, it lets a benchmark know the task unobserved
    send: int | None = None


@dataclass
class Readings:
    seed: int = 0
    start: dict[str, int] = field(default_factory=dict)
    zone: Zone | None = None
    strands: dict[str, Strand] = field(default_factory=dict)


def derived(*parts: object) -> int:
    """128 bits that depend on `parts` alone."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:16])


def uuid_bits(seed: int, strand: str, index: int) -> int:
    return derived(seed, strand, "uuid", index)


def drawn_ids(readings: Readings | None, ids: Iterable[str]) -> set[str]:
    """Those of `ids` that hold a UUID that the app drew, or its first eight digits.

    They come out the same in every replay, but they are generated all the same.
    """
    if readings is None:
        return set()
    heads = set()
    for key, strand in readings.strands.items():
        seed, name = (readings.seed, key) if strand.seed is None else (strand.seed, "")
        heads |= {f"{uuid_bits(seed, name, index) >> 96:08x}" for index in range(strand.uuids)}
    return {id for id in ids if heads.intersection(_EIGHT_DIGITS.findall(id))}
