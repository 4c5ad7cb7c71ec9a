"""Where two values differ. Digests decide, so only the parts that differ are opened."""

from __future__ import annotations

import difflib
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.values.freezer import Freezer
from harness.values.frozen import TAG, Digests, Frozen, Visited, class_of, dicts_in, fields_of, kind_of
from harness.values.ids import canonical

MISSING: Frozen = {TAG: "missing value"}

Path = tuple[str | int, ...]

# Shared parts can make a small value longer, written out, than any memory.
_LONGEST_SHOWN = 100_000  # characters; a string is never cut
_MOST_REOPENED = 5_000  # items


@dataclass(frozen=True, repr=False)
class Difference:
    """One place where two values differ, or where they could not be compared."""

    path: str  # as in `messages[2].content`; empty for the value as a whole
    left: Any  # in frozen form: JSON data
    right: Any
    compared: bool = True

    def __str__(self) -> str:
        relation = "!=" if self.compared else "cannot be compared with"
        return f"{self.path or '(value)'}: {show(self.left)} {relation} {show(self.right)}"

    def __repr__(self) -> str:
        return f"<Difference {self}>"


def differences(a: Any, b: Any) -> list[Difference]:
    """Every difference between `a` and `b`; empty when they are the same.

    Types count, so 1, 1.0 and True differ. The order of dict keys does not, nor does the text of
    message and tool-call ids. A value that cannot be inspected, such as a generator, is never the same.

    Neither value is changed, and no object's own `__eq__` is used. In detail:

    - NaN equals NaN, but 0.0 and -0.0 differ, and so do `Decimal("1.0")` and `Decimal("1.00")`.
    - The order of an `OrderedDict` counts. That of a set does not.
    - A subclass of a built-in type differs from that type: a `Counter` is not a dict.
    - A time's offset and zone count. So do the dtypes, shape and index of an array or a table.
    - Models and dataclasses are compared by field name, private fields included. Whether a field was set or
      left at its default does not count. Class names count, except that of the value as a whole.
    - Functions and classes are compared by name, and exceptions without their traceback and cause.
    - The ids of messages and tool calls are matched one to one. One that looks random and has 12 characters
      or more is matched wherever else it occurs. Elsewhere, a readable one such as `order-20240510` is data.
    """
    freezer = Freezer()
    left, right = canonical(freezer.freeze(a)), canonical(freezer.freeze(b))
    if kind_of(left) == kind_of(right) == "dataclass":  # a port's state class has a name of its own
        left, right = ({TAG: left[TAG], **fields_of(side)} for side in (left, right))
    return list(_Comparison(Digests(), lists_opaque=_has_opaque(left)).of(left, right, ()))


def frozen_differences(
    left: Frozen, right: Frozen, digests: Digests, *, aligns_lists: bool = False
) -> list[Difference]:
    """The same for values that are already in canonical form. `not_comparable` lists the rest.

    With `aligns_lists`, an item that was added or removed does not make all later ones differ.
    """
    found = _Comparison(digests, lists_opaque=False, aligns_lists=aligns_lists).of(left, right, ())
    return [Difference(one.path, one.left, one.right) for one in found]


def not_comparable(value: Frozen) -> list[Difference]:
    return list(_opaque_parts(value, (), Visited())) if _has_opaque(value) else []


def show(value: Frozen) -> str:
    """A frozen value, written much as Python would write the original."""
    pieces: list[str] = []
    length = 0
    for piece in _pieces(value):
        if length > _LONGEST_SHOWN:
            return "".join([*pieces, "…"])
        pieces.append(piece)
        length += len(piece)
    return "".join(pieces)


class _Comparison:
    def __init__(self, digests: Digests, *, lists_opaque: bool, aligns_lists: bool = False) -> None:
        self._aligns_lists = aligns_lists
        self._digests = digests
        self._lists_opaque = lists_opaque
        self._opened: set[tuple[int, int]] = set()
        self._reopened = 0

    def of(self, left: Frozen, right: Frozen, path: Path) -> Iterator[Difference]:
        if "opaque" in (kind_of(left), kind_of(right)):
            if self._lists_opaque or left != right:
                yield Difference(spell(path), left, right, compared=MISSING in (left, right))
        elif self._digests.measure(left) == self._digests.measure(right) and not self._lists_opaque:
            return
        elif not _are_alike(left, right):
            if self._digests.measure(left) != self._digests.measure(right):
                yield Difference(spell(path), left, right)
        elif self._should_open(left, right):
            pair = self._aligned if self._aligns_lists and isinstance(left, list) else _paired
            for key, left_part, right_part in pair(left, right):
                yield from self.of(left_part, right_part, (*path, key))

    def _aligned(self, left: Frozen, right: Frozen) -> Iterator[tuple[str | int, Frozen, Frozen]]:
        if len(left) == len(right):
            yield from _paired(left, right)
            return
        matcher = difflib.SequenceMatcher(
            None, self._digests.measure_items(left), self._digests.measure_items(right)
        )
        for change, start, end, first, last in matcher.get_opcodes():
            pairs = itertools.zip_longest(left[start:end], right[first:last], fillvalue=MISSING)
            if change != "equal":
                yield from ((first + offset, *pair) for offset, pair in enumerate(pairs))

    def _should_open(self, left: Frozen, right: Frozen) -> bool:
        """Shared parts are reported at each path to them, until those turn out to be countless."""
        pair = id(left), id(right)
        if pair in self._opened:
            self._reopened += len(left) + 1
            return self._reopened < _MOST_REOPENED
        self._opened.add(pair)
        return True


def _are_alike(left: Frozen, right: Frozen) -> bool:
    """Whether their parts are worth comparing, which those of different classes are not."""
    if isinstance(left, dict) and isinstance(right, dict):
        return bool(left.get(TAG) == right.get(TAG))
    return isinstance(left, list) and isinstance(right, list)


def _paired(left: Frozen, right: Frozen) -> Iterator[tuple[str | int, Frozen, Frozen]]:
    if isinstance(left, list):
        for index, pair in enumerate(itertools.zip_longest(left, right, fillvalue=MISSING)):
            yield index, *pair
    else:
        for key in sorted(left.keys() | right.keys()):
            yield key, left.get(key, MISSING), right.get(key, MISSING)


def _has_opaque(value: Frozen) -> bool:
    return any(node.get(TAG) == "opaque" for node in dicts_in(value))


def _opaque_parts(value: Frozen, path: Path, visited: Visited) -> Iterator[Difference]:
    if kind_of(value) == "opaque":
        yield Difference(spell(path), value, value, compared=False)
    elif any(True for _ in visited.unseen([value])):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _opaque_parts(part, (*path, key), visited)


def spell(path: Path) -> str:
    parts = (
        f".{part}" if isinstance(part, str) and part.isidentifier() else f"[{show(part)}]" for part in path
    )
    return "".join(parts).removeprefix(".")


def _pieces(value: Frozen) -> Iterator[str]:
    if isinstance(value, str):
        # A lone surrogate could not be printed.
        yield json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    elif not isinstance(value, (dict, list)):
        yield repr(value)
    elif value == MISSING:
        yield "(missing)"
    else:
        if isinstance(value, list):
            opening, closing, entries = "[", "]", (("", item) for item in value)
        elif TAG not in value:
            opening, closing, entries = "{", "}", ((f"{show(key)}: ", item) for key, item in value.items())
        else:
            opening, closing = f"{class_of(value) or kind_of(value)}(", ")"
            entries = ((f"{name}=", item) for name, item in value.items() if name != TAG)
        yield opening
        for position, (label, item) in enumerate(entries):
            yield ", " * bool(position) + label
            yield from _pieces(item)
        yield closing
