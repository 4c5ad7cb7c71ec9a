"""What a checkpoint stores of its state: what changed or, once its chain has grown long, all of it.

The base's `StoredState` has each key's value as a plain tree, and a fingerprint of it. For each key of the
new checkpoint, the cheapest of these applies:

1. No node wrote it, and the saver does not look for changes in place: it is kept unseen.
2. Its fingerprint is the same: it is kept, and not encoded.
3. It is a list that has not shrunk, such as a chat. It has a fingerprint for each block of items, so only the
   new items and the edited blocks are encoded.
4. It is encoded whole, and stored as a patch to the base's tree. A subgraph's first value of a key may be a
   patch to its caller's instead, which the record lists as `borrowed`.

Reading a checkpoint means reading every record back to a whole copy. `cost` counts those bytes, and when they
outweigh the state several times over, the next record is a whole copy.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ormsgpack import packb

from agno_port.checkpoint.codec import dedup, patches
from agno_port.checkpoint.codec.fingerprints import BLOCK, Fingerprint, fingerprint, is_unchanged
from agno_port.checkpoint.codec.plain import Plain, plain_value
from agno_port.checkpoint.log.chain import Record, Tree
from agno_port.checkpoint.records import Checkpoint

# A chain may cost this many times its state, plus the slack. So opening a thread costs in proportion to its
# state, and whole copies add a fixed share to the log.
_LONGEST_CHAIN, _SLACK = 4, 32_768


@dataclass
class StoredState:
    """A checkpoint as the log holds it, which the next is stored against."""

    number: int = -1
    tree: Tree = field(default_factory=dict)
    cost: int = 0
    schema_version: int = 1
    outer: tuple[str, int] | None = None
    outer_tree: Tree = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # packed, of the keys measured so far
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    blocks: dict[str, list[Fingerprint]] = field(default_factory=dict)  # in their place, for a list

    def known(self, key: str) -> Plain:
        return self.tree[key] if key in self.tree else self.outer_tree.get(key)

    def take_fingerprint(self, key: str, value: Any) -> None:
        if type(value) is list:
            self.blocks[key] = _blocks(value, 0, len(value))
        else:
            self.fingerprints[key] = fingerprint(value)


def stored_state(checkpoint: Checkpoint) -> StoredState:
    """How the log holds a checkpoint that it has loaded or appended."""
    assert isinstance(checkpoint.stored, StoredState)
    return checkpoint.stored


def store_state(
    checkpoint: Checkpoint, old: StoredState, new: StoredState, *, with_unwritten: bool
) -> Record:
    """Fill in `new`, and give the record's part. `old` stays as it is, in case the write fails.

    Fingerprints are taken before their values are encoded, so a change in between is found the next time.
    """
    changes, borrowed = {}, []
    origin = f"after {', '.join(map(repr, dict.fromkeys(checkpoint.last_nodes))) or 'an edit'}"
    is_same_schema = old.schema_version == new.schema_version
    for key, value in checkpoint.values.items():
        was_written = key in checkpoint.changed or key not in old.tree or not is_same_schema
        if not (was_written or with_unwritten):
            _keep(key, old, new)
            continue
        if type(value) is list:
            value = value.copy()  # a task of the calling graph may add to it meanwhile
        if type(value) is list and key in old.blocks and len(value) >= len(old.tree[key]):
            changes[key] = _store_items(key, value, old, new, origin, was_written)
            continue
        new.take_fingerprint(key, value)
        if is_unchanged(old.fingerprints.get(key), new.fingerprints.get(key), was_written=was_written):
            _keep(key, old, new)
            continue
        tree = new.tree[key] = plain_value(value, key, origin)
        new.sizes[key] = len(packb(tree))
        if key in old.tree:
            changes[key] = patches.between(old.tree[key], tree) or []
        elif (patch := dedup.patch_from(new.outer_tree.get(key), tree)) is not None:
            changes[key] = patch
            borrowed.append(key)
        else:
            changes[key] = [patches.SET, tree]

    changes = {key: patch for key, patch in changes.items() if patch}
    # A run that merges must learn of changes in place too, or it would undo them.
    changed = {"changed": sorted(checkpoint.changed.union(changes))} if with_unwritten else {}
    if old.cost > _LONGEST_CHAIN * sum(new.sizes.values()) + _SLACK:
        return whole(new.tree) | changed
    new.cost = old.cost
    gone = [key for key in old.tree if key not in new.tree]
    values = packb([patches.KEYS, changes, gone])
    return {"base": old.number if old.number >= 0 else None, "borrowed": borrowed, "values": values} | changed


def whole(tree: Tree) -> Record:
    return {"values": packb([patches.SET, tree])}


def _size(saved: StoredState, key: str) -> int:
    return saved.sizes[key] if key in saved.sizes else len(packb(saved.tree[key]))


def _keep(key: str, old: StoredState, new: StoredState) -> None:
    new.tree[key], new.sizes[key] = old.tree[key], _size(old, key)
    if key in old.blocks:
        new.blocks[key] = old.blocks[key]
    else:
        new.fingerprints[key] = old.fingerprints.get(key)


def _store_items(
    key: str, items: list[Any], old: StoredState, new: StoredState, origin: str, was_written: bool
) -> patches.Patch | None:
    """For a list that has not shrunk. Only its new items are encoded, and the blocks that have changed."""
    earlier, length = old.tree[key], len(old.tree[key])
    whole_blocks = length // BLOCK
    tail = _blocks(items, whole_blocks * BLOCK, len(items))
    blocks = _blocks(items, 0, length)
    new.blocks[key] = blocks[:whole_blocks] + tail
    added = plain_value(items[length:], key, origin)
    tree = new.tree[key] = earlier + added
    is_edited = False
    for start, was, now in zip(range(0, length, BLOCK), old.blocks[key], blocks, strict=True):
        if not is_unchanged(was, now, was_written=was_written):
            block = slice(start, min(start + BLOCK, length))
            tree[block], is_edited = plain_value(items[block], key, origin), True
    if is_edited:
        new.sizes[key] = len(packb(tree))
        return patches.between(earlier, tree)
    new.sizes[key] = _size(old, key) + (len(packb(added)) if added else 0)
    return patches.appending(length, added) if added else None


def _blocks(items: list[Any], start: int, stop: int) -> list[Fingerprint]:
    return [fingerprint(items[at : min(at + BLOCK, stop)]) for at in range(start, stop, BLOCK)]
