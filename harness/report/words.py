"""Two texts as one, with the words that differ marked."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex  # type: ignore[import-untyped]  # unlike re, it knows scripts and graphemes

from harness.compare.agno_messages import alike
from harness.values.differences import MISSING, Difference, show
from harness.values.frozen import Frozen, kind_of, shared_start

# Scripts that put no space between words go character by character.
_SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"\d+(?:[.,]\d+)+|[\w--[{_SPACELESS}]]+|\X", regex.VERSION1)
_LINE = regex.compile(r"[^\n]*\n|[^\n]+")
_MOST_ALIGNED = 1500  # words or lines on a side; difflib's time grows with the square
_LEAST_KEPT = 3  # characters between two changes, or they read better as one
CONTEXT = 32  # characters on each side of a change
_LONGEST_PIECE = 120
# What a reader could not see or count: all but a single space between two other characters.
_UNSEEN = regex.compile(r"(?<!\S) | (?!\S)|[\p{Z}\p{Cf}\n\t--[ ]]", regex.VERSION1)
_SIGNS = {" ": "·", "\n": "↵\n", "\t": "→"}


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


def texts_of(difference: Difference) -> tuple[str, str]:
    values = left, right = difference.left, difference.right
    if isinstance(left, str) and isinstance(right, str):
        return left, right
    if MISSING not in values:
        return show(left), show(right)
    whole = show(_what_is_said(right if left == MISSING else left))
    return ("", whole) if left == MISSING else (whole, "")


def _what_is_said(value: Frozen) -> Frozen:
    """Without the notes on messages and answers, which would push their words off the line."""
    if kind_of(value) == "message":
        return alike(value, None)[0]
    if isinstance(value, list):
        return list(map(_what_is_said, value))
    if not isinstance(value, dict):
        return value
    if "generations" in value and value.keys() <= {"generations", "llm_output"}:
        return _what_is_said(value["generations"])
    if kind_of(value.get("message")) == "message" and value.keys() <= {"message", "info"}:
        return _what_is_said(value["message"])
    return {key: _what_is_said(held) for key, held in value.items()}


def shortened(pieces: list[Piece], most: int = 10) -> list[Piece]:
    kept = []
    for position, (kind, words_) in enumerate(pieces[:most]):
        half = CONTEXT if kind == "same" else _LONGEST_PIECE // 2
        head = half * (kind != "same" or position > 0)
        tail = half * (kind != "same" or position < len(pieces) - 1)
        if len(words_) > head + tail + CONTEXT // 4:
            words_ = f"{words_[:head]}…{words_[len(words_) - tail :]}"
        kept.append(Piece(kind, words_))
    if more := sum(piece.kind != "same" for piece in pieces[most:]):
        last = kept.pop() if kept[-1].kind == "same" else Piece("same", "")
        kept.append(Piece("same", f"{last.text}… and {more:,} more"))
    return kept


def with_spaces_shown(pieces: list[Piece]) -> list[Piece]:
    """Otherwise two texts that differ only in their spaces would look the same."""

    def sign(found: regex.Match) -> str:
        return _SIGNS.get(found[0]) or ascii(found[0])[1:-1]

    return [one if one.kind == "same" else Piece(one.kind, _UNSEEN.sub(sign, one.text)) for one in pieces]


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
