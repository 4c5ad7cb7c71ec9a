"""Copying one state again and again, as a stream does, without copying all of a long chat each time."""

from __future__ import annotations

from typing import Any

from agno_port.checkpoint.codec.copies import Copier
from agno_port.checkpoint.codec.fingerprints import BLOCK, fingerprint, is_unchanged

Blocks = dict[int, list[Any]]  # the copies of each block, by the id of its first original


class CachingCopier(Copier):
    """A copier that hands out a block of a list again while neither it nor its original is edited."""

    def __init__(self) -> None:
        super().__init__(is_for_a_node=False)
        self._earlier: Blocks = {}
        self._used: Blocks = {}

    def copy(self, value: Any) -> Any:
        duplicate = self.of(value)
        self._made.clear()
        if self._used:
            self._earlier, self._used = self._used, {}
        return duplicate

    def of(self, value: Any) -> Any:
        if type(value) is not list or len(value) <= BLOCK or id(value) in self._made:
            return super().of(value)
        duplicate = self._remember(value, [])
        for start in range(0, len(value), BLOCK):
            if block := value[start : start + BLOCK]:
                duplicate += self._block(block)
        return duplicate

    def _block(self, items: list[Any]) -> list[Any]:
        key = id(items[0])
        copies = self._used.get(key) or self._earlier.get(key)
        if not (copies and is_unchanged(fingerprint(copies), fingerprint(items), was_written=True)):
            copies = list(map(self.of, items))
        self._used[key] = copies
        return copies
