"""The scrubber, which keeps secrets out of everything that is stored or shown.

`Secrets` holds every secret that a run has learnt, each with the mark that is written in its place. It learns
them from variables, headers and models as the run goes, and from the very values that it scrubs. `scrub`
works in four passes:

1. Learn: find what the value gives away, by field names, labels and vendors' prefixes.
2. Rejoin: move each secret that a stream has split into one piece.
3. Pair: in a replay, find the recorded mark of each secret that came from no variable.
4. Replace every form of every secret known so far.

Most secrets are replaced wherever they occur. One that ordinary text may equal, such as `admin`, is an "in
place" secret: it is replaced only where its surroundings name it one.

A run scrubs the same long conversation again and again, so each distinct string and each shared part is
searched once. A new secret makes cleaned parts out of date, and a changed mark cleaned strings too.
"""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from harness.formats.outcome import Pairs
from harness.secrets import chunks, detection, fields, places, server_settings
from harness.secrets.encodings import SecretForms, as_bytes, decoded, encoded, spans_of, within_base64
from harness.secrets.marks import MARK, OPENING, as_masked, placeholder, unnamed, variable_of
from harness.secrets.rekeying import Rekeying
from harness.values.frozen import TAG, Frozen, TextMap, Visited, kind_of

# A variable that the app never asked for by name must look more like a key than "postgres" does.
_SHORTEST_UNREAD = 16
_LEAD = 12  # characters of a URL that tell a plain part of it from the same word elsewhere


class _Cleaner(TextMap):
    """Cleans every text of a value, and the entries of a dict that are secrets only by their name."""

    def __init__(self, clean: Callable[[str], str], in_dict: Callable[[Frozen], Frozen]) -> None:
        super().__init__(clean)
        self._in_dict = in_dict

    def of(self, value: Frozen) -> Frozen:
        return super().of(self._in_dict(value) if type(value) is dict else value)


@dataclass
class KnownSecrets:
    """What one `Secrets` tells another. It must never be stored."""

    marks: dict[str, str]  # by the secret
    in_place: list[str]
    urls: dict[str, str]
    patterns: list[tuple[str, int]]  # each with its flags


class Secrets:
    """The secrets that one run knows. `patterns` are the user's own, from scenario.toml."""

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
        self._listener: Callable[[str, str], None] = lambda value, mark: None

        # What is known.
        self._marks: dict[str, str] = {}  # by the secret
        self._stand_ins: set[str] = set()
        self._forms: list[SecretForms] = []  # of those that are replaced everywhere, in the order learnt
        self._in_place: set[str] = set()  # the other secrets
        self._urls: dict[str, str] = {}  # by variable, its value with marks for the secret parts
        self._matched: set[str] = set()  # by the patterns, with what surrounds their groups

        # What has been searched, and what was found there.
        self._visited = Visited()
        self._searched: set[str] = set()
        self._places_in: dict[str, list[places.Span]] = {}
        self._bytes: set[str] = set()  # the strings that are frozen bytes
        self._dicts_with_secrets: dict[int, Frozen] = {}  # by id
        self._streams: list[list[Frozen]] = []  # the lists that may hold a secret in pieces

        # Results, which are forgotten when they may be out of date.
        self._replace_unnamed: Callable[[str], str] | None = None  # the one that they were made with
        self._cleaned_texts: dict[str, tuple[int, str]] = {}  # each with the number of secrets known then
        self._cleaned_dicts: dict[int, Frozen] = {}
        self._cleaner = _Cleaner(self._clean, self._cleaned_dict)
        self._rejoined: dict[int, Frozen] = {}  # by the id of a stream
        self._streams_checked = 0

        self.add_variables(environ)

    def add(self, value: str, variable: str | None = None) -> None:
        """Learn a secret. A name stands for its first value alone, and a value keeps its first name."""
        if len(value) < (detection.SHORTEST if self._is_format_1 else 1) or OPENING in value:
            return
        with self._lock:
            known, name = self._marks.get(value), placeholder(variable or "")
            is_free = MARK.fullmatch(name) and name not in self._marks.values()
            if is_free and not variable_of(known or "") and value not in self._stand_ins:
                self._mark(value, name)
            else:
                self._mark(value, known or self._new_mark(value))

    def add_variable(self, name: str, value: str) -> None:
        """Learn what is secret in a variable that the app has asked for."""
        if not self._add_url(name, value) and self.is_secret_variable(name, value):
            self.add(value, name)

    def is_secret_variable(self, name: str, value: str) -> bool:
        if name in self._urls:
            return False
        is_a_key = not self._is_format_1 and value in detection.vendor_keys_in(value)
        return is_a_key or detection.is_secret_variable(name, value)

    def add_variables(self, environ: Mapping[str, str]) -> None:
        """Learn from variables that the app has not asked for. Only long values count."""
        for name, value in sorted(environ.items()):
            if len(value) >= _SHORTEST_UNREAD:
                self.add_variable(name, value)
        with self._lock:
            for value in environ.values():
                if "://" in value:  # the password in a DATABASE_URL
                    self._search(value)

    def add_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        """Learn the credentials in headers. They are not stored, but an error or the app may quote them."""
        for name, value in headers:
            for secret in detection.in_header(name, value):
                self._add_found(secret, secret)

    def add_setting(self, name: str, text: str, environ: Mapping[str, str]) -> None:
        """Learn from an argument, a variable or the URL of a server. A part may have come from `environ`."""
        found = server_settings.secrets_in(name, text)
        for variable, value in sorted(environ.items()) if found else ():
            if value in found:
                self.add(value, variable)
            elif (
                value in text and variable not in self._urls and not self.is_secret_variable(variable, value)
            ):
                longest_first = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
                self._add_parts(variable, value, [one.span() for one in re.finditer(longest_first, value)])
        for secret in found:
            self._add_found(secret, text)

    def add_in_text(self, text: str) -> None:
        """Learn from a whole text of which only a part will be stored."""
        with self._lock:
            self._search(text)

    def add_stand_in(self, value: str, mark: str) -> None:
        """Learn the value that a replay uses for what the recording has as `mark`."""
        if len(value) >= (detection.SHORTEST if self._is_format_1 else 1):
            with self._lock:
                self._stand_ins.add(value)
                self._mark(value, mark)

    def known(self) -> KnownSecrets:
        with self._lock:
            patterns = [(one.pattern, one.flags) for one in self.patterns]
            return KnownSecrets(dict(self._marks), sorted(self._in_place), dict(self._urls), patterns)

    def learn(self, other: KnownSecrets) -> None:
        """Both must give one secret the same mark."""
        with self._lock:
            for value, mark in other.marks.items():
                known = self._marks.get(value)
                if known is None or (variable_of(mark) and not variable_of(known)):
                    self._mark(value, mark, is_in_place=value in other.in_place)
                elif value not in other.in_place:
                    self._mark(value, known)
            self._urls = other.urls | self._urls
            patterns = (re.compile(*pattern) for pattern in other.patterns)
            if new := [pattern for pattern in patterns if pattern not in self.patterns]:
                self.patterns += new
                self._forget_all_cleaned()

    def mark_of(self, value: str) -> str | None:
        return self._marks.get(value)

    def by_variable(self) -> dict[str, str]:
        """The secrets that came from variables, by name."""
        return {name: value for value, mark in self._marks.copy().items() if (name := variable_of(mark))}

    def urls(self) -> dict[str, str]:
        """By variable, each webhook or DSN with marks for its secret parts."""
        return dict(self._urls)

    def without_a_variable(self) -> list[str]:
        """The secrets that came from no variable."""
        return [value for value, mark in self._marks.copy().items() if not variable_of(mark)]

    def values(self) -> list[str]:
        return [*self.by_variable().values(), *self.without_a_variable()]

    def may_be_in(self, text: str) -> bool:
        """Whether `text` may hold an "in place" secret that scrubbing would leave."""
        of_variables = (value for value in self._in_place.copy() if variable_of(self._marks[value]))
        return text in self._in_place or any(value in text for value in of_variables)

    def set_listener(self, listener: Callable[[str, str], None]) -> None:
        """Call `listener` with each secret and its mark, known now or learnt later."""
        with self._lock:
            self._listener = listener
            for value, mark in self._marks.items():
                listener(value, mark)

    def rekeyed(self) -> Pairs:
        """What a candidate must inherit from its baseline."""
        return self._rekeying.pairs

    def scrub(self, value: Frozen, replace_unnamed: Callable[[str], str] | None = None) -> Frozen:
        """`value` without the secrets known so far, nor those that it gives away itself.

        `replace_unnamed` gives the replacement for a secret that came from no variable.
        """
        with self._lock:
            if replace_unnamed is not self._replace_unnamed:
                self._replace_unnamed = replace_unnamed
                self._forget_all_cleaned()
            self._learn(value)
            if rejoined := self._rejoined_streams():
                value = chunks.with_lists_replaced(value, rejoined, self._cleaned_dict)
            for found in self._rekeying.in_place_of_marks(value, self._clean):
                self.add(found)
            if self._rekeying.pair(self._own_marks, lambda: self._cleaner.of(value)):
                self._forget_all_cleaned()
            return self._cleaner.of(value)

    def _own_marks(self) -> list[str]:
        return [mark for secret, mark in self._marks.items() if secret not in self._stand_ins]

    def _add_url(self, name: str, value: str) -> bool:
        parts = [] if self._is_format_1 or OPENING in value else places.secret_url_parts(name, value)
        return self._add_parts(name, value, parts)

    def _add_parts(self, name: str, value: str, parts: list[places.Span]) -> bool:
        template, done = "", 0
        with self._lock:
            for index, (start, end) in enumerate(parts):
                part = value[start:end]
                if detection.is_ordinary(part) or detection.is_a_word(part):
                    self._mark_in_place(part)
                    lead = re.escape(value[max(start - _LEAD, 0) : start])
                    pattern = re.compile(rf"{lead}({re.escape(part)})(?!\w)")
                    if pattern not in self.patterns:
                        self.patterns.append(pattern)
                        self._forget_all_cleaned()
                self._mark_part(part, places.url_part_name(name, index))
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
        if is_in_place or (not self._is_format_1 and detection.is_ordinary(value)):
            if known is None:
                self._in_place.add(value)
        elif known is None or value in self._in_place:
            self._in_place.discard(value)
            self._forms.append(SecretForms(value, masks_too=not self._is_format_1))
            self._forget_cleaned_parts()
        if known != mark:
            self._marks[value] = mark
            self._listener(value, mark)
            if known is not None:
                self._forget_all_cleaned()

    def _mark_in_place(self, value: str) -> str:
        if value not in self._marks:
            self._mark(value, self._new_mark(value), is_in_place=True)
        return self._marks[value]

    def _forget_cleaned_parts(self) -> None:
        self._cleaner = _Cleaner(self._clean, self._cleaned_dict)
        self._cleaned_dicts, self._rejoined, self._streams_checked = {}, {}, 0

    def _forget_all_cleaned(self) -> None:
        self._cleaned_texts.clear()
        self._forget_cleaned_parts()

    def _learn(self, value: Frozen) -> None:
        texts = [value] if isinstance(value, str) else []
        pending = list(self._visited.unseen([value]))
        while pending:
            node = pending.pop()
            if isinstance(node, list):
                parts = node
                if chunks.may_be_a_stream(node):
                    self._streams.append(node)
            else:
                parts = [*node, *node.values()]
                self._learn_fields(node, texts)
                if isinstance(stream := node.get("chunks"), list) and "request" in node:
                    self._streams.append(stream)
                    texts += chunks.chunk_texts(stream)
            pending += self._visited.unseen(node if parts is node else node.values())
            texts += [part for part in parts if type(part) is str and part not in self._searched]
        # A key that is known whole explains its parts, so the longer texts come first.
        for text in sorted(dict.fromkeys(texts), key=len, reverse=True):
            self._search(text)

    def _rejoined_streams(self) -> dict[int, Frozen]:
        if self._forms or self._matched:
            self._rejoined |= chunks.all_rejoined(self._streams[self._streams_checked :], self._spans)
        self._streams_checked = len(self._streams)
        return self._rejoined

    def _learn_fields(self, node: dict[str, Frozen], texts: list[str]) -> None:
        if TAG in node and isinstance(held := node.get("value"), str):
            if kind_of(node) == "secret":
                self.add(held.removeprefix("Bearer "))
            elif kind_of(node) in chunks.BYTES and held not in self._bytes:
                self._bytes.add(held)
                if self._cleaned_texts.pop(held, None):
                    self._forget_cleaned_parts()
                texts.append(inside := decoded(held))
                for secret in () if self._is_format_1 else fields.in_pickles(as_bytes(inside)):
                    self._add_found(secret, secret)
        if isinstance(path := node.get("path"), str) and isinstance(text := node.get("text"), str):
            for secret in () if self._is_format_1 else fields.found_in_file(path, text):
                self._add_named(secret)
        for secret, text in fields.found_in(node):
            self._add_found(secret, text)
        if not self._is_format_1 and fields.with_named_replaced(node, self._add_named) is not node:
            self._dicts_with_secrets[id(node)] = node

    def _add_named(self, value: str) -> str:
        """Learn a value that its place names a secret. Gives its mark if it is in place, or else itself."""
        if not (detection.is_a_word(value) or detection.is_ordinary(value)):
            self._add_found(value, value)
            return value
        return self._mark_in_place(value)

    def _cleaned_dict(self, node: Frozen) -> Frozen:
        if id(node) not in self._dicts_with_secrets:
            return node
        if id(node) not in self._cleaned_dicts:
            self._cleaned_dicts[id(node)] = fields.with_named_replaced(node, self._replacement_if_in_place)
        return self._cleaned_dicts[id(node)]

    def _replacement_if_in_place(self, value: str) -> str:
        return self._replacement(value) if value in self._in_place or value.isdigit() else value

    def _search(self, text: str) -> None:
        if text in self._searched:
            return
        self._searched.add(text)
        if len(text) < self._shortest_text() or text in self._bytes:
            return
        if chunks.has_events(text):
            for said in chunks.event_texts(text):
                self._search(said)
        for part in MARK.split(text)[::3]:
            by_pattern = (part[start:end] for start, end in self._matches(part))
            by_look = () if self._is_format_1 else detection.vendor_keys_in(part)
            for found in (
                *by_look,
                *detection.in_text(part),
                *by_pattern,
                *self._rekeying.recognised_in(part),
            ):
                if not detection.is_a_word(found):
                    self._add_found(found, part)
            for start, end in self._places(part):
                self._add_named(part[start:end])
            matched = {match[0] for pattern in self.patterns for match in pattern.finditer(part)}
            if not matched <= self._matched:
                self._matched |= matched
                self._forget_cleaned_parts()

    def _add_found(self, found: str, text: str) -> None:
        if found in self._marks and found not in self._in_place:
            return
        with self._lock:
            if not any(forms.accounts_for(found, text) for forms in self._forms):
                self.add(found)

    def _shortest_text(self) -> int:
        return detection.SHORTEST if self._is_format_1 else len("pw=x")

    def _places(self, text: str) -> list[places.Span]:
        """The spans of `places.spans_in`. They are kept, since each text is searched and then cleaned."""
        if text not in self._places_in:
            self._places_in[text] = [] if self._is_format_1 else list(places.spans_in(text))
        return self._places_in[text]

    def _matches(self, text: str) -> Iterator[places.Span]:
        """Where the user's patterns find a secret: in their groups, if they have any."""
        for pattern in self.patterns:
            for found in pattern.finditer(text):
                spans = map(found.span, range(1, pattern.groups + 1) or [0])
                yield from ((start, end) for start, end in spans if end > start)

    def _spans(self, text: str) -> Iterator[places.Span]:
        """Where `text` holds a known secret. A pattern could run on from one whole item into the next."""
        for matched in self._matched:
            yield from spans_of(matched, text)
        for forms in self._forms:
            if forms.may_be_in(text):
                yield from forms.spans_in(text)

    def _clean(self, text: str) -> str:
        count, cleaned = self._cleaned_texts.get(text, (-1, text))
        if count == len(self._forms):
            return cleaned
        if count < 0 or text in self._bytes or self._may_hold_any(text, self._forms[count:]):
            cleaned = self._cleaned_bytes(text) if text in self._bytes else self._replaced(text)
        self._cleaned_texts[text] = (len(self._forms), cleaned)
        return cleaned

    def _may_hold_any(self, text: str, by: list[SecretForms]) -> bool:
        return chunks.has_events(text) or any(forms.may_be_in(text) for forms in by)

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
        if chunks.has_events(text):
            text = chunks.with_events_rejoined(text, self._spans)
        present = [forms for forms in self._forms if forms.may_be_in(text)]
        spellings = [(spelling, forms) for forms in present for spelling in forms.spellings]
        # A secret's own spelling wins over the same text as another's encoding.
        for spelling, forms in sorted(spellings, key=lambda one: (-len(one[0]), one[0] != one[1].value)):
            if spelling in text:
                mark = self._replacement(forms.value)
                text = _between_marks(text, lambda part: forms.replaced(part, spelling, mark))  # noqa: B023
        for forms in present:
            text = within_base64(text, forms.in_base64, self._replaced)
            mark = as_masked(
                self._marks[forms.value] if self._replace_unnamed else self._replacement(forms.value)
            )
            text = _between_marks(text, lambda part: forms.with_remnants_replaced(part, mark))  # noqa: B023
        return _between_marks(text, self._replaced_in_place)

    def _replaced_in_place(self, text: str) -> str:
        """Replace what is too short or too plain to be looked for anywhere else."""
        spans = [*detection.places_in(text), *self._places(text), *self._matches(text)]
        return self._with_spans_replaced(text, spans)

    def _with_spans_replaced(self, text: str, spans: Iterable[places.Span]) -> str:
        parts, done = [], 0
        for start, end in sorted(spans):
            if end > done:
                start = max(start, done)
                parts += [text[done:start], self._replacement(text[start:end])]
                done = end
        return "".join([*parts, text[done:]]) if parts else text

    def _replacement(self, value: str) -> str:
        """What is written for a secret."""
        mark = self._mark_in_place(value)
        if value in self._stand_ins or variable_of(mark):
            return mark
        return (
            self._replace_unnamed(value)
            if self._replace_unnamed
            else self._rekeying.pairs.marks.get(mark, mark)
        )


def _between_marks(text: str, change: Callable[[str], str]) -> str:
    if OPENING not in text:
        return change(text)
    parts, done = [], 0
    for found in MARK.finditer(text):
        parts += [change(text[done : found.start()]), found[0]]
        done = found.end()
    return "".join([*parts, change(text[done:])])
