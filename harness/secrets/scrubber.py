"""Keeping keys out of everything that is stored or shown.

Scrubbing first learns every secret that a value gives away, and then replaces every copy of every
secret known so far. Each distinct string and shared part is searched once, however often it occurs.

A secret that ordinary text may equal, such as `admin`, is replaced only in places that name it one.
"""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping

from harness.formats.outcome import Pairs
from harness.secrets import chunks as pieces
from harness.secrets import detection as signs
from harness.secrets import fields, files, places, urls, vendors
from harness.secrets.encodings import Copies, as_bytes, decoded, encoded, spans_of, within_base64
from harness.secrets.marks import MARK, OPENING, as_masked, placeholder, unnamed, variable_of
from harness.secrets.rekeying import Rekeying
from harness.values.frozen import TAG, Frozen, TextMap, Visited, kind_of

# A variable that the app never asked for by name must look more like a key than "postgres" does.
_SHORTEST_UNREAD = 16
_LEAD = 12  # characters of a URL that tell a plain part of it from the same word elsewhere


class _Cleaner(TextMap):
    """It also replaces the values of a dict that are secrets only by their place in it."""

    def __init__(self, clean: Callable[[str], str], in_dict: Callable[[Frozen], Frozen]) -> None:
        super().__init__(clean)
        self._in_dict = in_dict

    def of(self, value: Frozen) -> Frozen:
        return super().of(self._in_dict(value) if type(value) is dict else value)


class Secrets:
    def __init__(
        self,
        environ: Mapping[str, str],
        patterns: Iterable[re.Pattern[str]] = (),
        rekeying: Rekeying | None = None,
    ) -> None:
        """Without `rekeying` the run is a live one, which numbers its secrets as it learns them."""
        self.patterns = list(patterns)
        self._rekeying = rekeying or Rekeying((), Pairs())
        numbers = itertools.count(1)
        self._new_mark = rekeying.mark if rekeying else lambda value: unnamed(next(numbers))
        # What format 1 did not know as a secret is in its files, and a replay has to read the same.
        self._is_format_1 = self._rekeying.is_format_1
        self._lock = threading.RLock()
        self._marks: dict[str, str] = {}  # by the secret
        self._stand_ins: set[str] = set()
        self._copies: list[Copies] = []  # in the order learnt
        self._in_place: set[str] = set()  # the secrets that are not looked for elsewhere
        self._urls: dict[str, str] = {}  # by variable, its value with marks for the secret parts
        self._naming: dict[int, Frozen] = {}  # by id, the dicts that name a secret
        self._named: dict[int, Frozen] = {}  # and what each becomes
        self._listener: Callable[[str, str], None] = lambda value, mark: None
        self._unnamed: Callable[[str], str] | None = None
        self._searched: set[str] = set()
        self._places_in: dict[str, list[tuple[int, int]]] = {}
        self._bytes: set[str] = set()  # the strings that are frozen bytes
        self._cleaned: dict[str, tuple[int, str]] = {}  # each with the number of secrets known then
        self._visited = Visited()
        self._streams: list[list[Frozen]] = []  # the lists seen so far that may hold one in pieces
        self._matched: set[str] = set()  # by the patterns, with what surrounds their groups
        self._cleaner = _Cleaner(self._clean, self._cleaned_dict)
        self._mended: dict[int, Frozen] = {}  # by the id of a stream
        self._streams_checked = 0
        self.add_variables(environ)

    def add(self, value: str, variable: str | None = None) -> None:
        """A variable's name stands for its first value alone, and a value keeps its first name."""
        if len(value) < (signs.SHORTEST if self._is_format_1 else 1) or OPENING in value:
            return
        with self._lock:
            known, name = self._marks.get(value), placeholder(variable or "")
            is_free = MARK.fullmatch(name) and name not in self._marks.values()
            if is_free and not variable_of(known or "") and value not in self._stand_ins:
                self._mark(value, name)
            else:
                self._mark(value, known or self._new_mark(value))

    def add_variable(self, name: str, value: str) -> None:
        """One that the app has asked for."""
        if not self._add_url(name, value) and self.is_secret_variable(name, value):
            self.add(value, name)

    def is_secret_variable(self, name: str, value: str) -> bool:
        if name in self._urls:
            return False
        is_a_key = not self._is_format_1 and value in vendors.found_in(value)
        return is_a_key or signs.is_secret_variable(name, value)

    def add_variables(self, environ: Mapping[str, str]) -> None:
        for name, value in sorted(environ.items()):
            if len(value) >= _SHORTEST_UNREAD:
                self.add_variable(name, value)
        with self._lock:
            for value in environ.values():
                if "://" in value:  # the password in a DATABASE_URL
                    self._search(value)

    def add_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        """A request's or a response's credentials are not stored, but an error or the app may quote them."""
        for name, value in headers:
            for secret in signs.in_header(name, value):
                self._add_found(secret, secret)

    def add_in_text(self, text: str) -> None:
        """For one of which only a part is stored."""
        with self._lock:
            self._search(text)

    def add_stand_in(self, value: str, mark: str) -> None:
        """A replay's value for what the recording has as `mark`."""
        if len(value) >= (signs.SHORTEST if self._is_format_1 else 1):
            with self._lock:
                self._stand_ins.add(value)
                self._mark(value, mark)

    def mark_of(self, value: str) -> str | None:
        return self._marks.get(value)

    def by_variable(self) -> dict[str, str]:
        return {name: value for value, mark in self._marks.copy().items() if (name := variable_of(mark))}

    def urls(self) -> dict[str, str]:
        """By variable, each webhook or DSN with marks for its secret parts."""
        return dict(self._urls)

    def without_a_variable(self) -> list[str]:
        return [value for value, mark in self._marks.copy().items() if not variable_of(mark)]

    def may_be_in(self, text: str) -> bool:
        """Whether `text` may hold one of those that are replaced only where they are named."""
        of_variables = (value for value in self._in_place.copy() if variable_of(self._marks[value]))
        return text in self._in_place or any(value in text for value in of_variables)

    def tell(self, listener: Callable[[str, str], None]) -> None:
        """Call `listener` with each secret and its mark, known now or learnt later."""
        with self._lock:
            self._listener = listener
            for value, mark in self._marks.items():
                listener(value, mark)

    def rekeyed(self) -> Pairs:
        """What a candidate must inherit from its baseline."""
        return self._rekeying.pairs

    def scrub(self, value: Frozen, unnamed: Callable[[str], str] | None = None) -> Frozen:
        """`value` without the secrets known so far, nor those that it gives away itself.

        `unnamed` gives the replacement for a secret that came from no variable.
        """
        with self._lock:
            if unnamed is not self._unnamed:
                self._unnamed = unnamed
                self._forget_results()
            self._learn(value)
            if mended := self._mended_streams():
                value = pieces.with_lists_replaced(value, mended, self._cleaned_dict)
            for found in self._rekeying.in_place_of_marks(value, self._clean):
                self.add(found)
            if self._rekeying.pair(self._own_marks, lambda: self._cleaner.of(value)):
                self._forget_results()
            return self._cleaner.of(value)

    def _own_marks(self) -> list[str]:
        return [mark for secret, mark in self._marks.items() if secret not in self._stand_ins]

    def _add_url(self, name: str, value: str) -> bool:
        parts = [] if self._is_format_1 or OPENING in value else urls.secret_parts(name, value)
        template, done = "", 0
        with self._lock:
            for index, (start, end) in enumerate(parts):
                part = value[start:end]
                if signs.is_ordinary(part) or signs.is_a_word(part):
                    self._mark_in_place(part)
                    lead = re.escape(value[max(start - _LEAD, 0) : start])
                    pattern = re.compile(rf"{lead}({re.escape(part)})(?!\w)")
                    if pattern not in self.patterns:
                        self.patterns.append(pattern)
                        self._forget_results()
                self._mark_part(part, urls.part_name(name, index))
                template, done = template + value[done:start] + self._marks[part], end
            if parts:
                self._urls.setdefault(name, template + value[done:])
        return bool(parts)

    def _mark_part(self, part: str, variable: str) -> None:
        mark = placeholder(variable)
        if part not in self._in_place:
            self.add(part, variable)
        elif MARK.fullmatch(mark) and not variable_of(self._marks[part]) and mark not in self._marks.values():
            self._mark(part, mark, is_in_place=True)

    def _mark(self, value: str, mark: str, *, is_in_place: bool = False) -> None:
        known = self._marks.get(value)
        if is_in_place or (not self._is_format_1 and signs.is_ordinary(value)):
            if known is None:
                self._in_place.add(value)
        elif known is None or value in self._in_place:
            self._in_place.discard(value)
            self._copies.append(Copies(value, masks_too=not self._is_format_1))
            self._look_again()
        if known != mark:
            self._marks[value] = mark
            self._listener(value, mark)
            if known is not None:
                self._forget_results()

    def _mark_in_place(self, value: str) -> str:
        if value not in self._marks:
            self._mark(value, self._new_mark(value), is_in_place=True)
        return self._marks[value]

    def _look_again(self) -> None:
        self._cleaner = _Cleaner(self._clean, self._cleaned_dict)
        self._named, self._mended, self._streams_checked = {}, {}, 0

    def _forget_results(self) -> None:
        self._cleaned.clear()
        self._look_again()

    def _learn(self, value: Frozen) -> None:
        texts = [value] if isinstance(value, str) else []
        pending = list(self._visited.unseen([value]))
        while pending:
            node = pending.pop()
            if isinstance(node, list):
                parts = node
                if pieces.may_be_a_stream(node):
                    self._streams.append(node)
            else:
                parts = [*node, *node.values()]
                self._learn_fields(node, texts)
                if isinstance(chunks := node.get("chunks"), list) and "request" in node:
                    self._streams.append(chunks)
                    texts += pieces.spelt_out(chunks)
            pending += self._visited.unseen(node if parts is node else node.values())
            texts += [part for part in parts if type(part) is str and part not in self._searched]
        # A key that is known whole explains its parts, so the longer texts come first.
        for text in sorted(dict.fromkeys(texts), key=len, reverse=True):
            self._search(text)

    def _mended_streams(self) -> dict[int, Frozen]:
        if self._copies or self._matched:
            self._mended |= pieces.all_mended(self._streams[self._streams_checked :], self._spans)
        self._streams_checked = len(self._streams)
        return self._mended

    def _learn_fields(self, node: dict[str, Frozen], texts: list[str]) -> None:
        if TAG in node and isinstance(held := node.get("value"), str):
            if kind_of(node) == "secret":
                self.add(held.removeprefix("Bearer "))
            elif kind_of(node) in pieces.BYTES and held not in self._bytes:
                self._bytes.add(held)
                if self._cleaned.pop(held, None):
                    self._look_again()
                texts.append(inside := decoded(held))
                for secret in () if self._is_format_1 else files.in_pickles(as_bytes(inside)):
                    self._add_found(secret, secret)
        if isinstance(path := node.get("path"), str) and isinstance(text := node.get("text"), str):
            for secret in () if self._is_format_1 else files.found_in(path, text):
                self._add_named(secret)
        for secret, text in fields.found_in(node):
            self._add_found(secret, text)
        if not self._is_format_1 and fields.with_named_replaced(node, self._add_named) is not node:
            self._naming[id(node)] = node

    def _add_named(self, value: str) -> str:
        """Known secrets within it, as in a key with a prefix, are replaced as any copy is."""
        if not (signs.is_a_word(value) or signs.is_ordinary(value)):
            self._add_found(value, value)
            return value
        return self._mark_in_place(value)

    def _cleaned_dict(self, node: Frozen) -> Frozen:
        if id(node) not in self._naming:
            return node
        if id(node) not in self._named:
            self._named[id(node)] = fields.with_named_replaced(node, self._written_if_in_place)
        return self._named[id(node)]

    def _written_if_in_place(self, value: str) -> str:
        return self._written(value) if value in self._in_place or value.isdigit() else value

    def _search(self, text: str) -> None:
        if text in self._searched:
            return
        self._searched.add(text)
        if len(text) < self._shortest_text() or text in self._bytes:
            return
        if pieces.has_events(text):
            for said in pieces.event_texts(text):
                self._search(said)
        for part in MARK.split(text)[::3]:
            by_pattern = (part[start:end] for start, end in self._matches(part))
            by_look = () if self._is_format_1 else vendors.found_in(part)
            for found in (*by_look, *signs.in_text(part), *by_pattern, *self._rekeying.recognised_in(part)):
                if not signs.is_a_word(found):
                    self._add_found(found, part)
            for start, end in self._places(part):
                self._add_named(part[start:end])
            matched = {match[0] for pattern in self.patterns for match in pattern.finditer(part)}
            if not matched <= self._matched:
                self._matched |= matched
                self._look_again()

    def _add_found(self, found: str, text: str) -> None:
        if found in self._marks and found not in self._in_place:
            return
        with self._lock:
            if not any(copies.accounts_for(found, text) for copies in self._copies):
                self.add(found)

    def _shortest_text(self) -> int:
        return signs.SHORTEST if self._is_format_1 else len("pw=x")

    def _places(self, text: str) -> list[tuple[int, int]]:
        """Kept, because each text is searched and then cleaned, and most have none."""
        if text not in self._places_in:
            self._places_in[text] = [] if self._is_format_1 else list(places.spans_in(text))
        return self._places_in[text]

    def _matches(self, text: str) -> Iterator[tuple[int, int]]:
        """Where the user's patterns find a secret: in their groups, if they have any."""
        for pattern in self.patterns:
            for found in pattern.finditer(text):
                spans = map(found.span, range(1, pattern.groups + 1) or [0])
                yield from ((start, end) for start, end in spans if end > start)

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where `text` holds a known secret. A pattern could run on from one whole item into the next."""
        for matched in self._matched:
            yield from spans_of(matched, text)
        for copies in self._copies:
            if copies.may_be_in(text):
                yield from copies.spans_in(text)

    def _clean(self, text: str) -> str:
        count, cleaned = self._cleaned.get(text, (-1, text))
        if count == len(self._copies):
            return cleaned
        if count < 0 or text in self._bytes or self._is_touched(text, self._copies[count:]):
            cleaned = self._cleaned_bytes(text) if text in self._bytes else self._replaced(text)
        self._cleaned[text] = (len(self._copies), cleaned)
        return cleaned

    def _is_touched(self, text: str, by: list[Copies]) -> bool:
        return pieces.has_events(text) or any(copies.may_be_in(text) for copies in by)

    def _cleaned_bytes(self, text: str) -> str:
        inside = decoded(text)
        cleaned = self._replaced(inside)
        return text if cleaned == inside else encoded(cleaned)

    def _replaced(self, text: str) -> str:
        if len(text) < self._shortest_text() and not self.patterns:
            return text
        text = self._rekeying.rewritten(text)
        if not self._is_format_1:  # first, since a mark would part the later rows from their header
            cells = (span for span in places.cells_in(text) if text[slice(*span)] in self._in_place)
            text = self._with_spans_replaced(text, cells)
        if pieces.has_events(text):
            text = pieces.with_events_mended(text, self._spans)
        present = [copies for copies in self._copies if copies.may_be_in(text)]
        spellings = [(spelling, copies) for copies in present for spelling in copies.spellings]
        # A secret's own spelling wins over the same text as another's encoding.
        for spelling, copies in sorted(spellings, key=lambda one: (-len(one[0]), one[0] != one[1].value)):
            if spelling in text:
                mark = self._written(copies.value)
                text = _between_marks(text, lambda part: copies.replaced(part, spelling, mark))  # noqa: B023
        for copies in present:
            text = within_base64(text, copies.in_base64, self._replaced)
            mark = as_masked(self._marks[copies.value] if self._unnamed else self._written(copies.value))
            text = _between_marks(text, lambda part: copies.with_remnants_replaced(part, mark))  # noqa: B023
        return _between_marks(text, self._replaced_in_place)

    def _replaced_in_place(self, text: str) -> str:
        """What is too short or too plain to be looked for anywhere else."""
        spans = [*signs.places_in(text), *self._places(text), *self._matches(text)]
        return self._with_spans_replaced(text, spans)

    def _with_spans_replaced(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        parts, done = [], 0
        for start, end in sorted(spans):
            if end > done:
                start = max(start, done)
                parts += [text[done:start], self._written(text[start:end])]
                done = end
        return "".join([*parts, text[done:]]) if parts else text

    def _written(self, value: str) -> str:
        mark = self._mark_in_place(value)
        if value in self._stand_ins or variable_of(mark):
            return mark
        return self._unnamed(value) if self._unnamed else self._rekeying.pairs.marks.get(mark, mark)


def _between_marks(text: str, change: Callable[[str], str]) -> str:
    if OPENING not in text:
        return change(text)
    parts, done = [], 0
    for found in MARK.finditer(text):
        parts += [change(text[done : found.start()]), found[0]]
        done = found.end()
    return "".join([*parts, change(text[done:])])
