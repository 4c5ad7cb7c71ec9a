"""Holding a value to what several samples of it have in common.

The samples are one value as each run of the original gave it. A value *fits* if it is like them wherever they
are like each other. That is asked of ever smaller parts: of a dict's entries, a list's items, a text's lines
and a line's words.

- Entries, items and lines are first paired across the samples. One that all have is required. One that
  only some have allows any number of its *shape*, which is its text apart from the words that have a digit.
  Nothing else may be added. Their order counts if it is the same in all samples.
- Where the words of a line differ there is a *gap*. It takes what is of the same sort: a number where all
  samples have one, and a second word only if some sample has one.

One sample alone, or several equal ones, ask for equality.
"""

from __future__ import annotations

import difflib
import functools
import itertools
import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.values.differences import MISSING, Path
from harness.values.frozen import TAG, Frozen
from harness.values.ids import UUID

_TIME = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:\.\d+|,\d{3}\b)?"  # its minutes are equal only by luck
_FRACTION = r"\d+\.\d+(?:e[-+]?\d+)?|\d+e-\d+"
_WORD = re.compile(rf"{_TIME}|{UUID}|{_FRACTION}|[A-Za-z0-9_]+|[^\W\x00-\x7f]+| +|.", re.DOTALL)
_WITH_A_DIGIT = re.compile(r"[A-Za-z_]*+\d[\w.:-]*", re.ASCII)
_IN_A_NUMBER, _IN_A_WORD = r"\d.e+\-", r"\w.+/=\-"
_JOINERS = set("-+/=.")  # random text has these by chance
_MOST_ALIGNED = 500  # words; beyond this, difflib may pass over common ones, or it would take minutes


class Misfit(NamedTuple):
    """The first part of a value that is unlike its samples. The side that lacks it is `MISSING`."""

    path: Path
    expected: Frozen
    actual: Frozen


def misfit(samples: Sequence[Frozen], actual: Frozen, *, is_ordered: bool = True) -> Misfit | None:
    """Without `is_ordered`, the outermost lists and texts may hold their items and lines in any order."""
    first = samples[0]
    if any(_exact(sample) == _exact(actual) for sample in samples):
        return None
    if any(_sort_of(sample) != _sort_of(first) for sample in samples):
        return None
    whole = Misfit((), first, actual)
    if _sort_of(actual) != _sort_of(first):
        return whole
    if isinstance(first, dict):
        return _in_dict(samples, actual, is_ordered)
    if isinstance(first, list):
        return _in_items(samples, actual, misfit, is_ordered)
    if isinstance(first, str):
        lines = [sample.split("\n") for sample in samples]
        found = _in_items(lines, actual.split("\n"), _in_line, is_ordered)
        return found if found is None or "\n" in first + actual else whole
    return whole if len(set(map(_exact, samples))) == 1 else None


def _sort_of(value: Frozen) -> object:
    return value.get(TAG) if isinstance(value, dict) else type(value)


def _exact(value: Frozen) -> str:
    return repr(value) if not isinstance(value, (dict, list)) else json.dumps(value, sort_keys=True)


def _shape(value: Frozen) -> str:
    return _WITH_A_DIGIT.sub("0", _exact(value))


def _in_dict(
    samples: Sequence[dict[str, Frozen]], actual: dict[str, Frozen], is_ordered: bool
) -> Misfit | None:
    common = set(samples[0]).intersection(*samples)
    for key in sorted(common):
        held = [sample[key] for sample in samples]
        found = (
            misfit(held, actual[key], is_ordered=is_ordered)
            if key in actual
            else Misfit((), held[0], MISSING)
        )
        if found:
            return found._replace(path=(key, *found.path))
    # The other keys may be noise themselves, as a file's name with the time in it is.
    *others, own = ([[key, one[key]] for key in sorted(one.keys() - common)] for one in (*samples, actual))

    def in_entry(entries: Sequence[Frozen], entry: Frozen) -> Misfit | None:
        keys, values = zip(*entries, strict=True)
        return _in_line(keys, entry[0]) or misfit(values, entry[1], is_ordered=is_ordered)

    found = _in_items(others, own, in_entry, False, lambda entry: _shape(entry[0]))
    if found is None:
        return None
    entries = found.expected, found.actual
    key = next(entry[0] for entry in entries if entry is not MISSING)
    return Misfit((key,), *(entry if entry is MISSING else entry[1] for entry in entries))


Fit = Callable[[Sequence[Frozen], Frozen], Misfit | None]
Shape = Callable[[Frozen], str]


def _in_items(
    samples: Sequence[list[Frozen]], actual: list[Frozen], fit: Fit, is_ordered: bool, shape: Shape = _shape
) -> Misfit | None:
    first, optional = samples[0], set[str]()
    slots = [[item] for item in first]
    for other in samples[1:]:
        pairs = _paired(first, other, shape)
        for position, opposite in pairs.items():
            slots[position].append(other[opposite])
        optional |= {shape(other[position]) for position in set(range(len(other))) - set(pairs.values())}
        is_ordered &= [pairs[position] for position in sorted(pairs)] == sorted(pairs.values())
    optional |= {shape(item) for slot in slots if len(slot) < len(samples) for item in slot}
    required = [slot for slot in slots if len(slot) == len(samples)]
    search = _in_order if is_ordered else _in_any_order
    return search(required, actual, fit, lambda item: bool(optional) and shape(item) in optional)


def _paired(left: list[Frozen], right: list[Frozen], shape: Shape) -> dict[int, int]:
    """For positions in `left`, the one in `right` that holds the same thing."""
    exact = list(map(_exact, left)), list(map(_exact, right))
    if exact[0] == exact[1]:
        return {position: position for position in range(len(left))}
    shapes = list(map(shape, left)), list(map(shape, right))
    if shapes[0] == shapes[1] and sorted(exact[0]) != sorted(exact[1]):
        return {position: position for position in range(len(left))}
    # The ends first, so that an added line does not pair the blank lines after it crosswise.
    pairs, rest = {}, (list(range(len(left))), list(range(len(right))))
    while rest[0] and rest[1] and exact[0][rest[0][-1]] == exact[1][rest[1][-1]]:
        pairs[rest[0].pop()] = rest[1].pop()
    for ours, theirs in (exact, shapes):
        waiting: dict[str, deque[int]] = defaultdict(deque)
        for position in rest[1]:
            waiting[theirs[position]].append(position)
        pairs |= {one: waiting[ours[one]].popleft() for one in rest[0] if waiting[ours[one]]}
        rest = [one for one in rest[0] if one not in pairs], sorted(itertools.chain(*waiting.values()))
    return pairs | (dict(zip(*rest, strict=True)) if len(rest[0]) == len(rest[1]) else {})


def _in_order(
    required: list[list[Frozen]], actual: list[Frozen], fit: Fit, is_optional: Callable[[Frozen], bool]
) -> Misfit | None:
    due = deque(required)
    for position, item in enumerate(actual):
        found = fit(due[0], item) if due else Misfit((), MISSING, item)
        if found is None:
            due.popleft()
        elif not is_optional(item):
            return found._replace(path=(position, *found.path))
    return Misfit((len(actual),), due[0][0], MISSING) if due else None


def _in_any_order(
    required: list[list[Frozen]], actual: list[Frozen], fit: Fit, is_optional: Callable[[Frozen], bool]
) -> Misfit | None:
    waiting: dict[str, list[int]] = defaultdict(list)
    for position in reversed(range(len(actual))):
        waiting[_exact(actual[position])].append(position)
    due, unfilled = [], []
    for slot in required:  # those that only one text can fill choose first
        texts = set(map(_exact, slot))
        if len(texts) == 1 and (equal := waiting[texts.pop()]):
            equal.pop()
        else:
            due.append(slot)
    free = sorted(itertools.chain(*waiting.values()))
    for slot in due:
        taken = next((position for position in free if fit(slot, actual[position]) is None), None)
        if taken is None:
            unfilled.append(slot[0])
            break
        free.remove(taken)
    added = [position for position in free if not is_optional(actual[position])]
    if not unfilled:
        return Misfit((added[0],), MISSING, actual[added[0]]) if added else None
    nearest = max(added, key=lambda one: _likeness(unfilled[0], actual[one]), default=None)
    if nearest is None:
        return Misfit((len(actual),), unfilled[0], MISSING)
    return Misfit((nearest,), unfilled[0], actual[nearest])


def _likeness(left: Frozen, right: Frozen) -> int:
    return len(set(_WORD.findall(_exact(left))) & set(_WORD.findall(_exact(right))))


def _in_line(samples: Sequence[str], actual: str) -> Misfit | None:
    if actual in samples:
        return None
    ends = {0}  # all places up to which the pieces so far can match; a regex could backtrack for ever
    for piece in _pieces(tuple(dict.fromkeys(samples))):
        if isinstance(piece, str):
            ends = {end + len(piece) for end in ends if actual.startswith(piece, end)}
        else:
            runs = filter(None, (piece.match(actual, end) for end in ends))
            least = 0 if piece.match("") else 1
            ends = {end for run in runs for end in range(run.start() + least, run.end() + 1)}
    return None if len(actual) in ends else Misfit((), samples[0], actual)


class _Gap(NamedTuple):
    start: int  # among the first sample's words
    end: int
    texts: list[str]  # that the other samples have there


@functools.lru_cache(maxsize=1024)
def _pieces(lines: tuple[str, ...]) -> list[str | re.Pattern[str]]:
    """The steady texts of a line, and between them the characters that each gap takes."""
    if len(lines) == 1:
        return [lines[0]]
    words, gaps = _WORD.findall(lines[0]), list[_Gap]()
    for gap in sorted(gap for line in lines[1:] for gap in _gaps(words, _WORD.findall(line))):
        if gaps and _JOINERS.issuperset(words[gaps[-1].end : gap.start]):
            last = gaps.pop()
            gap = _Gap(last.start, max(last.end, gap.end), last.texts + gap.texts)
        gaps.append(gap)
    pieces: list[str | re.Pattern[str]] = []
    position = 0
    for start, end, others in gaps:
        texts = ["".join(words[start:end]), *others]
        sort = _IN_A_NUMBER if all(re.fullmatch(_FRACTION, text) for text in texts) else _IN_A_WORD
        seen = re.escape("".join(sorted(set("".join(texts)))))
        pieces += ["".join(words[position:start]), re.compile(f"[{sort}{seen}]{'+' if all(texts) else '*'}")]
        position = end
    return [*pieces, "".join(words[position:])]


def _gaps(left: list[str], right: list[str]) -> list[_Gap]:
    if len(left) == len(right):
        unequal = [position for position, word in enumerate(left) if word != right[position]]
        if all(left[position][0].isalnum() and right[position][0].isalnum() for position in unequal):
            return [_Gap(position, position + 1, [right[position]]) for position in unequal]
    changes = difflib.SequenceMatcher(None, left, right, autojunk=len(right) > _MOST_ALIGNED).get_opcodes()
    return [
        _Gap(start, end, ["".join(right[low:high])])
        for change, start, end, low, high in changes
        if change != "equal"
    ]
