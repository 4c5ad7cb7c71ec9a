"""Writing each long part of a document once, so that a file grows with what is new in each step.

    {"$": "keep", "as": NAME, "value": ...}      a value that is referred to later
    {"$": "same", "as": NAME}                    that value again
    {"$": "splice", "of": NAME, "parts": [...]}  a list, dict or text that is mostly that value

Each part of a splice is `[start, stop]`, a range of the earlier value, or `{"new": ...}`.

A name comes from where its value is written. One made of the content would change, in every line that has it,
with each edit to any part of that value.
"""

from __future__ import annotations

import hashlib
import itertools
import operator
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from harness.values.frozen import TAG, Digests, Frozen, shared_start
from harness.values.inspection import SURROGATE_PAIR

# In characters. A shorter value is easier to read repeated than referred to.
_SHARED_FROM = 200
_RANGE_FROM = 100
_SPLICED_FROM = 400
_TEXT_SPLICED_FROM = 2000

_FEWEST_ITEMS = 4
_FEWEST_ENTRIES = 16  # a smaller dict is a record, whose fields a reader wants to see
_TEXT_END = 64  # texts that begin or end alike for this long are compared
_TEXTS_TRIED = 4
_NAME_LENGTH = 16
_MOST_KEYS = 8
_BYTES_AN_ITEM: dict[type, int] = {str: 1, list: 8, dict: 40}


class _Range(NamedTuple):
    at: int  # where it goes in the new value
    start: int
    stop: int


class _Earlier(NamedTuple):
    mark: str
    items: Sequence[Hashable]


# That lead to a value, from the task or call of a node. Without positions, so that a new step renames little.
_Keys = tuple[str, ...]


class _Home(NamedTuple):
    """Where a value was written."""

    holder: Any
    key: Any
    keys: _Keys
    number: int  # among those with these keys


def pack(document: dict[str, Frozen]) -> dict[str, Frozen]:
    return _Packer().whole(document, ())  # type: ignore[no-any-return]


class _Packer:
    def __init__(self) -> None:
        self._digests = Digests()
        self._homes: dict[str, _Home] = {}
        self._written = Counter[_Keys]()
        self._names: dict[str, str] = {}
        self._holders: dict[Hashable, _Earlier] = {}  # the latest list or dict with each item
        self._texts: dict[str, list[_Earlier]] = {}  # the latest with each beginning and each end

    def whole(self, value: Frozen, outer: _Keys) -> Frozen:
        if isinstance(value, str):
            pieces = [value] if value.isascii() else SURROGATE_PAIR.split(value)
            return value if len(pieces) == 1 else {TAG: "splice", "parts": [{"new": one} for one in pieces]}
        packed = value.copy()
        if isinstance(value, dict) and isinstance(owner := value.get("place", value), dict):
            outer = (node,) if isinstance(node := owner.get("node"), str) else outer
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(part, (str, dict, list)):
                continue
            mark, size = self._digests.measure(part)
            keys = (*outer[-_MOST_KEYS:], key) if isinstance(key, str) else outer
            if size < _SHARED_FROM:
                packed[key] = self.whole(part, keys)
            elif mark in self._homes:
                packed[key] = {TAG: "same", "as": self._name(mark)}
            else:
                packed[key] = self._first(part, mark, keys)
                self._written[keys] += 1
                self._homes[mark] = _Home(packed, key, keys, self._written[keys])
        return packed

    def _name(self, mark: str) -> str:
        if mark not in self._names:
            holder, key, *place = self._homes[mark]
            self._names[mark] = hashlib.sha256(ascii(place).encode()).hexdigest()[:_NAME_LENGTH]
            holder[key] = {TAG: "keep", "as": self._names[mark], "value": holder[key]}
        return self._names[mark]

    def _first(self, value: Frozen, mark: str, keys: _Keys) -> Frozen:
        items: Sequence[Hashable]
        if isinstance(value, str):
            return self._text(value, mark, keys)
        if isinstance(value, list) and len(value) >= _FEWEST_ITEMS:
            items = measures = self._digests.measure_items(value)
        elif isinstance(value, dict) and len(value) >= _FEWEST_ENTRIES and TAG not in value:
            measures = self._digests.measure_items(list(value.values()))
            items = list(zip(value, measures, strict=True))
        else:
            return self.whole(value, keys)
        ends = list(itertools.accumulate(map(operator.itemgetter(1), measures), initial=0))
        probes = (items[(len(items) - 1) * quarter // 4] for quarter in range(5))
        earlier = {found.mark: found for found in map(self._holders.get, probes) if found}
        choices = [(list(_common_items(one.items, items, ends)), one.mark) for one in earlier.values()]
        packed = self._spliced(value, choices, ends, keys)
        self._holders.update(zip(items, itertools.repeat(_Earlier(mark, items))))
        return packed

    def _text(self, text: str, mark: str, keys: _Keys) -> Frozen:
        if len(text) < _TEXT_SPLICED_FROM:
            return self.whole(text, keys)
        alike = [self._texts.setdefault(end, []) for end in (text[:_TEXT_END], text[-_TEXT_END:])]
        earlier = {one.mark: one for group in alike for one in group}
        choices = [(_common_ends(str(one.items), text), one.mark) for one in earlier.values()]
        for group in alike:
            group[:] = [_Earlier(mark, text), *group[: _TEXTS_TRIED - 1]]
        return self._spliced(text, choices, range(len(text) + 1), keys)

    def _spliced(
        self, value: Frozen, choices: list[tuple[list[_Range], str]], ends: Sequence[int], keys: _Keys
    ) -> Frozen:
        """`ends` gives the size of `value` up to each position."""

        def saving(choice: tuple[list[_Range], str]) -> int:
            return sum(
                ends[at + stop - start] - ends[at] + 2 * (stop - start) for at, start, stop in choice[0]
            )

        best = max(choices, key=saving, default=([], ""))
        if saving(best) < _SPLICED_FROM:
            return self.whole(value, keys)
        name = self._name(best[1])
        parts: list[Frozen] = []
        position = 0
        for at, start, stop in (*best[0], _Range(len(value), 0, 0)):
            if at > position:
                parts.append({"new": self.whole(_slice(value, position, at), keys)})
            if stop > start:
                parts.append([start, stop])
            position = at + stop - start
        return {TAG: "splice", "of": name, "parts": parts}


def _common_items(old: Sequence[Hashable], new: Sequence[Hashable], ends: Sequence[int]) -> Iterator[_Range]:
    at, start, length = 0, 0, shared_start(old, new, operator.ne)
    first_places: dict[Hashable, int] = {}
    while True:
        if ends[at + length] - ends[at] + 2 * length >= _RANGE_FROM:
            yield _Range(at, start, start + length)
        at += length
        if at == len(new):
            return
        first_places = first_places or dict(zip(reversed(old), range(len(old) - 1, -1, -1), strict=True))
        start = start + length
        while at < len(new) and new[at] not in first_places:
            at, start = at + 1, start + 1
        if at == len(new):
            return
        if start >= len(old) or old[start] != new[at]:  # else items were replaced in their places
            start = first_places[new[at]]
        length = 1
        while (
            at + length < len(new) and start + length < len(old) and old[start + length] == new[at + length]
        ):
            length += 1


def _common_ends(old: str, new: str) -> list[_Range]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    ranges = _Range(0, 0, head), _Range(len(new) - tail, len(old) - tail, len(old))
    return [found for found in ranges if found.stop - found.start >= _RANGE_FROM]


def _common_start(old: str, new: str) -> int:
    """By halves: a character at a time would take seconds on a long report."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if new.startswith(old[low:middle], low) else (low, middle - 1)
    return low


def _slice(value: Frozen, start: int, stop: int) -> Frozen:
    return (
        dict(itertools.islice(value.items(), start, stop)) if isinstance(value, dict) else value[start:stop]
    )


class Tally:
    """An `object_hook` that adds up roughly how many bytes `Unpacker` would build, and builds nothing."""

    def __init__(self) -> None:
        self.bytes = 0
        self._kinds: dict[str, type] = {}

    def __call__(self, node: dict[str, Frozen]) -> Frozen:
        """Gives an empty value of the kind that `node` stands for."""
        tag = node.get(TAG)
        if tag == "keep":
            self._kinds[node["as"]] = type(node["value"])
        if tag in ("keep", "same"):
            return self._kinds[node["as"]]()
        if tag == "splice" and "of" in node:
            kind = self._kinds[node["of"]]
            ranges = (part for part in node["parts"] if isinstance(part, list))
            self.bytes += _BYTES_AN_ITEM[kind] * sum(abs(stop - start) for start, stop in ranges)
            return kind()
        return "" if tag == "splice" else {}


class Unpacker:
    """An `object_hook` that gives each reference its value. Raises LookupError, TypeError or ValueError."""

    def __init__(self) -> None:
        self._kept: dict[str, Frozen] = {}

    def __call__(self, node: dict[str, Frozen]) -> Frozen:
        tag = node.get(TAG)
        if tag == "keep":
            if node["as"] in self._kept:
                raise ValueError(node["as"])
            self._kept[node["as"]] = node["value"]
        if tag in ("keep", "same"):
            return self._kept[node["as"]]
        return self._spliced(node) if tag == "splice" else node

    def _spliced(self, node: dict[str, Frozen]) -> Frozen:
        old = self._kept[node["of"]] if "of" in node else ""
        pieces = []
        for part in node["parts"]:
            if isinstance(part, list) and not 0 <= part[0] <= part[1] <= len(old):
                raise ValueError(part)
            pieces.append(_slice(old, *part) if isinstance(part, list) else part["new"])
        if any(type(piece) is not type(old) for piece in pieces):
            raise TypeError(type(old))
        if isinstance(old, dict):
            return dict(itertools.chain.from_iterable(map(dict.items, pieces)))
        return "".join(pieces) if isinstance(old, str) else list(itertools.chain.from_iterable(pieces))
