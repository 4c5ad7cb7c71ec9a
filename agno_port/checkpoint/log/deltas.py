"""What a checkpoint stores of its state: what changed or, once its chain has grown long, all of it.

The base's `StoredState` has each key's `StoredValue`, and a fingerprint of it. For each key of the
new checkpoint, the cheapest of these applies:

1. No node wrote it, and the saver does not look for changes in place: it is kept unseen.
2. Its fingerprint is the same: it is kept, and not encoded.
3. It is a list that has not shrunk, such as a chat. It has a fingerprint for each block of items, so only the
   new items and the edited blocks are encoded.
4. It is encoded whole, and stored as a patch to the base's tree. A subgraph's first value of a key may be a
   patch to its caller's instead, which the record lists as `borrowed`.

Reading a checkpoint means reading every record back to a whole copy. When the `cost` of that is several times
the state's size, the next record is a whole copy.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ormsgpack import packb

from agno_port.checkpoint.codec import dedup, patches
from agno_port.checkpoint.codec.fingerprints import BLOCK, Fingerprint, fingerprint, is_unchanged
from agno_port.checkpoint.codec.plain import plain_value
from agno_port.checkpoint.codec.stored_values import StoredValue
from agno_port.checkpoint.log.chain import ChainState, Record, Tree, Values
from agno_port.checkpoint.records import Checkpoint

# A chain may cost this many times its state, plus the slack. So opening a thread costs in proportion to its
# state, and whole copies add a fixed share to the log.
_LONGEST_CHAIN, _SLACK = 3, 16_384


@dataclass(slots=True)
class StoredState:
    """A checkpoint as the log holds it, which the next is stored against."""

    number: int
    values: Values
    cost: int
    root: int
    schema_version: int
    outer: tuple[str, int] | None
    outer_values: Values
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    blocks: dict[str, list[Fingerprint]] = field(default_factory=dict)  # in their place, for a list

    @property
    def size(self) -> int:
        return sum([value.size for value in self.values.values()])

    @property
    def state(self) -> ChainState:
        return ChainState(self.values, self.cost, self.root)

    def known(self, key: str) -> StoredValue | None:
        return self.values[key] if key in self.values else self.outer_values.get(key)

    def take_fingerprints(self, decoded: dict[str, Any]) -> None:
        """Of its values as they have just been decoded."""
        for key, value in decoded.items():
            if (stored := self.values[key]).kind is list:
                parts = zip(stored.blocks, _split(value, 0, len(value)), strict=True)
                self.blocks[key] = [block.fingerprint_of(items) for block, items in parts]
            elif type(value) is not list:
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
    is_same_schema = old.schema_version == new.schema_version
    for key, value in checkpoint.values.items():
        earlier = old.values.get(key)
        was_written = key in checkpoint.changed or earlier is None or not is_same_schema
        if not (was_written or with_unwritten):
            _keep(key, old, new)
            continue
        if type(value) is list:
            value = value.copy()  # a task of the calling graph may add to it meanwhile
            if key in old.blocks and len(value) >= old.values[key].length:
                changes[key] = _store_items(checkpoint, key, value, old, new, was_written)
                continue
            new.blocks[key] = list(map(fingerprint, _split(value, 0, len(value))))
        else:
            now = new.fingerprints[key] = fingerprint(value)
            if is_unchanged(old.fingerprints.get(key), now, was_written=was_written):
                _keep(key, old, new)
                continue
        tree = plain_value(value, key, _origin(checkpoint))
        new.values[key] = StoredValue.of(tree)
        if earlier is not None:
            changes[key] = patches.between(earlier.tree(), tree) or []
        elif (patch := dedup.patch_from(new.outer_values.get(key), tree)) is not None:
            changes[key] = patch
            borrowed.append(key)
        else:
            changes[key] = [patches.SET, tree]

    changes = {key: patch for key, patch in changes.items() if patch}
    # A run that merges must learn of changes in place too, or it would undo them.
    changed = {"changed": sorted(checkpoint.changed.union(changes))} if with_unwritten else {}
    if old.cost > _SLACK and old.cost > _LONGEST_CHAIN * new.size + _SLACK:
        return whole(new.state.tree) | changed
    gone = [key for key in old.values if key not in new.values]
    record = {"borrowed": borrowed, "values": packb([patches.KEYS, changes, gone])} | changed
    if old.number < 0:
        return record
    new.cost, new.root = old.cost, old.root
    return record | {"base": old.number, "root": old.root}


def whole(tree: Tree) -> Record:
    return {"values": packb([patches.SET, tree])}


def _keep(key: str, old: StoredState, new: StoredState) -> None:
    new.values[key] = old.values[key]
    if key in old.blocks:
        new.blocks[key] = old.blocks[key]
    else:
        new.fingerprints[key] = old.fingerprints.get(key)


def _store_items(
    checkpoint: Checkpoint, key: str, items: list[Any], old: StoredState, new: StoredState, was_written: bool
) -> patches.Patch | None:
    """For a list that has not shrunk. Only its new items are encoded, and the blocks that have changed."""
    earlier, length, origin = old.values[key], old.values[key].length, _origin(checkpoint)
    full = length // BLOCK if len(items) > length else len(earlier.blocks)
    tail = list(map(fingerprint, _split(items, full * BLOCK, len(items))))
    blocks, edited = old.blocks[key].copy(), {}
    for index, part in enumerate(() if key in checkpoint.unedited else _split(items, 0, length)):
        was = blocks[index]
        blocks[index] = fingerprint(part, was)
        if not is_unchanged(was, blocks[index], was_written=was_written):
            edited[index * BLOCK] = plain_value(part, key, origin)
    new.blocks[key] = blocks[:full] + tail
    added = plain_value(items[length:], key, origin)
    if not edited:
        new.values[key] = earlier.extended(added)
        return patches.appending(length, added) if added else None
    before = earlier.tree()
    tree = before + added
    for start, trees in edited.items():
        tree[start : start + len(trees)] = trees
    new.values[key] = StoredValue.of(tree, earlier)
    return patches.between(before, tree)


def _origin(checkpoint: Checkpoint) -> str:
    return f"after {', '.join(map(repr, dict.fromkeys(checkpoint.last_nodes))) or 'an edit'}"


def _split(items: list[Any], start: int, stop: int) -> list[list[Any]]:
    return [items[at : min(at + BLOCK, stop)] for at in range(start, stop, BLOCK)]
