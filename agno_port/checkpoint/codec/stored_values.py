"""A state key's value as a saver holds it between steps and runs: its plain tree, packed.

Bytes are small, cost the garbage collector nothing, and cannot be reached by anyone's edit. A list is held
in blocks, which later versions of it share.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ormsgpack import packb, unpackb

from agno_port.checkpoint.codec import patches
from agno_port.checkpoint.codec.fingerprints import BLOCK, Fingerprint, fingerprint, of_columns
from agno_port.checkpoint.codec.message_lists import Columns, columns_in
from agno_port.checkpoint.codec.packed_lists import body_of, list_of
from agno_port.checkpoint.codec.plain import TAG, Plain, from_plain

# Three times as fast as `in`. Text may hold these bytes too, which only costs time.
_PACKED_TAG = re.compile(re.escape(packb(TAG)))


class _Start(NamedTuple):
    """The first items of a block of messages."""

    columns: Columns
    size: int  # of their packed trees


class Block:
    """A packed tree, or `length` items of a list. Messages are decoded once, and then made from columns."""

    __slots__ = ("_start", "length", "packed")

    def __init__(self, packed: bytes, length: int, start: _Start | None = None) -> None:
        self.packed, self.length, self._start = packed, length, start

    def extended(self, items: list[Plain]) -> Block:
        length = self.length + len(items)
        return Block(list_of(length, body_of(self.packed), body_of(packb(items))), length, self._start)

    def after(self, old: Block) -> Block:
        """Itself, with what is known of an earlier version that it begins with."""
        if self.packed == old.packed:
            return old
        is_longer = old._start and self.length and body_of(self.packed).startswith(body_of(old.packed))
        return Block(self.packed, self.length, old._start) if is_longer else self

    def decoded(self, *, is_lenient: bool) -> Any:
        if columns := self._columns() or self._read_columns():
            return columns.messages()
        tree = unpackb(self.packed)
        return from_plain(tree, is_lenient=is_lenient) if _PACKED_TAG.search(self.packed) else tree

    def fingerprint_of(self, decoded: Any) -> Fingerprint:
        return of_columns(columns) if (columns := self._columns()) else fingerprint(decoded)

    def _columns(self) -> Columns | None:
        start = self._start
        return start.columns if start and len(start.columns.classes) == self.length else None

    def _read_columns(self) -> Columns | None:
        start, body = self._start, body_of(self.packed) if self.length else b""
        count = self.length - (len(start.columns.classes) if start else 0)
        if not count:  # another thread may just have read them
            return self._columns()
        rest = body[start.size :] if start else body
        has_a_tag_each = len(_PACKED_TAG.findall(rest)) == count
        if not (has_a_tag_each and (columns := columns_in(unpackb(list_of(count, rest))))):
            return None
        self._start = _Start(start.columns.followed_by(columns) if start else columns, len(body))
        return self._start.columns


class StoredValue(NamedTuple):
    kind: Any  # the class of its tree
    length: int  # of a list, a dict or text
    size: int  # in bytes
    blocks: Sequence[Block]  # one, unless it is a list

    @classmethod
    def of(cls, tree: Plain, like: StoredValue | None = None) -> StoredValue:
        """It shares the blocks that it has in common with `like`."""
        kind = type(tree)
        parts = [tree[at : at + BLOCK] for at in range(0, len(tree), BLOCK)] if kind is list else [tree]
        blocks = [Block(packb(one, default=patches.joined), len(one) if kind is list else 0) for one in parts]
        for index, old in enumerate(like.blocks[: len(blocks)] if like else ()):
            blocks[index] = blocks[index].after(old)
        return cls(kind, len(tree) if kind in (list, dict, str) else 0, _size_of(blocks), blocks)

    def tree(self) -> Plain:
        """A new one."""
        return self._whole([unpackb(block.packed) for block in self.blocks])

    def extended(self, items: list[Plain]) -> StoredValue:
        """Of a list."""
        if not items:
            return self
        full, room = self.length // BLOCK, -self.length % BLOCK
        tail = [self.blocks[full].extended(items[:room])] if room else []
        tail += StoredValue.of(items[room:]).blocks if items[room:] else ()
        size = self.size - _size_of(self.blocks[full:]) + _size_of(tail)
        return StoredValue(list, self.length + len(items), size, [*self.blocks[:full], *tail])

    def decoded(self, *, is_lenient: bool = False) -> Any:
        return self._whole([block.decoded(is_lenient=is_lenient) for block in self.blocks])

    def _whole(self, parts: list[Any]) -> Any:
        return functools.reduce(operator.iadd, parts, []) if self.kind is list else parts[0]


def _size_of(blocks: Sequence[Block]) -> int:
    return sum([len(block.packed) for block in blocks])


def patched(base: StoredValue | None, changes: list[patches.Patch], like: StoredValue | None) -> StoredValue:
    """It uses up the patches. Where they only append, it costs what they add."""
    if base is not None and (added := patches.appended(base.length, changes)) is not None:
        return base.extended(added)
    tree = functools.reduce(patches.applied, changes, base and base.tree())
    return StoredValue.of(patches.joined(tree), like or base)
