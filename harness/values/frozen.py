"""The shape of a frozen value, and the walks over one.

None, booleans, integers, finite floats, strings, lists and dicts with string keys stand for
themselves. Anything else is a dict whose `$` entry is a tag: a kind such as `tuple`, or a kind and a
class such as `message:AIMessage`.

Frozen values share their parts, within one value and between values, so nothing may change one. Each
walk handles a shared part once. Keep a `Visited`, a `TextMap` or a `Digests` to have that across calls.
"""

from __future__ import annotations

import hashlib
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

Frozen = Any
Result = TypeVar("Result")

TAG = "$"
MODULE = "$module"
UNSET = "$unset"
# Needed to rebuild a value, but no part of it: a port may define the same class in another module.
HINTS = (MODULE, UNSET)

# Levels of lists and dicts in a frozen value. A walk takes up to five of Python's 1,000 frames for each.
DEEPEST = 100

_LONG_LIST = 16
_SHORT_TEXT = 32  # no longer than its digest


def kind_of(value: Frozen) -> str | None:
    tag = value.get(TAG) if isinstance(value, dict) else None
    return None if tag is None else str(tag).partition(":")[0]


def class_of(value: Frozen) -> str:
    return str(value[TAG]).partition(":")[2]


def fields_of(value: Frozen) -> dict[str, Frozen]:
    return {name: field for name, field in value.items() if name != TAG and name not in HINTS}


def are_identical(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))


def shared_start(one: Sequence[Any], other: Sequence[Any], differ: Any = operator.is_not) -> int:
    """How many items the two begin with in common."""
    differing = itertools.compress(itertools.count(), map(differ, one, other))
    return next(differing, min(len(one), len(other)))


class GrowingLists(Generic[Result]):
    """What was worked out for the items of a list, so that a later list pays only for what it adds.

    A conversation is a new list at each step. Even one look-up for each old message adds up to seconds.
    """

    def __init__(self) -> None:
        self._by_first_item: dict[int, tuple[list[Frozen], list[Result]]] = {}

    def map(self, work: Callable[[Frozen], Result], items: list[Frozen]) -> list[Result]:
        if len(items) < _LONG_LIST:
            return list(map(work, items))
        earlier, results = self._by_first_item.get(id(items[0]), ([], []))
        known = shared_start(earlier, items)
        results = [*results[:known], *map(work, items[known:])]
        self._by_first_item[id(items[0])] = items, results
        return results


class Visited:
    """Walks that skip whatever an earlier one has been through."""

    def __init__(self) -> None:
        self._seen: dict[int, Frozen] = {}  # holding a part keeps its id from passing to another
        self._by_first_item: dict[int, list[Frozen]] = {}

    def added(self, items: list[Frozen]) -> list[Frozen]:
        """`items` without the start that it shares with a list that came up before."""
        if len(items) < _LONG_LIST:
            return items
        earlier = self._by_first_item.get(id(items[0]), [])
        self._by_first_item[id(items[0])] = items
        return items[shared_start(earlier, items) :]

    def unseen(self, parts: Iterable[Frozen]) -> Iterator[Frozen]:
        """The lists and dicts among `parts` that come up for the first time."""
        for part in self.added(parts) if isinstance(parts, list) else parts:
            if isinstance(part, (dict, list)) and (identity := id(part)) not in self._seen:
                self._seen[identity] = part
                yield part

    def dicts_in(self, value: Frozen) -> Iterator[dict[str, Frozen]]:
        pending = [self.unseen([value])]
        while pending:
            part = next(pending[-1], None)
            if part is None:
                pending.pop()
            elif isinstance(part, list):
                pending.append(self.unseen(part))
            else:
                yield part
                pending.append(self.unseen(map(part.get, sorted(part))))


def dicts_in(value: Frozen) -> Iterator[dict[str, Frozen]]:
    """Every dict in `value`, outermost first and in key order. A shared part is visited once."""
    return Visited().dicts_in(value)


def is_deeper_than(limit: int, value: Frozen) -> bool:
    """Whether lists and dicts nest in more than `limit` levels."""
    level = list(Visited().unseen([value]))
    for _ in range(limit):
        if not level:
            return False
        visited = Visited()
        parts = (holder.values() if isinstance(holder, dict) else holder for holder in level)
        level = list(itertools.chain.from_iterable(map(visited.unseen, parts)))
    return bool(level)


class TextMap:
    """Applies `change` to every string, keys included, once for each text. What it leaves alone is kept."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._texts: dict[str, str] = {}
        self._parts: dict[int, tuple[Frozen, Frozen]] = {}
        self._lists: GrowingLists[Frozen] = GrowingLists()

    def of(self, value: Frozen) -> Frozen:
        if isinstance(value, str):
            if (text := self._texts.get(value)) is None:
                text = self._texts[value] = self._change(value)
            return value if text == value else text
        if not isinstance(value, (dict, list)):
            return value
        if (known := self._parts.get(id(value))) is not None:
            return known[1]
        changed: Frozen
        if isinstance(value, list):
            changed = self._lists.map(self.of, value)
            is_same = are_identical(changed, value)
        else:
            changed = dict(zip(map(self.of, value), map(self.of, value.values()), strict=True))
            is_same = are_identical([*changed, *changed.values()], [*value, *value.values()])
        result = value if is_same else changed
        self._parts[id(value)] = value, result
        return result


def map_text(value: Frozen, change: Callable[[str], str]) -> Frozen:
    """`value` with `change` applied to every string, keys included. It may share parts with `value`."""
    return TextMap(change).of(value)


def found_in(value: Frozen, pattern: re.Pattern[str]) -> set[str]:
    """The matches in every string, keys included."""
    found: set[str] = set()

    def collect(text: str) -> str:
        found.update(pattern.findall(text))
        return text

    map_text(value, collect)
    return found


class Measure(NamedTuple):
    mark: str  # equal only for equal values: a short one spelt out, or else a digest
    size: int  # roughly its length as JSON


_MARK, _SIZE = operator.itemgetter(0), operator.itemgetter(1)


class Digests:
    """Content digests. Each object is hashed once, so a value shared between steps costs nothing more."""

    def __init__(self) -> None:
        self._texts: dict[str, Measure] = {}
        self._parts: dict[int, tuple[Frozen, Measure]] = {}
        self._lists: GrowingLists[Measure] = GrowingLists()

    def of(self, value: Frozen) -> str:
        mark = self.measure(value).mark
        return mark[1:] if mark[0] == "#" else _digest("scalar", mark)

    def size(self, value: Frozen) -> int:
        """Roughly its length as JSON."""
        return self.measure(value).size

    def measure_items(self, items: list[Frozen]) -> list[Measure]:
        return self._lists.map(self.measure, items)

    def measure(self, value: Frozen) -> Measure:
        if isinstance(value, str):
            if (measure := self._texts.get(value)) is None:
                mark = repr(value) if len(value) <= _SHORT_TEXT else f"#{_digest('text', value)}"
                measure = self._texts[value] = Measure(mark, len(value))
            return measure
        if not isinstance(value, (dict, list)):
            return Measure(mark := repr(value), len(mark))
        if (known := self._parts.get(id(value))) is not None:
            return known[1]
        if isinstance(value, list):
            kind, parts = "list", self._lists.map(self.measure, value)
        else:
            kind, parts = "dict", [*map(self.measure, value), *map(self.measure, value.values())]
        digest = _digest(kind, ",".join(map(_MARK, parts)))
        measure = Measure(f"#{digest}", sum(map(_SIZE, parts)) + 2 * len(parts))
        self._parts[id(value)] = value, measure
        return measure


def _digest(kind: str, text: str) -> str:
    return hashlib.sha256(f"{kind}:{text}".encode(errors="surrogatepass")).hexdigest()[:32]
