"""Paths as `scenario.toml` writes them: keys from the top of a value. Lists are looked through.

A node writes one message where the state holds a list of them, and one path has to name both.
"""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness.values.frozen import TAG, Digests, Frozen, kind_of
from harness.values.scalars import BY_KIND


class Wildcard(enum.Enum):
    ONE_KEY = "*"
    ANY_DEPTH = "**"


Path = tuple[str | Wildcard, ...]

DROP = object()  # what a change returns to remove the key

_LIKE_LISTS = ("tuple", "deque", "set", "frozenset", "writes")
_LIKE_DICTS = ("dict", "ordereddict")
_PLAIN_KEY = r"""[^.\[\]*"'\s]+(?: +[^.\[\]*"'\s]+)*"""
_STEP = re.compile(rf"""\[\*\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|(?:^|(?<=.)\.)(?P<key>\*\*?|{_PLAIN_KEY})""")


def parse(text: str) -> Path:
    steps: list[str | Wildcard] = []
    position = 0
    while position < len(text):
        found = _STEP.match(text, position)
        if found is None:
            raise ValueError(
                f'cannot read the path at "{text[position:]}"; write keys as a.b or a["b.c"], '
                "and every item of a list as [*]"
            )
        if found["quoted"]:
            steps.append(json.loads(found["quoted"]))
        elif key := found["key"]:
            steps.append(Wildcard(key) if key.startswith("*") else key)
        position = found.end()
    if not any(isinstance(step, str) for step in steps):
        raise ValueError("a path has to name at least one key")
    return tuple(steps)


def spell(keys: tuple[str, ...]) -> str:
    steps = (
        f".{key}" if re.fullmatch(_PLAIN_KEY, key) else f"[{json.dumps(key, ensure_ascii=False)}]"
        for key in keys
    )
    return "".join(steps).removeprefix(".")


def covers(path: Path, keys: tuple[str, ...]) -> bool:
    """Whether `keys` lead to the value at `path`, or into it."""
    if not path or not keys:
        return not path
    if path[0] is Wildcard.ANY_DEPTH:
        return covers(path[1:], keys) or covers(path, keys[1:])
    return path[0] in (Wildcard.ONE_KEY, keys[0]) and covers(path[1:], keys[1:])


def items_of(value: Frozen) -> list[Frozen] | None:
    if isinstance(value, list):
        return value
    return value["items"] if kind_of(value) in _LIKE_LISTS else None


def with_items(value: Frozen, items: list[Frozen]) -> Frozen:
    return items if isinstance(value, list) else {**value, "items": items}


class Rewriter:
    """Applies `change` to whatever lies at `path`. A part that several values share is done once."""

    def __init__(self, path: Path, change: Callable[[Frozen], Frozen]) -> None:
        self._path, self._change = path, change
        self._done: dict[tuple[int, int], tuple[Frozen, Frozen]] = {}

    def __call__(self, value: Frozen, depth: int = 0) -> Frozen:
        key = (id(value), depth)
        if key not in self._done:  # the entry holds the value, so that its id stays its own
            self._done[key] = (self._rewritten(value, depth), value)
        return self._done[key][0]

    def _rewritten(self, value: Frozen, depth: int) -> Frozen:
        if depth == len(self._path):
            return self._change(value)
        if (items := items_of(value)) is not None:
            return with_items(value, [self(item, depth) for item in items])
        if not isinstance(value, dict) or kind_of(value) in BY_KIND:
            return value
        is_pairs = kind_of(value) in _LIKE_DICTS
        pairs = [
            [key, self._under(key, item, depth)]
            for key, item in (value["items"] if is_pairs else value.items())
        ]
        kept = [pair for pair in pairs if pair[1] is not DROP]
        return {**value, "items": kept} if is_pairs else dict(kept)

    def _under(self, key: Frozen, item: Frozen, depth: int) -> Frozen:
        if key == TAG:
            return item
        step = self._path[depth]
        if step is Wildcard.ANY_DEPTH:
            deeper = self(item, depth)
            return self._under(key, deeper, depth + 1) if depth + 1 < len(self._path) else self._change(item)
        return self(item, depth + 1) if step in (Wildcard.ONE_KEY, str(key)) else item


class Leaf(NamedTuple):
    """The smallest parts in which two values differ. A side that lacks the key is `DROP`."""

    keys: tuple[str, ...]
    left: Frozen
    right: Frozen


def leaves(left: Frozen, right: Frozen, digests: Digests) -> Iterator[Leaf]:
    pending = [Leaf((), left, right)]
    seen: set[tuple[tuple[str, ...], str, str]] = set()
    while pending:
        leaf = pending.pop()
        if leaf.left is DROP or leaf.right is DROP:
            yield leaf
            continue
        pair = (leaf.keys, digests.of(leaf.left), digests.of(leaf.right))
        if pair[1] != pair[2] and pair not in seen:
            seen.add(pair)
            if (parts := _parts(leaf, digests)) is None:
                yield leaf
            pending += reversed(parts or ())


def is_reordering(left: Frozen, right: Frozen, digests: Digests) -> bool:
    lefts, rights = items_of(left), items_of(right)
    return bool(lefts and rights and sorted(map(digests.of, lefts)) == sorted(map(digests.of, rights)))


def _parts(leaf: Leaf, digests: Digests) -> list[Leaf] | None:
    """None unless the two sides have one shape, so that any difference lies in the parts."""
    keys, left, right = leaf
    if type(left) is not type(right) or type(left) not in (list, dict) or kind_of(left) in BY_KIND:
        return None
    if kind_of(left) != kind_of(right) or (kind_of(left) and left[TAG] != right[TAG]):
        return None
    if (lefts := items_of(left)) is not None:
        rights = items_of(right) or []
        if len(lefts) != len(rights) or is_reordering(left, right, digests):
            return None
        return [Leaf(keys, one, other) for one, other in zip(lefts, rights, strict=True)]
    if kind_of(left) in _LIKE_DICTS:
        if [digests.of(key) for key, _ in left["items"]] != [digests.of(key) for key, _ in right["items"]]:
            return None
        return [
            Leaf((*keys, str(a[0])), a[1], b[1]) for a, b in zip(left["items"], right["items"], strict=True)
        ]
    return [Leaf((*keys, key), left.get(key, DROP), right.get(key, DROP)) for key in left | right]
