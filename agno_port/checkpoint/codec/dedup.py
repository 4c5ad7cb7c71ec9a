"""Writes, Sends and inputs often repeat most of a state key. Such a part is stored as a patch to that key."""

from __future__ import annotations

from collections.abc import Callable

from ormsgpack import packb

from agno_port.checkpoint.codec import patches
from agno_port.checkpoint.codec.plain import TAG, Plain
from agno_port.checkpoint.codec.stored_values import StoredValue

Known = Callable[[str], StoredValue | None]  # a key's saved value

_LIKE = "like"
_SMALLEST = 128  # bytes
_DEEPEST = 4  # reaches the state inside a Send of a tool call


def patch_from(known: StoredValue | None, tree: Plain) -> patches.Patch | None:
    """One that is far smaller than `tree`, if there is one. Empty if they are the same."""
    if known is None or known.kind is not type(tree) or not known.length or 2 * len(tree) < known.length:
        return None
    if (size := len(packb(tree))) < _SMALLEST:
        return None
    patch = patches.between(known.tree(), tree) or []
    return patch if 2 * len(packb(patch)) < size else None


def shortened(tree: Plain, known: Known, depth: int = 0) -> Plain:
    if type(tree) is not dict or depth == _DEEPEST:
        return tree
    short = {}
    for key, item in tree.items():
        patch = patch_from(known(key), item)
        short[key] = shortened(item, known, depth + 1) if patch is None else {TAG: _LIKE, "patch": patch}
    return short


def restored(tree: Plain, known: Known, depth: int = 0) -> Plain:
    if type(tree) is not dict or depth == _DEEPEST:
        return tree
    whole = {}
    for key, item in tree.items():
        if type(item) is dict and item.get(TAG) == _LIKE:
            whole[key] = _patched(known(key), item["patch"])
        else:
            whole[key] = restored(item, known, depth + 1)
    return whole


def _patched(known: StoredValue | None, patch: patches.Patch) -> Plain:
    if known is None:
        raise LookupError("it refers to a key that the state lacks")
    return patches.settled(patches.applied(known.tree(), patches.settled(patch))) if patch else known.tree()
