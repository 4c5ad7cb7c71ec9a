"""The randomness seam: each call by which app code draws gets a seed of its own, which the recording keeps.

A live run takes every seed from the system, so no draw says anything about another, and the seed of one
that became a secret can be left out. Seeds are stored by sequence and by family: `random`, numpy's global
functions, numpy's generators and `uuid`.

Once the app has given a seed itself, a sequence draws from one generator as it would without us. A task that
runs later gets a generator derived from that seed. In a format 1 recording, every sequence has one generator,
derived from the recording's seed.

Libraries keep the global generators, so what LangGraph draws from them shifts nothing.
"""

from __future__ import annotations

import _random
import functools
import random
import sys
import uuid
import weakref
from collections.abc import Callable, Collection
from typing import Any

from harness.capture.nondeterminism.drawn_secrets import Draw, draws_behind
from harness.capture.nondeterminism.sequences import SequenceCursor, SequenceTracker
from harness.formats.readings import WITHHELD, Seeds, derived, uuid_bits
from harness.patching.app_only import AppOnlyPatches
from harness.patching.frames import is_app, is_app_through
from harness.patching.registry import patch
from harness.patching.wrapping import when_imported
from harness.per_run import PerRun

_NUMPY_ALIASES = {"seed": "seed", "sample": "random_sample", "ranf": "random_sample"}
_TICKS_BEFORE_1970 = 141_427 * 86_400 * 10**7  # of 100 ns, since the Gregorian calendar began
_STATE_METHODS = ("getstate", "setstate", "get_state", "set_state")
_LEVELS = 3  # an address repeats run, step and task


class Randomness:
    """Stands behind the functions of `random`, `numpy.random` and `uuid` that app code calls."""

    def __init__(self, tracker: SequenceTracker, time_ns: Callable[[], int]) -> None:
        self._tracker, self._time_ns = tracker, time_ns
        self._factories: dict[str, Callable[[int], Any]] = {"random": _python_generator}
        self._made: weakref.WeakSet[random.Random] = weakref.WeakSet()
        self._made_by_numpy: list[Any] = []  # while importing: they cannot be held weakly
        self._is_bookmarked = False
        self._is_format_1 = tracker.readings.seed is not None
        self._draws = PerRun(dict[str, list[Draw]])  # of a live run, by sequence

    def install(self, patches: AppOnlyPatches) -> None:
        shared = vars(random)["_inst"]
        names = [
            name for name in random.__all__ if getattr(getattr(random, name), "__self__", None) is shared
        ]
        for name in names:
            patches.patch_function(random, name, self._method("random", name, random.seed))
        self._follow_new_generators([name for name in names if name not in ("seed", *_STATE_METHODS)])
        makers: dict[str, Callable[..., uuid.UUID]] = {"uuid4": _uuid4, "uuid1": _uuid1}
        if hasattr(uuid, "uuid7"):  # from Python 3.14
            makers |= {"uuid6": self._uuid6, "uuid7": self._uuid7, "uuid8": _uuid8}
        for name, make in makers.items():
            patches.patch_function(uuid, name, functools.partial(self._draw_uuid, make))
        when_imported("numpy.random", functools.partial(self._install_for_numpy, patches))

    def withhold(self, secrets: list[str], shown: Callable[[], Collection[str]]) -> None:
        """Take the seeds out of a live run's readings that any of `secrets` was drawn from."""
        for key, draw in draws_behind(
            secrets, {key: list(draws) for key, draws in self._draws.get().items()}, shown
        ):
            self._tracker.readings.sequences[key].draws[draw.family][draw.slot] = WITHHELD

    def bookmark(self) -> Callable[[], None]:
        """A function that takes the app's seeds, and the generators that it has made, back to now."""
        self._is_bookmarked = True
        seeds = {family: dict(given) for family, given in self._tracker.app_seeds.items()}
        states = [(generator, generator.getstate()) for generator in self._made]
        numpy_states = [(made.bit_generator, made.bit_generator.state) for made in self._made_by_numpy]

        def rewind() -> None:
            self._tracker.app_seeds = {family: dict(given) for family, given in seeds.items()}
            for generator, state in states:
                generator.setstate(state)
            for bits, numpy_state in numpy_states:
                bits.state = numpy_state

        return rewind

    def _method(self, family: str, name: str, seed_shared: Callable[..., None]) -> Callable[..., Any]:
        def draw(*args: Any, **kwargs: Any) -> Any:
            cursor = self._tracker.current()
            generator = self._seeded(cursor, family)
            if generator is None and name in _STATE_METHODS:  # the app means to repeat its draws
                generator = cursor.generators[family] = self._factories[family](self._new_seed(family))
                cursor.generators[family, "slot"] = cursor.seeds[family].slots["new"]
            if generator is None:
                return self._draw(cursor, family, name, args, kwargs)
            result = getattr(generator, name)(*args, **kwargs)
            if (slot := cursor.generators.get((family, "slot"))) is not None:
                self._note(cursor, family, slot, name, result, args)
            return result

        def seed(*args: Any, **kwargs: Any) -> None:
            seed_shared(*args, **kwargs)  # the app may count on it for a library that draws
            cursor = self._tracker.current()
            cursor.generators.pop((family, "slot"), None)
            if [*args[:1], kwargs.get("a", kwargs.get("seed"))][0] is None:
                fresh = self._factories[family](self._new_seed(family)) if self._is_format_1 else None
                cursor.generators[family] = fresh
                return
            if self._tracker.is_live:
                self._tracker.entry(cursor)
            generator = cursor.generators[family] = self._factories[family](0)
            generator.seed(*args, **kwargs)
            if cursor.is_task:
                earlier = self._tracker.app_seeds.get(family, {}) if cursor.address else {}
                self._tracker.app_seeds[family] = earlier | {cursor.address: _summary_of(generator)}

        return seed if name == "seed" else draw

    def _seeded(self, cursor: SequenceCursor, family: str) -> Any:
        """The sequence's generator, if a seed decides what it draws."""
        if family not in cursor.generators:
            if self._tracker.is_live:
                self._tracker.entry(cursor)
            given = {} if cursor.has_own_seed else self._tracker.app_seeds.get(family, {})
            earlier = [address for address in given if _comes_before(address, cursor.address)]
            seed = given[max(earlier)] if earlier else cursor.seed
            made = None if seed is None else self._factories[family](derived(seed, cursor.name, family))
            cursor.generators.setdefault(family, made)
        return cursor.generators[family]

    def _draw(self, cursor: SequenceCursor, family: str, name: str, args: Any, kwargs: Any) -> Any:
        slot, seed = self._next_seed(cursor, family, name)
        if family == name == "random" and not args and not kwargs:
            result = (seed >> 75) / 2**53  # seeding a generator would take most of the time
        else:
            result = getattr(self._factories[family](seed), name)(*args, **kwargs)
        self._note(cursor, family, slot, name, result, args)
        return result

    def _unseeded(self, family: str, name: str) -> Callable[..., Any]:
        """A method of a generator that the app made without a seed."""
        return lambda *args, **kwargs: self._draw(self._tracker.current(), family, name, args, kwargs)

    def _next_seed(self, cursor: SequenceCursor, family: str, name: str) -> tuple[int, int]:
        tracker = self._tracker
        with tracker.lock:
            if tracker.is_live:
                stored = tracker.entry(cursor).draws.setdefault(family, [])
            else:
                sequence = tracker.readings.sequences.get(cursor.key)
                stored = sequence.draws.get(family, []) if sequence else []
            seeds = cursor.seeds.get(family) or cursor.seeds.setdefault(family, Seeds())
            return seeds.next(name, stored, f"{cursor.key} {family}", is_live=tracker.is_live)

    def _note(
        self, cursor: SequenceCursor, family: str, slot: int, name: str, result: Any, args: Any
    ) -> None:
        if self._tracker.is_live:
            drawn = args[0] if name == "shuffle" and args else result
            self._draws.get().setdefault(cursor.key, []).append(Draw.of(family, slot, name, drawn))

    def _new_seed(self, family: str) -> int:
        """For a generator that would have asked the system. No seed of the app's decides it."""
        cursor = self._tracker.current()
        if not self._is_format_1:
            return self._next_seed(cursor, family, "new")[1]
        with self._tracker.lock:
            count = cursor.generators["made"] = cursor.generators.get("made", 0) + 1
        return derived(cursor.seed, cursor.name, "made", count)

    def _follow_new_generators(self, names: list[str]) -> None:
        methods = {name: self._unseeded("random", name) for name in names}
        plain = {name: getattr(random.Random, name) for name in ("seed", "getstate", "setstate", *names)}

        def detach(generator: random.Random) -> None:
            for name in methods:
                if vars(generator).get(name) is methods[name]:
                    delattr(generator, name)

        @functools.wraps(plain["seed"])
        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            detach(generator)
            if is_app_through(sys._getframe(1), ("random",)):
                self._made.add(generator)
                if a is None and not self._is_format_1:
                    own = (name for name in names if getattr(type(generator), name) is plain[name])
                    vars(generator).update({name: methods[name] for name in own})
                a = self._new_seed("random") if a is None else a
            plain["seed"](generator, a, version)

        @functools.wraps(plain["setstate"])
        def setstate(generator: random.Random, state: Any) -> None:
            if sys._getframe(1).f_globals is not globals():  # not for a rewind
                detach(generator)
            plain["setstate"](generator, state)

        @functools.wraps(plain["getstate"])
        def getstate(generator: random.Random) -> Any:
            if is_app(sys._getframe(1)):  # the app means to repeat its draws
                detach(generator)
            return plain["getstate"](generator)

        for method in (seed, setstate, getstate):
            patch(random.Random, method.__name__, method)

    def _draw_uuid(self, make: Callable[..., uuid.UUID], *args: Any, **kwargs: Any) -> uuid.UUID:
        cursor = self._tracker.current()
        with self._tracker.lock:
            index, cursor.uuids = cursor.uuids, cursor.uuids + 1
            if self._tracker.is_live:
                entry = self._tracker.entry(cursor)
                entry.uuids = max(entry.uuids, cursor.uuids)
        if cursor.seed is not None:
            return make(uuid_bits(cursor.seed, cursor.name, index), *args, **kwargs)
        slot, bits = self._next_seed(cursor, "uuid", "uuid")
        made = make(bits, *args, **kwargs)
        self._note(cursor, "uuid", slot, "uuid", made, ())
        return made

    def _uuid6(self, bits: int, node: int | None = None, clock_seq: int | None = None) -> uuid.UUID:
        ticks, drawn = self._time_ns() // 100 + _TICKS_BEFORE_1970, _uuid_tail(bits)
        sequence = drawn >> 48 if clock_seq is None else clock_seq
        return _uuid(
            6, ticks >> 12, ticks, sequence << 48 | (drawn | 1 << 40 if node is None else node) % 2**48
        )

    def _uuid7(self, bits: int) -> uuid.UUID:
        """The nanoseconds follow the milliseconds, so that these sort in the order made, as Python's do."""
        milliseconds, rest = divmod(self._time_ns(), 10**6)
        return _uuid(7, milliseconds, rest >> 8, rest << 54 | _uuid_tail(bits) % 2**54)

    def _install_for_numpy(self, patches: AppOnlyPatches, module: Any) -> None:
        self._factories["numpy"] = lambda seed: module.RandomState(memoryview(seed.to_bytes(16)).cast("I"))
        seed_shared, default_rng = module.seed, module.default_rng
        for name in module.__all__:
            owner = getattr(getattr(module, name), "__self__", None)
            if name in _NUMPY_ALIASES or isinstance(owner, module.RandomState):
                method = self._method("numpy", _NUMPY_ALIASES.get(name, name), seed_shared)
                patches.patch_function(module, name, method)

        self._factories["numpy.Generator"] = default_rng
        methods = {
            name: staticmethod(self._unseeded("numpy.Generator", name))
            for name in dir(module.Generator)
            if not name.startswith("_") and name not in ("bit_generator", "spawn")
        }
        unseeded = type(
            "Generator", (module.Generator,), {"__module__": module.Generator.__module__, **methods}
        )

        def seeded_rng(seed: Any = None) -> Any:
            made = default_rng(self._new_seed("numpy.Generator") if seed is None else seed)
            if seed is None and not self._is_format_1:
                made = unseeded(made.bit_generator)
            if not self._tracker.is_live and not self._is_bookmarked:
                self._made_by_numpy.append(made)
            return made

        patches.patch_function(module, "default_rng", seeded_rng)


def _python_generator(seed: int) -> random.Random:
    """Made past `Random.seed`, which looks at who calls it."""
    generator = random.Random.__new__(random.Random)
    _random.Random.seed(generator, seed)
    generator.gauss_next = None  # type: ignore[attr-defined]
    return generator


def _uuid4(bits: int) -> uuid.UUID:
    return uuid.UUID(int=bits, version=4)


def _uuid1(bits: int, node: int | None = None, clock_seq: int | None = None) -> uuid.UUID:
    """Drawn like any other, so that the recording holds no address of the machine."""
    drawn = uuid.UUID(int=bits)
    sequence = drawn.clock_seq if clock_seq is None else clock_seq & 0x3FFF
    address = drawn.node | 1 << 40 if node is None else node  # the multicast bit marks it as made up
    return uuid.UUID(fields=(*drawn.fields[:3], sequence >> 8, sequence & 0xFF, address), version=1)


def _uuid8(bits: int, a: int | None = None, b: int | None = None, c: int | None = None) -> uuid.UUID:
    return _uuid(8, bits >> 80 if a is None else a, bits >> 64 if b is None else b, bits if c is None else c)


def _uuid_tail(bits: int) -> int:
    """For a UUID that starts with the time. It ends in the digits that `drawn_ids` looks for."""
    return bits % 2**32 << 32 | bits >> 96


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
