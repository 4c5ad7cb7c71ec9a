"""The chance seam: each strand of app code draws from generators of its own, seeded from the recording.

Libraries keep the global generators, so what LangGraph draws from them shifts nothing.
"""

from __future__ import annotations

import functools
import random
import sys
import uuid
import weakref
from collections.abc import Callable
from typing import Any

from harness.replay.lookups import Lookups, is_for_app
from harness.replay.patching import when_imported
from harness.replay.readings import derived, uuid_bits
from harness.replay.strands import Cursor, Strands

_NUMPY_ALIASES = {"seed": "seed", "sample": "random_sample", "ranf": "random_sample"}
_TICKS_BEFORE_1970 = 141_427 * 86_400 * 10**7  # of 100 ns, since the Gregorian calendar began
_LEVELS = 3  # an address repeats run, step and task


class Chance:
    def __init__(self, strands: Strands, time_ns: Callable[[], int]) -> None:
        self._strands, self._time_ns = strands, time_ns
        self._makers: dict[str, Callable[[int], Any]] = {"random": random.Random}
        # The app's own seeds, by family and then by the address of the task that gave each.
        self._seeds: dict[str, dict[tuple[int, ...], int]] = {}
        self._made: weakref.WeakSet[random.Random] = weakref.WeakSet()
        self._made_by_numpy: list[Any] = []  # while importing: they cannot be held weakly
        self._is_bookmarked = False

    def install(self, lookups: Lookups) -> None:
        shared = vars(random)["_inst"]
        for name in random.__all__:
            if getattr(getattr(random, name), "__self__", None) is shared:
                lookups.offer(random, name, self._method("random", name, random.seed))
        self._seed_new_generators()
        lookups.offer(uuid, "uuid4", lambda: uuid.UUID(int=self._uuid_bits(), version=4))
        lookups.offer(uuid, "uuid1", self._uuid1)
        if hasattr(uuid, "uuid7"):  # from Python 3.14
            for name, make in (("uuid6", self._uuid6), ("uuid7", self._uuid7), ("uuid8", self._uuid8)):
                lookups.offer(uuid, name, make)
        when_imported("numpy.random", functools.partial(self._install_for_numpy, lookups))

    def bookmark(self) -> Callable[[], None]:
        """A function that takes the app's seeds, and the generators that it has made, back to now."""
        self._is_bookmarked = True
        seeds = {family: dict(given) for family, given in self._seeds.items()}
        states = [(generator, generator.getstate()) for generator in self._made]
        numpy_states = [(made.bit_generator, made.bit_generator.state) for made in self._made_by_numpy]

        def rewind() -> None:
            self._seeds = {family: dict(given) for family, given in seeds.items()}
            for generator, state in states:
                generator.setstate(state)
            for bits, numpy_state in numpy_states:
                bits.state = numpy_state

        return rewind

    def _method(self, family: str, name: str, seed_shared: Callable[..., None]) -> Callable[..., Any]:
        def draw(*args: Any, **kwargs: Any) -> Any:
            return getattr(self._generator(self._strands.current(), family), name)(*args, **kwargs)

        def seed(*args: Any, **kwargs: Any) -> None:
            seed_shared(*args, **kwargs)  # the app may count on it for a library that draws
            cursor = self._strands.current()
            generator = self._generator(cursor, family)
            if [*args[:1], kwargs.get("a", kwargs.get("seed"))][0] is None:
                cursor.generators[family] = self._makers[family](self._new_seed())
                return
            generator.seed(*args, **kwargs)
            if cursor.is_task:
                earlier = self._seeds.get(family, {}) if cursor.address else {}
                self._seeds[family] = earlier | {cursor.address: _summary_of(generator)}

        return seed if name == "seed" else draw

    def _generator(self, cursor: Cursor, family: str) -> Any:
        if family not in cursor.generators:
            if self._strands.is_live:
                self._strands.entry(cursor)
            given = {} if cursor.has_own_seed else self._seeds.get(family, {})
            earlier = [address for address in given if _comes_before(address, cursor.address)]
            seed = given[max(earlier)] if earlier else cursor.seed
            cursor.generators.setdefault(family, self._makers[family](derived(seed, cursor.name, family)))
        return cursor.generators[family]

    def _new_seed(self) -> int:
        """For a generator that would have asked the system. No seed of the app's decides it."""
        cursor = self._strands.current()
        with self._strands.lock:
            if self._strands.is_live:
                self._strands.entry(cursor)
            count = cursor.generators["made"] = cursor.generators.get("made", 0) + 1
        return derived(cursor.seed, cursor.name, "made", count)

    def _seed_new_generators(self) -> None:
        seed = random.Random.seed

        @functools.wraps(seed)
        def seed_for_app(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if is_for_app(sys._getframe(1), ("random",)):
                self._made.add(generator)
                a = self._new_seed() if a is None else a
            seed(generator, a, version)

        random.Random.seed = seed_for_app  # type: ignore[method-assign, assignment]

    def _uuid_bits(self) -> int:
        cursor = self._strands.current()
        with self._strands.lock:
            index, cursor.uuids = cursor.uuids, cursor.uuids + 1
            if self._strands.is_live:
                entry = self._strands.entry(cursor)
                entry.uuids = max(entry.uuids, cursor.uuids)
        return uuid_bits(cursor.seed, cursor.name, index)

    def _uuid1(self, node: int | None = None, clock_seq: int | None = None) -> uuid.UUID:
        """Drawn like any other, so that the recording holds no address of the machine."""
        drawn = uuid.UUID(int=self._uuid_bits())
        sequence = drawn.clock_seq if clock_seq is None else clock_seq & 0x3FFF
        address = drawn.node | 1 << 40 if node is None else node  # the multicast bit marks it as made up
        return uuid.UUID(fields=(*drawn.fields[:3], sequence >> 8, sequence & 0xFF, address), version=1)

    def _uuid6(self, node: int | None = None, clock_seq: int | None = None) -> uuid.UUID:
        ticks, drawn = self._time_ns() // 100 + _TICKS_BEFORE_1970, self._uuid_tail()
        sequence = drawn >> 48 if clock_seq is None else clock_seq
        return _uuid(
            6, ticks >> 12, ticks, sequence << 48 | (drawn | 1 << 40 if node is None else node) % 2**48
        )

    def _uuid7(self) -> uuid.UUID:
        """The nanoseconds follow the milliseconds, so that these sort in the order made, as Python's do."""
        milliseconds, rest = divmod(self._time_ns(), 10**6)
        return _uuid(7, milliseconds, rest >> 8, rest << 54 | self._uuid_tail() % 2**54)

    def _uuid8(self, a: int | None = None, b: int | None = None, c: int | None = None) -> uuid.UUID:
        drawn = self._uuid_bits()
        return _uuid(
            8, drawn >> 80 if a is None else a, drawn >> 64 if b is None else b, drawn if c is None else c
        )

    def _uuid_tail(self) -> int:
        """For a UUID that starts with the time. It ends in the digits that `drawn_ids` looks for."""
        bits = self._uuid_bits()
        return bits % 2**32 << 32 | bits >> 96

    def _install_for_numpy(self, lookups: Lookups, module: Any) -> None:
        self._makers["numpy"] = lambda seed: module.RandomState(memoryview(seed.to_bytes(16)).cast("I"))
        seed_shared, default_rng = module.seed, module.default_rng
        for name in module.__all__:
            owner = getattr(getattr(module, name), "__self__", None)
            if name in _NUMPY_ALIASES or isinstance(owner, module.RandomState):
                method = self._method("numpy", _NUMPY_ALIASES.get(name, name), seed_shared)
                lookups.offer(module, name, method)

        def seeded_rng(seed: Any = None) -> Any:
            made = default_rng(self._new_seed() if seed is None else seed)
            if not self._strands.is_live and not self._is_bookmarked:
                self._made_by_numpy.append(made)
            return made

        lookups.offer(module, "default_rng", seeded_rng)


def _uuid(version: int, high: int, middle: int, low: int) -> uuid.UUID:
    """From the 48, 12 and 62 bits that lie around the version and the variant."""
    return uuid.UUID(int=high % 2**48 << 80 | version << 76 | middle % 2**12 << 64 | 2 << 62 | low % 2**62)


def _summary_of(generator: Any) -> int:
    state = generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
    return derived([int(word) for word in state[1][:8]])


def _comes_before(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether the task at `one` has run before that at `other` begins, or is running it."""
    for level, (first, second) in enumerate(zip(one, other, strict=False)):
        if first != second:
            return first < second and level % _LEVELS != _LEVELS - 1  # siblings run side by side
    return len(one) <= len(other)
