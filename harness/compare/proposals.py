"""The narrowest rule that would cover a difference between a live run and its own replay.

Only what looks like noise gets one. Other words, switches and missing keys may be the app's very answer.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from harness.formats.rules import Rule
from harness.values import paths
from harness.values.frozen import Digests, Frozen, kind_of
from harness.values.ids import UUID
from harness.values.paths import Leaf

_TOLERANCES = (1e-12, 1e-9, 1e-6)  # beyond these, it is no rounding error
_STAMPS = ("datetime", "time", "microseconds", "uuid", "timestamp")
_EDGE = "[0-9A-Za-z]"
_SHAPES = (
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\d\d:\d\d:\d\d(?:\.\d+)?",
    UUID,
    r"0x[0-9a-f]{6,}",
    r"(?<=/tmp)[0-9a-z_]{8}",
    rf"(?<!{_EDGE})[0-9a-f]{{8,}}(?!{_EDGE}|\.\d)",
    r"\d+(?:\.\d+)?(?:e-?\d+)?",
)
_NUMBER = _SHAPES[-1]
_TOKEN = re.compile("|".join(f"({shape})" for shape in _SHAPES))
_BEFORE = re.compile(r"(?:[^\W\d]+[^\w\n]{0,3}){1,2}\Z")
_AFTER = re.compile(r" ?[^\W\d]{1,12}|[^\w\s]?")
_LETTER = "[A-Za-z]"
_WORD_START = re.compile(f"(?<!{_LETTER}){_LETTER}")
_CONTEXT = 24  # characters


def proposals(
    leaf: Leaf, digests: Digests, *, takes_paths: bool = True, takes_tolerance: bool = True
) -> list[Rule]:
    path = paths.spell(leaf.keys) if leaf.keys and takes_paths else None
    left, right = leaf.left, leaf.right
    if isinstance(left, str) and isinstance(right, str):
        return _patterns(left, right, path)
    if path is None:
        return []
    if paths.is_reordering(left, right, digests):
        return [Rule(path=path, unordered=True)]
    if type(left) is type(right) is float and takes_tolerance:
        for tolerance in _TOLERANCES:
            if math.isclose(left, right, rel_tol=tolerance):
                return [Rule(path=path, tolerance=tolerance)]
    if _is_a_measurement(left) and _is_a_measurement(right):
        return [Rule(path=path, ignore=True)]
    return []


def hides_more_than_measurements(rule: Rule, values: Iterable[Frozen]) -> bool:
    """A key that holds a process id in one place may hold the rating in another."""
    hidden: list[Frozen] = []
    rewrite = paths.Rewriter(rule.steps, hidden.append)
    for value in values if rule.ignore else ():
        rewrite(value)
    parts = (part for value in hidden for part in _flattened(value))
    return not all(part is None or _is_a_measurement(part) for part in parts)


def _flattened(value: Frozen) -> list[Frozen]:
    items = paths.items_of(value)
    return [value] if items is None else [part for item in items for part in _flattened(item)]


def _is_a_measurement(value: Frozen) -> bool:
    return type(value) in (int, float) or kind_of(value) in _STAMPS


def _patterns(left: str, right: str, path: str | None) -> list[Rule]:
    if _TOKEN.sub("\0", left) != _TOKEN.sub("\0", right):
        return []
    rules = []
    for ours, theirs in zip(_TOKEN.finditer(left), _TOKEN.finditer(right), strict=False):
        if ours[0] == theirs[0]:
            continue
        shape = _SHAPES[min(ours.lastindex or 0, theirs.lastindex or 0) - 1]
        if ours.lastindex != theirs.lastindex:
            shape = _NUMBER if _is_number(ours[0]) and _is_number(theirs[0]) else shape
        before, after = _context(ours)
        if before:  # the words around it find it again in any prompt or key that it is copied to
            # But "id 7" must not find "bid 7".
            starts_a_word = _WORD_START.match(left, ours.start() - len(before))
            edge = f"(?<!{_LETTER})" if starts_a_word else ""
            rules.append(Rule(pattern=f"{edge}{_literal(before)}({shape}){_literal(after)}"))
        elif path is not None or after.strip():
            start = "^" if ours.start() == 0 else _literal(left[ours.start() - 1])
            end = _literal(after) or ("$" if ours.end() == len(left) else "")
            rules.append(Rule(path=path, pattern=f"{start}({shape}){end}"))
    return rules


def _is_number(text: str) -> bool:
    return re.fullmatch(_NUMBER, text) is not None


def _context(token: re.Match[str]) -> tuple[str, str]:
    """The words on each side, up to the nearest tokens, which may be noise themselves."""
    earlier = _TOKEN.split(token.string[: token.start()])[-1][-_CONTEXT:]
    later = _TOKEN.split(token.string[token.end() :], maxsplit=1)[0]
    before, after = _BEFORE.search(earlier), _AFTER.match(later)
    return before[0] if before else "", after[0] if after else ""


def _literal(text: str) -> str:
    return re.escape(text).replace("\\ ", " ").replace("\\-", "-").replace("\\\n", "\\n")
