"""What a checkpoint stores of its state: what changed or, once its chain has grown long, all of it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ormsgpack import packb

from agno_port.checkpoint.codec import likeness, patches
from agno_port.checkpoint.codec.plain import Plain, plain_value
from agno_port.checkpoint.log.chain import Record, Tree
from agno_port.checkpoint.records import Checkpoint
from agno_port.state.channels import ABSENT, BinaryOperatorAggregate, overwrite_in
from agno_port.state.messages import merges_messages

# A chain may cost this many times its state, plus the slack. So opening a thread costs in proportion to its
# state, and whole copies add a fixed share to the log.
_LONGEST_CHAIN, _SLACK = 4, 32_768
_IMMUTABLE = (str, int, float, bool, bytes, type(None))


@dataclass
class Saved:
    """A checkpoint as the log holds it, which the next is stored against."""

    number: int = -1
    tree: Tree = field(default_factory=dict)
    cost: int = 0
    schema_version: int = 1
    outer: tuple[str, int] | None = None
    outer_tree: Tree = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # packed, of the keys measured so far
    items: dict[str, tuple[list[Any], set[int]]] = field(default_factory=dict)  # of each list, with their ids

    def known(self, key: str) -> Plain:
        return self.tree[key] if key in self.tree else self.outer_tree.get(key)

    def holds(self, key: str, value: Any) -> None:
        if type(value) is list:
            self.items[key] = value.copy(), set(map(id, value))


def store_state(checkpoint: Checkpoint, old: Saved, new: Saved, channels: dict[str, Any]) -> Record:
    """Fill in `new`, and give the record's part. `old` stays as it is, in case the write fails."""
    changes, borrowed = {}, []
    origin = f"after {', '.join(map(repr, dict.fromkeys(checkpoint.last_nodes))) or 'an edit'}"
    is_same_schema = old.schema_version == new.schema_version
    for key, value in checkpoint.values.items():
        if key in old.tree and key not in checkpoint.changed and is_same_schema:
            new.tree[key], new.sizes[key] = old.tree[key], _size(old, key)
            new.items |= {key: old.items[key]} if key in old.items else {}
            continue
        added = _appended(old, key, value, checkpoint, channels[key]) if is_same_schema else None
        if added is not None:
            items = plain_value(added, key, origin)
            new.tree[key], new.sizes[key] = old.tree[key] + items, _size(old, key) + len(packb(items))
            ids = old.items[key][1]  # shared, since a stray id only costs a full comparison
            ids.update(map(id, added))
            new.items[key] = value.copy(), ids
            changes[key] = patches.appending(len(old.tree[key]), items)
            continue
        tree = new.tree[key] = plain_value(value, key, origin)
        new.sizes[key] = len(packb(tree))
        new.holds(key, value)
        if key in old.tree:
            changes[key] = patches.between(old.tree[key], tree) or []
        elif (patch := likeness.patch_from(new.outer_tree.get(key), tree)) is not None:
            changes[key] = patch
            borrowed.append(key)
        else:
            changes[key] = [patches.SET, tree]

    if old.cost > _LONGEST_CHAIN * sum(new.sizes.values()) + _SLACK:
        return whole(new.tree)
    new.cost = old.cost
    gone = [key for key in old.tree if key not in new.tree]
    values = packb([patches.KEYS, {key: patch for key, patch in changes.items() if patch}, gone])
    return {"base": old.number if old.number >= 0 else None, "borrowed": borrowed, "values": values}


def whole(tree: Tree) -> Record:
    return {"values": packb([patches.SET, tree])}


def _size(saved: Saved, key: str) -> int:
    return saved.sizes[key] if key in saved.sizes else len(packb(saved.tree[key]))


def _appended(old: Saved, key: str, value: Any, checkpoint: Checkpoint, channel: Any) -> list[Any] | None:
    """The new items, if the earlier ones are known not to need saving again.

    Being the same objects is not enough: a reducer may have changed one, or a node may have and returned it.
    """
    if key not in old.items or type(value) is not list or not _leaves_items_alone(channel):
        return None
    earlier, ids = old.items[key]
    writes = [write for step in checkpoint.writes for written, write in step if written == key]
    added = value[len(earlier) :]
    # If each written item was added, none has replaced an equal one, and the quick test of a list will do.
    if len(added) != sum(len(write) if isinstance(write, list) else 1 for write in writes):
        return None
    for write in writes:
        returned: Sequence[Any] = write if isinstance(write, list) else [write]
        if overwrite_in(write) is not ABSENT or any(
            id(one) in ids and type(one) not in _IMMUTABLE for one in returned
        ):
            return None
    try:
        return added if writes and earlier + added == value else None
    except Exception:  # an item that was swapped in place may refuse to be compared
        return None


def _leaves_items_alone(channel: Any) -> bool:
    if type(channel) is not BinaryOperatorAggregate:
        return False
    return channel.reducer in (operator.add, operator.iadd, operator.concat) or merges_messages(
        channel.reducer
    )
