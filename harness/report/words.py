"""Two texts as one, with the words that differ marked."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex  # type: ignore[import-untyped]  # unlike re, it knows scripts and graphemes

from harness.values.frozen import shared_start

# Scripts that put no space between words go character by character.
_SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"\d+(?:[.,]\d+)+|[\w--[{_SPACELESS}]]+|\X", regex.VERSION1)
_LINE = regex.compile(r"[^\n]*\n|[^\n]+")
_MOST_ALIGNED = 1500  # words or lines on a side; difflib's time grows with the square
_LEAST_KEPT = 3  # characters between two changes, or they read better as one


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


_Block = tuple[bool, str, str]  # whether it is equal, and its text on each side


def marked(old: str, new: str) -> list[Piece]:
    blocks: list[_Block] = []
    for is_equal, left, right in _blocks(old, new):
        if not is_equal and len(blocks) > 1 and blocks[-1][0] and len(blocks[-1][1]) < _LEAST_KEPT:
            between = blocks.pop()[1]
            left, right = between + left, between + right
        if blocks and blocks[-1][0] == is_equal:
            _, earlier_left, earlier_right = blocks.pop()
            left, right = earlier_left + left, earlier_right + right
        blocks.append((is_equal, left, right))
    pieces: list[Piece] = []
    for is_equal, left, right in blocks:
        pieces += [Piece("same", left)] if is_equal else [Piece("removed", left), Piece("added", right)]
    return [piece for piece in pieces if piece.text]


def _blocks(old: str, new: str) -> Iterator[_Block]:
    for is_equal, left, right in _aligned(_LINE.findall(old), _LINE.findall(new)):
        yield from [(True, left, right)] if is_equal else _aligned(_WORD.findall(left), _WORD.findall(right))


def _aligned(old: list[str], new: list[str]) -> Iterator[_Block]:
    start = shared_start(old, new, operator.ne)
    end = shared_start(old[start:][::-1], new[start:][::-1], operator.ne)
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=max(len(old), len(new)) > _MOST_ALIGNED)
    middle = [
        (change == "equal", "".join(old[low:high]), "".join(new[first:last]))
        for change, low, high, first, last in matcher.get_opcodes()
    ]
    return (block for block in [(True, head, head), *middle, (True, tail, tail)] if block[1] or block[2])
