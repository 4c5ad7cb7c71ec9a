"""Finding the draws that a live run made a secret of, so that their seeds are not stored.

A sequence's draws are written one after another, in each way that an app might spell them: as they are, in
hex or base64, hashed, or as positions in an alphabet. A draw is behind a secret if the two share enough
characters in a row.
"""

from __future__ import annotations

import base64
import bisect
import functools
import hashlib
import itertools
import re
import string
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

_MATCH = 8  # characters that two texts do not share by chance
_LONG_MATCH = 12  # the same, if one of them is longer than `_LONG_TEXT`
_LONG_TEXT = 2000
_MANY_CALLS = 200  # of one function; among so many, some would equal a short secret by chance
_LONGEST_PASSWORD = 24  # a longer key would hold a draw of four characters by chance
_BEGINNING = 6  # of one draw, as in `uuid4().hex[:6]`
_SHORTEST = 4
_HASHES = ("md5", "sha1", "sha256", "sha512")
_SPELT = (str, int, float, bytes, uuid.UUID)
_MOST_ITEMS = 4096  # a longer array is data
_UNSPELT = str.maketrans("", "", "-_+/= ")  # keys are grouped by these, and base64 comes in two kinds
_LETTERS = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
_ALPHABETS = {
    "".join(parts).lower() for count in (1, 2, 3) for parts in itertools.permutations(_LETTERS, count)
} | {string.ascii_lowercase + "234567"}


class Draw(NamedTuple):
    """What one call of a random function gave."""

    family: str
    slot: int  # of its seed
    function: str
    items: tuple[Any, ...]

    @classmethod
    def of(cls, family: str, slot: int, function: str, result: Any) -> Draw:
        if hasattr(result, "tolist") and getattr(result, "size", _MOST_ITEMS) < _MOST_ITEMS:  # numpy's
            result = result.ravel().tolist()
        if type(result) is int and result.bit_length() > _MOST_ITEMS:  # too long for `str`
            result = _raw(result)
        items = result[:_MOST_ITEMS] if isinstance(result, list) else [result]
        return cls(family, slot, function, tuple(one for one in items if isinstance(one, _SPELT)))


def draws_behind(
    secrets: list[str], by_sequence: Mapping[str, list[Draw]], shown: Callable[[], Collection[str]]
) -> Iterator[tuple[str, Draw]]:
    """Each draw that went into one of `secrets`, after its sequence. `shown` gives the files' texts."""
    finder = _SecretFinder(secrets)
    for sequence, draws in by_sequence.items() if finder.secrets else ():
        found = set(_by_repeats(draws, secrets))
        found.update(finder.hashed_from(draws))
        for spell in _spellings(draws):
            pieces = [_plain("".join(map(spell, draw.items)) or "\n") for draw in draws]
            found.update(_with_ingredients(set(finder.among(pieces, draws)), pieces, draws))
        for draw in (draws[index] for index in found):
            whole = str(draw.items[0]) if len(draw.items) == 1 else ""
            is_picked = draw.function == "choice" and whole in secrets  # from keys that the app had already
            is_public = isinstance(draw.items[0], (str, uuid.UUID)) if len(whole) >= _SHORTEST else False
            if not is_picked and not (is_public and any(whole in text for text in shown())):
                yield sequence, draw


class _SecretFinder:
    """The secrets, indexed by their substrings."""

    def __init__(self, secrets: list[str]) -> None:
        self.secrets = [plain for plain in map(_plain, secrets) if len(plain) >= _SHORTEST]
        self._all = "\n".join(self.secrets)
        self._substrings = {
            size: {part for one in self.secrets for part in _substrings(one, size)}
            for size in (_BEGINNING, _MATCH, _LONG_MATCH)
        }
        self._passwords = "\n".join(one for one in self.secrets if len(one) <= _LONGEST_PASSWORD)

    def hashed_from(self, draws: list[Draw]) -> Iterator[int]:
        calls = Counter(draw.function for draw in draws)
        for index, draw in enumerate(draws):
            size = _MATCH if calls[draw.function] < _MANY_CALLS else _LONG_MATCH
            if len(draw.items) == 1 and calls[draw.function] < _MOST_ITEMS:  # more would take long to hash
                for name, source in itertools.product(_HASHES, (_as_text, _as_hex, _raw)):
                    digest = hashlib.new(name, source(draw.items[0]), usedforsecurity=False).hexdigest()
                    if digest[:size] in self._substrings[size]:
                        yield index

    def among(self, pieces: list[str], draws: list[Draw]) -> Iterator[int]:
        text, ends = "".join(pieces), list(itertools.accumulate(map(len, pieces)))

        def within(start: int, end: int) -> range:
            return range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1)

        size = _MATCH if len(text) < _LONG_TEXT else _LONG_MATCH
        for start, substring in enumerate(_substrings(text, size)):
            if substring in self._substrings[size]:
                indexes = within(start, start + size)
                # The draw next to a key may end or begin with one of its characters by chance.
                function = draws[within(start + size // 2, start + size // 2 + 1)[0]].function
                edges = (indexes[0], indexes[-1])
                yield from (one for one in indexes if one not in edges or draws[one].function == function)
        calls = Counter(draw.function for draw in draws)
        few = {index for index, draw in enumerate(draws) if calls[draw.function] < _MANY_CALLS}
        for secret in (one for one in self.secrets if len(one) < size):
            for found in re.finditer(re.escape(secret), text):
                first = (indexes := within(*found.span()))[0]
                is_at_an_end = found.start() == ends[first] - len(pieces[first]) or found.end() == ends[first]
                if len(secret) >= _MATCH or (first in few and is_at_an_end):
                    yield from indexes
        # A short part of a longer key: one draw, or all that one loop drew.
        for run in (*(range(index, index + 1) for index in few), *_runs(draws)):
            part = "".join(pieces[run.start : run.stop])
            if len(part) < _BEGINNING:
                yield from run if len(part) >= _SHORTEST and part in self._passwords else ()
            elif part[:_BEGINNING] in self._substrings[_BEGINNING] and (len(run) == 1 or part in self._all):
                yield from run


def _with_ingredients(found: set[int], pieces: list[str], draws: list[Draw]) -> Iterator[int]:
    """With the draws that a shuffle mixed into a secret, since only their order would be left to guess."""
    yield from found
    for index in (one for one in found if draws[one].function in ("shuffle", "sample", "permutation")):
        left = Counter(pieces[index])
        while index and left.total() and (part := Counter(pieces[index - 1])) <= left:
            index, left = index - 1, left - part
            yield index


def _by_repeats(draws: list[Draw], secrets: list[str]) -> Iterator[int]:
    """Positions in an alphabet of the app's own repeat just where the characters of the key do."""
    keys = {key for one in secrets for key in (one, re.split(r"[-_]", one)[-1]) if len(key) > _MATCH}
    patterns = set(map(_repeats, keys))
    for run in _runs(draws):
        items = [item for index in run for item in draws[index].items]
        if (
            len(items) < _MOST_ITEMS
            and all(type(item) is int for item in items)
            and _repeats(items) in patterns
        ):
            yield from run


def _repeats(items: Sequence[Any]) -> tuple[int, ...]:
    first: dict[Any, int] = {}
    return tuple(first.setdefault(item, len(first)) for item in items)


def _runs(draws: list[Draw]) -> Iterator[range]:
    start = 0
    for _, run in itertools.groupby(draw.function for draw in draws):
        yield range(start, start := start + len(list(run)))


def _spellings(draws: list[Draw]) -> Iterator[Callable[[Any], str]]:
    items = [item for draw in draws for item in draw.items]
    yield lambda item: str(item).removeprefix("0.")
    numbers = [item for item in items if type(item) is int and item >= 0]
    if any(number < 256 for number in numbers):
        yield lambda item: f"{item:02x}" if _is_small(item) else "\n"
        yield lambda item: chr(item) if _is_small(item) else "\n"
    if any(number < 256 for number in numbers) or len(items) < _MANY_CALLS:
        yield from (functools.partial(_in_alphabet, alphabet) for alphabet in _ALPHABETS)
    if numbers or any(isinstance(item, (bytes, uuid.UUID)) for item in items):
        yield lambda item: f"{item:x}" if type(item) is int else _raw(item).hex()
        yield lambda item: str(item.int) if isinstance(item, uuid.UUID) else "\n"
        for encode in (base64.b64encode, base64.b32encode):
            yield functools.partial(_encoded, encode, _raw)
        yield functools.partial(_encoded, base64.b64encode, _as_text)


def _in_alphabet(alphabet: str, item: Any) -> str:
    if type(item) is float and 0 <= item < 1:
        return alphabet[int(item * len(alphabet))]
    return alphabet[item] if _is_small(item) and item < len(alphabet) else "\n"


def _encoded(encode: Callable[[bytes], bytes], source: Callable[[Any], bytes], item: Any) -> str:
    return encode(source(item)).decode()


def _is_small(item: Any) -> bool:
    return type(item) is int and 0 <= item < 256


def _raw(item: Any) -> bytes:
    if type(item) is int and item >= 0:
        return item.to_bytes((item.bit_length() + 7) // 8)
    return item.bytes if isinstance(item, uuid.UUID) else item if isinstance(item, bytes) else b""


def _as_text(item: Any) -> bytes:
    return str(item).encode(errors="replace")


def _as_hex(item: Any) -> bytes:
    return _raw(item).hex().encode()


def _plain(text: str) -> str:
    return text.lower().translate(_UNSPELT)


def _substrings(text: str, size: int) -> Iterator[str]:
    return (text[start : start + size] for start in range(len(text) - size + 1))
