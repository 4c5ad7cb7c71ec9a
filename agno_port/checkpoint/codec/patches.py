"""What changed between two plain trees. Applying a patch costs in proportion to the patch.

A patch is `[SET, tree]`, `[AROUND, before, after]` for text, `[KEYS, {key: patch}, [gone keys]]`, or
`[ITEMS, part, ...]`, where a part is `[start, stop]` of the old list, `[[new items]]`, or `[index, patch]`.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from ormsgpack import packb, unpackb

from agno_port.checkpoint.codec.plain import TAG, Plain

Patch = list[Any]

SET, AROUND, KEYS, ITEMS = range(4)

_SHORTEST_TEXT = 16  # that is worth referring to
_DEEPEST = 20  # below this a value is set whole, which bounds the patch's own depth


def between(old: Plain, new: Plain, depth: int = 0) -> Patch | None:
    """None if they are the same. Packed bytes decide that, since to Python 1, 1.0 and True are equal."""
    cls = type(new)
    if cls is type(old) and (old == new if cls is str else packb(old) == packb(new)):
        return None
    if cls is type(old) and depth < _DEEPEST:
        if cls is str and len(old) >= _SHORTEST_TEXT and old in new:
            return [AROUND, *new.split(old, 1)]
        if cls is list and old:
            return _between_lists(old, new, depth + 1)
        if cls is dict and old.get(TAG) == new.get(TAG):
            return _between_dicts(old, new, depth + 1)
    return [SET, new]


def appending(length: int, items: list[Plain]) -> Patch:
    return [ITEMS, [0, length], [items]]


def appended(length: int, changes: list[Patch]) -> list[Plain] | None:
    """The items that they add to a list of that length. None if they do anything else."""
    added: list[Plain] = []
    for patch in changes:
        if patch[:2] != [ITEMS, [0, length + len(added)]] or len(patch) != 3 or len(patch[2]) != 1:
            return None
        added += patch[2][0]
    return added


def _between_dicts(old: dict[str, Plain], new: dict[str, Plain], depth: int) -> Patch:
    # Keys keep their order, so one that is out of place is taken out and set again.
    in_place, remaining = set(), iter(old)
    for key in new:
        if key not in remaining:
            break
        in_place.add(key)
    changes = (
        (key, between(old[key], item, depth) if key in in_place else [SET, item]) for key, item in new.items()
    )
    return [
        KEYS,
        {key: patch for key, patch in changes if patch},
        [key for key in old if key not in in_place],
    ]


def _between_lists(old: list[Plain], new: list[Plain], depth: int) -> Patch:
    """Each old item is used once at most, since patches are applied in place."""
    # Items that were not encoded again are the same objects, and need no comparing.
    pairs = enumerate(zip(old, new, strict=False))
    kept = {index for index, (was, now) in pairs if was is now and type(was) in (dict, list)}
    unused: dict[bytes, deque[int]] = {}
    for index, item in enumerate(old):
        if index not in kept:
            unused.setdefault(packb(item), deque()).append(index)
    sources = [
        index if index in kept else found.popleft() if (found := unused.get(packb(item))) else None
        for index, item in enumerate(new)
    ]
    spare = {index for indexes in unused.values() for index in indexes}

    parts: list[list[Any]] = []
    following = 0  # the old item that would come next
    for item, source in zip(new, sources, strict=True):
        last = parts[-1] if parts else []
        if source is not None:
            if len(last) == 2 and last[1] == source:
                last[1] += 1
            else:
                parts.append([source, source + 1])
            following = source + 1
        elif following in spare and (edit := between(old[following], item, depth)) and edit[0] != SET:
            parts.append([following, edit])
            spare.remove(following)
            following += 1
        elif len(last) == 1:
            last[0].append(item)
        else:
            parts.append([[item]])
    return [ITEMS, *parts]


class _Pieces(deque[str]):
    """Text that is still growing. Joining it at each patch would cost its whole length each time."""


def applied(tree: Plain, patch: Patch) -> Plain:
    """This uses up both arguments. The result is a plain tree once `settled`."""
    if patch[0] == SET:
        return patch[1]
    if patch[0] == AROUND:
        pieces = tree if type(tree) is _Pieces else _Pieces([tree])
        pieces.appendleft(patch[1])
        pieces.append(patch[2])
        return pieces
    if patch[0] == KEYS:
        for key in patch[2]:
            del tree[key]
        for key, change in patch[1].items():
            tree[key] = applied(tree.get(key), change)
        return tree
    parts = patch[1:]
    kept = parts.pop(0)[1] if parts and parts[0][0] == 0 and type(parts[0][1]) is int else 0
    rest = []
    for part in parts:
        if len(part) == 1:
            rest += part[0]
        else:
            rest += tree[part[0] : part[1]] if type(part[1]) is int else [applied(tree[part[0]], part[1])]
    tree[kept:] = rest
    return tree


def joined(part: Any) -> Plain:
    return "".join(part) if type(part) is _Pieces else part


def settled(tree: Plain) -> Plain:
    """A copy that shares no list or dict with `tree`."""
    return unpackb(packb(tree, default=joined))
