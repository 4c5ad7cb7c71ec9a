"""Replaying under other keys than the recorded ones, where no variable names them.

The baseline pairs each new secret with a recorded one that stood in the very same text. A candidate
only inherits those pairs: if it could make its own, any value in a password field would pass.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from harness.replay.secret_marks import MARK, fingerprint, marked_texts, variable_of, whole
from harness.values.frozen import Frozen

# A key may hold punctuation, or only stand next to it.
_WORDS = (re.compile(r"[\w-]{8,}"), re.compile(r"""[^\s"'\\<>()\[\]{},;:=?&]{8,}(?<!\.)=*"""))


class Rekeying:
    def __init__(self, recorded: Frozen, inherited: Mapping[str, str] | None) -> None:
        """`inherited` is None for the baseline."""
        self._may_pair = inherited is None
        self.pairs = dict(inherited or {})  # by this run's mark, the recorded one that it is written as
        self._by_outline: dict[str, list[list[str]]] = {}
        self._recorded: set[str] = set()
        for text in marked_texts(recorded):
            self._by_outline.setdefault(_outline(text), []).append(_unnamed_in(text))
            self._recorded.update(_unnamed_in(text))

    def recognised_in(self, text: str) -> Iterator[str]:
        """Secrets that the live run learnt where a replay does not go, such as in a tool's headers."""
        if self._recorded:
            words = {word for pattern in _WORDS for word in pattern.findall(text)} | {text}
            yield from sorted(word for word in words if fingerprint(word) in self._recorded)

    def rewritten(self, text: str) -> str:
        """A seam may have scrubbed part of a request before its key was paired."""

        def rewrite(found: re.Match[str]) -> str:
            mark = whole(found)
            if mark in self._recorded:
                return found[0]
            return found[0].replace(mark[:-1], self.pairs.get(mark, mark)[:-1])

        return MARK.sub(rewrite, text) if self.pairs else text

    def pair(self, own: Collection[str], scrubbed: Callable[[], Frozen]) -> bool:
        """Whether any of this run's `own` marks has just found its recorded one."""
        new = {mark for mark in own if variable_of(mark) is None} - self._recorded - self.pairs.keys()
        free = self._recorded - set(own) - self.pairs.keys()
        if not (self._may_pair and new and free):
            return False
        before = len(self.pairs)
        for text in marked_texts(scrubbed()):
            marks = [self.pairs.get(mark, mark) if mark in new else mark for mark in _unnamed_in(text)]
            for theirs in self._by_outline.get(_outline(text), ()):
                differing = {(one, other) for one, other in zip(marks, theirs, strict=True) if one != other}
                ones, others = ({pair[side] for pair in differing} - self.pairs.keys() for side in (0, 1))
                if len(ones) == len(others) == len(differing) and ones <= new and others <= free:
                    for one, other in differing:
                        # The old value gives up its mark, so that it cannot pass for the new one.
                        self.pairs |= {one: other, other: fingerprint(other)}
                    break
        return len(self.pairs) > before


def _unnamed_in(text: str) -> list[str]:
    return [mark for mark in map(whole, MARK.finditer(text)) if variable_of(mark) is None]


def _outline(text: str) -> str:
    return MARK.sub(
        lambda found: found[0] if variable_of(whole(found)) else f"<secret #0{found[2] or ''}>", text
    )
