"""Pairing a replay's secrets with the recorded ones, where no variable names them.

Say the app builds a password and sends it. The recording has `<secret #1>` there, and nothing that depends on
the value. A replay meets the password again and must write the same mark, or its request would not match.

The replay first marks each such secret with a hash, under a key that lives only as long as the check. The
baseline then pairs that mark with the recorded one that stood in the same place, one to one, trying the
closest description of the place first. A candidate only inherits those pairs: if it could make its own, any
value in a password field would pass.

A secret that the live run learnt inside a call's body is never learnt by a replay, which skips the body. It
is recognised by the text on either side of its recorded mark.

Format 1 marked a secret with its plain hash, so there a secret that has not changed needs no pair.
"""

from __future__ import annotations

import hashlib
import hmac
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from harness.formats.outcome import Pairs
from harness.secrets.chunks import BYTES, Path
from harness.secrets.encodings import decoded
from harness.secrets.marks import MARK, marked_texts, may_hold_a_mark, unnamed, variable_of, whole
from harness.values.frozen import Frozen, Visited, kind_of

# A key may hold punctuation, or only stand next to it.
_WORDS = (re.compile(r"[\w-]{8,}"), re.compile(r"""[^\s"'\\<>()\[\]{},;:=?&]{8,}(?<!\.)=*"""))
_NEAR = 24  # characters before a mark, which still fit if the rest of a text has noise in it


class _PlacedText(NamedTuple):
    """A string of a frozen value, with its path and the dict or list that holds it."""

    text: str
    path: Path
    holder: Frozen


class _MarkContext(NamedTuple):
    """A recorded mark, with the text on either side of it, up to the next mark."""

    mark: str
    before: str
    after: str
    is_first: bool
    is_last: bool


class Rekeying:
    """The pairs of one replay, and the index of the recorded marks from which a baseline makes them."""

    def __init__(
        self,
        recorded: Iterable[tuple[str | None, Frozen]],
        inherited: Pairs | None,
        task: Callable[[], str | None] = lambda: None,
        *,
        is_format_1: bool = False,
    ) -> None:
        """`recorded` has each value as a replay will scrub it, with its task. The baseline inherits None."""
        self.is_format_1 = is_format_1
        self.pairs = Pairs(inherited.key, dict(inherited.marks)) if inherited else Pairs()
        self._may_pair, self._task = inherited is None, task
        self._by_place: dict[Hashable, deque[str]] = {}
        self._contexts: dict[Hashable, dict[_MarkContext, None]] = {}
        self._recorded: set[str] = set()
        self._plain: set[str] = set()  # the recorded texts without a mark
        self._visited, visited = Visited(), Visited()
        for its_task, value in recorded:
            for found in _texts_in(value, visited):
                self._index(its_task, found)

    def mark(self, secret: str) -> str:
        """This run's own mark for a secret, before any pairing."""
        raw = secret.encode(errors="surrogatepass")
        if self.is_format_1:
            return unnamed(hashlib.sha256(raw).hexdigest()[:12])
        return unnamed(hmac.digest(self.pairs.key.encode(), raw, "sha256").hex()[:12])

    def recognised_in(self, text: str) -> Iterator[str]:
        """Words that the recording or the baseline knows as secrets, whatever they look like."""
        if self._recorded and (self.is_format_1 or not self._may_pair):
            words = {word for pattern in _WORDS for word in pattern.findall(text)} | {text}
            yield from sorted(filter(self._is_known, words))

    def in_place_of_marks(self, value: Frozen, clean: Callable[[str], str]) -> Iterator[str]:
        """Secrets that the live run learnt where a replay does not go, such as in a tool's headers."""
        if not self._contexts:
            return
        task = self._task()
        taken = set(self.pairs.marks.values()) if self._may_pair else ()
        for text, path, _ in _texts_in(value, self._visited):
            contexts = [
                context for context in self._contexts.get((task, path), ()) if context.mark not in taken
            ]
            if contexts and (text := clean(text)) not in self._plain:
                for found in filter(None, (_in_context(text, context) for context in contexts)):
                    if self._may_pair or self._is_known(found):
                        yield found

    def rewritten(self, text: str) -> str:
        """`text` with paired marks in place of own ones: a seam may have scrubbed it before the pairing."""
        pairs = self.pairs.marks

        def rewrite(found: re.Match[str]) -> str:
            mark = whole(found)
            if mark in self._recorded:
                return found[0]
            return found[0].replace(mark[:-1], pairs.get(mark, mark)[:-1])

        return MARK.sub(rewrite, text) if pairs else text

    def pair(self, own: Callable[[], Collection[str]], scrubbed: Callable[[], Frozen]) -> bool:
        """Pair this run's `own` marks with recorded ones. Says whether any new pair was made."""
        if not (self._may_pair and self._recorded):
            return False
        pairs, marks = self.pairs.marks, set(own())
        new = {mark for mark in marks if variable_of(mark) is None} - self._recorded - pairs.keys()
        free = self._recorded - marks - set(pairs.values())
        if not (new and free):
            return False
        task, before = self._task(), len(pairs)
        places = [
            place
            for found in _texts_in(scrubbed(), Visited())
            for place in _places_of_marks(task, found)
            if place[0] in new
        ]
        # Every mark gets its closest fit before any settles for a looser one.
        for closeness in range(len(places[0][1]) if places else 0):
            for mark, keys in places:
                recorded = self._by_place.get(keys[closeness], deque())
                while recorded and recorded[0] not in free:
                    recorded.popleft()
                if recorded and mark not in pairs:
                    free.remove(other := recorded[0])
                    pairs[mark] = other
                    if self.is_format_1:  # the old value gives up its mark, or it would pass for the new one
                        pairs[other] = self.mark(other)
        return len(pairs) > before

    def _is_known(self, word: str) -> bool:
        return (mark := self.mark(word)) in self._recorded or mark in self.pairs.marks

    def _index(self, task: str | None, found: _PlacedText) -> None:
        places = list(_places_of_marks(task, found))
        if not places:
            self._plain.add(found.text)
            return
        for mark, keys in places:
            self._recorded.add(mark)
            for key in keys:
                self._by_place.setdefault(key, deque()).append(mark)
        between = MARK.split(found.text)[::3]
        for index, match in enumerate(MARK.finditer(found.text)):
            if variable_of(match[0]) is None and not match[2]:
                ends = (index == 0, index == len(between) - 2)
                context = _MarkContext(match[0], between[index][-_NEAR:], between[index + 1][:_NEAR], *ends)
                self._contexts.setdefault((task, found.path), {})[context] = None


class Renumbering(Rekeying):
    """The pairs of a renewal. Its marks are stored, so a secret that is new gets the next free number."""

    def __init__(
        self,
        recorded: Iterable[tuple[str | None, Frozen]],
        marks: Collection[str],
        task: Callable[[], str | None],
    ) -> None:
        """`marks` are all that the old files hold."""
        super().__init__(recorded, None, task)
        free = (mark for mark in map(unnamed, itertools.count(1)) if mark not in marks)
        self._own: defaultdict[str, str] = defaultdict(free.__next__)

    def mark(self, secret: str) -> str:
        return self._own[secret]


def _in_context(text: str, context: _MarkContext) -> str | None:
    before = re.escape(context.before) or ("^" if context.is_first else ">")
    after = re.escape(context.after) or (r"\Z" if context.is_last else "<")
    found = re.search(rf"{before}([^\s<>]{{6,4096}}?){after}", text)
    return found[1] if found else None


def _texts_in(value: Frozen, visited: Visited, path: Path = ()) -> Iterator[_PlacedText]:
    if isinstance(value, str):
        yield _PlacedText(value, path, None)
    elif kind_of(value) in BYTES:
        yield _PlacedText(decoded(value["value"]), path, None)
    elif any(True for _ in visited.unseen([value])):
        if isinstance(value, dict):
            yield from (_PlacedText(name, (*path, "$key"), None) for name in value)
            parts: Iterable[tuple[str | int, Frozen]] = value.items()
        else:
            added = visited.added(value)
            parts = enumerate(added, len(value) - len(added))
        for step, part in parts:
            if isinstance(part, str):
                yield _PlacedText(part, (*path, step), value)
            elif isinstance(part, (dict, list)):
                yield from _texts_in(part, visited, (*path, step))


def _places_of_marks(task: str | None, found: _PlacedText) -> Iterator[tuple[str, list[Hashable]]]:
    """Each unnamed mark in the text, with ever looser descriptions of where it stands."""
    if not may_hold_a_mark(found.text):
        return
    path, shape = tuple(_outline(str(step)) for step in found.path), _shape(found.path)
    beside = found.holder.values() if isinstance(found.holder, dict) else ()
    siblings = frozenset(_outline(str(one)) for one in beside if isinstance(one, (str, int)))
    for text in marked_texts(found.text):
        outline, between = _outline(text), MARK.split(text)[::3]
        for index, match in enumerate(MARK.finditer(text)):
            if variable_of(mark := whole(match)) is None:
                exact = (path, outline, index)
                close = [(*exact, siblings, task), (*exact, siblings), (*exact, task), exact]
                yield mark, [*close, (shape, outline, index), (shape, between[index][-_NEAR:]), (path, index)]


def _shape(path: Path) -> Hashable:
    return tuple(_outline(step) for step in path if isinstance(step, str))


def _outline(text: str) -> str:
    if "<" not in text:
        return text
    return MARK.sub(
        lambda found: found[0] if variable_of(whole(found)) else f"<secret #0{found[2] or ''}>", text
    )
