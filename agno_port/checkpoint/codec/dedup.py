"""Writes, Sends and inputs often repeat most of a state key. Such a part is stored as a patch to that key."""

from __future__ import annotations

from collections.abc import Callable

from ormsgpack import packb

from agno_port.checkpoint.codec import patches
from agno_port.checkpoint.codec.plain import TAG, Plain

Known = Callable[[str], Plain]  # a key's saved value, or None

_LIKE = "like"
_SMALLEST = 128  # bytes
_DEEPEST = 4  # reaches the state inside a Send of a tool call


def patch_from(known: Plain, tree: Plain) -> patches.Patch | None:
    """One that is far smaller than `tree`, if there is one. Empty if they are the same."""
    if type(known) is not type(tree) or type(tree) not in (list, dict, str) or 2 * len(tree) < len(known):
        return None
    if (size := len(packb(tree))) < _SMALLEST:
        return None
    patch = patches.between(known, tree) or []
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
            whole[key] = patched(known(key), item["patch"])
        else:
            whole[key] = restored(item, known, depth + 1)
    return whole


def patched(tree: Plain, patch: patches.Patch) -> Plain:
    """A copy, which leaves both arguments as they are."""
    copy = patches.settled(tree)
    return patches.settled(patches.applied(copy, patches.settled(patch))) if patch else copy
