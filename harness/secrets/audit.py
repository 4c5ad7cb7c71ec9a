"""What `record` does about the secrets that the scrubber has left in its files.

A live run cannot tell the password `admin` from the word. A replay can, since it has a stand-in for the
password: wherever it shows that variable's mark and the live run a short text, that text was the secret.
`with_short_secrets_marked` replaces those.

`audit` then counts the secrets that were removed, and lists what is left that looks random and stands next to
a word such as "key". It changes nothing: the user is shown a pattern that would remove each.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.recording import Recording
from harness.formats.trace import Trace
from harness.secrets.chunks import Path
from harness.secrets.marks import MARK, OPENING, marks_in, placeholder, variable_of, variables_named_in
from harness.values.frozen import Frozen, Visited, map_text

_SUSPICIOUS = re.compile(
    r"key|token|secret|passw|credential|auth(?!or(?!iz))|bearer|cookie|licen[cs]e|hook", re.I
)
_ORDINARY = re.compile(
    r"page|next|cursor|continuation|idempoten|cache|public|primary|foreign|partition|sort|object|dedup|keyword"
    r"|hash|digest|sha\d|checksum|fingerprint|(?<![a-z])id\b|(?-i:Id\b)",
    re.I,
)
# Longer runs are data, such as an image.
_CANDIDATE = re.compile(r"(?<![\w+-])[\w+-]{20,128}+(?![\w+-])", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_GENERATED_ID = re.compile(r"(call|toolu|msg|resp|run|req|chatcmpl|lc_run)[_-]|0x")
_BASE64_DATA = re.compile(r"[A-Za-z0-9+/]{200}")
_LABEL = re.compile(r"""[\w./-]*(?: \w{1,4})?[\s"'\\:=/>]*\Z""")
_NEAR = 48
_CHANGES_OF_KIND = 0.3  # between digits, capitals and small letters, for each character; a name has fewer


@dataclass
class Suspect:
    """A value that is left in a file although it looks like a secret."""

    file: str
    place: str
    pattern: str  # for `secrets` in scenario.toml; it gives only the value's kind of characters and length


@dataclass
class Audit:
    """How many secrets were removed, and what may still be one."""

    removed: int
    suspects: list[Suspect]


def audit(files: Mapping[str, Frozen], variables: list[str]) -> Audit:
    """Look through `files`, given by name as they are stored. `variables` are those that held a secret."""
    marks = marks_in(list(files.values())) | set(map(placeholder, variables))
    # The parts of one URL count once.
    removed = {(variable_of(mark) or mark).partition(".")[0] for mark in marks}
    suspects: dict[str, Suspect] = {}
    searched: set[tuple[str, str]] = set()
    for file, content in files.items():
        for path, name, text in _texts(content, "", "", Visited()):
            if (name, text) not in searched:
                searched.add((name, text))
                for value in _suspicious_in(name, text):
                    suspects.setdefault(value, Suspect(file, _CANDIDATE.sub("*", path), _pattern_of(value)))
    return Audit(len(removed), list(suspects.values()))


def _texts(value: Frozen, path: str, name: str, visited: Visited) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, str):
        yield path.lstrip("."), name, value
    elif any(True for _ in visited.unseen([value])):
        if isinstance(value, dict):
            for key, part in value.items():
                yield from _texts(part, f"{path}.{key}", key, visited)
        else:
            added = visited.added(value)
            for index, part in enumerate(added, len(value) - len(added)):
                yield from _texts(part, f"{path}[{index}]", name, visited)


def _suspicious_in(name: str, text: str) -> Iterator[str]:
    for found in _CANDIDATE.finditer(text):
        start = found.start()
        before = text[max(start - _NEAR, 0) : start]
        if not (_SUSPICIOUS.search(before) if start else _SUSPICIOUS.search(name)):
            continue
        label = _LABEL.search(before)[0] if start else name  # type: ignore[index]
        is_data = _BASE64_DATA.search(text, max(start - 200, 0), found.end() + 200)
        if (
            _SUSPICIOUS.search(label)
            and not _ORDINARY.search(label)
            and not is_data
            and _is_random(found[0], label)
        ):
            yield found[0]


def _is_random(value: str, label: str) -> bool:
    if _UUID.search(value) or _GENERATED_ID.match(value):
        return False
    if re.fullmatch(r"[0-9a-f]+", value) and re.fullmatch(r"\W*keys?\W*", label):
        return False  # a digest that something is filed under
    kinds = re.findall(r"\d+|[A-Z]+|[a-z]+", value)
    return any(map(str.isdigit, value)) and len(kinds) >= _CHANGES_OF_KIND * len(value)


def _pattern_of(value: str) -> str:
    characters = (
        "0-9a-f" if re.fullmatch(r"[0-9a-f]+", value) else "A-Za-z0-9" if value.isalnum() else r"\w+-"
    )
    return rf"(?<![\w+-])[{characters}]{{{len(value)}}}(?![\w+-])"


_SHORT_SECRET = r"[^<>\n]{1,15}?"  # a longer secret was replaced everywhere


def with_short_secrets_marked(
    recording: Recording, live: Trace, replay: Trace, problems: Iterable[Problem]
) -> Trace:
    """`live` with marks for its short secrets, or `live` itself if neither it nor `recording` had any.

    The recording's requests and statements are changed in place.
    """
    has_changed = False
    for problem in problems:
        finder = _ShortSecretFinder()
        finder.marked(problem.nearest, problem.request)
        for call in recording.calls if finder.found else ():
            if call.place.task == problem.place.task and _holds_all(call.request, finder.found):
                for path, (_, new) in finder.found.items():
                    call.request = _with_text(call.request, path, new)
                has_changed = True
                break
    finder, replayed = _ShortSecretFinder(), storage.plain(replay)
    marked = finder.marked(storage.plain(live), replayed if variables_named_in(replayed) else None)
    written = dict(texts for path, texts in finder.found.items() if path[:2] == ("written", "statements"))
    for query in (query for database in recording.databases for query in database.queries if query.writes):
        query.sql, query.parameters = map_text(
            [query.sql, query.parameters], lambda one: written.get(one, one)
        )
    return storage.adapter(Trace).validate_python(marked) if has_changed or finder.found else live


class _ShortSecretFinder:
    """Walks a live value and its replay side by side."""

    def __init__(self) -> None:
        self.found: dict[Path, tuple[str, str]] = {}  # the live text and the replay's
        self._done: dict[tuple[int, int], tuple[Frozen, Frozen, Frozen]] = {}

    def marked(self, live: Frozen, replayed: Frozen, path: Path = ()) -> Frozen:
        if isinstance(live, str) and isinstance(replayed, str) and _differ_by_a_secret(live, replayed):
            self.found[path] = (live, replayed)
            return replayed
        if type(live) is not type(replayed) or not isinstance(live, (dict, list)):
            return live
        if (key := (id(live), id(replayed))) not in self._done:
            result = live.copy()
            steps = live.keys() & replayed if isinstance(live, dict) else range(min(len(live), len(replayed)))
            for step in steps:
                result[step] = self.marked(live[step], replayed[step], (*path, step))
            self._done[key] = (result, live, replayed)  # holding them keeps their ids from passing to others
        return self._done[key][0]


def _differ_by_a_secret(live: str, replayed: str) -> bool:
    if OPENING not in replayed or live == replayed:
        return False
    position, texts = 0, MARK.split(replayed)[::3]
    for before, mark, after in zip(texts, MARK.finditer(replayed), texts[1:], strict=False):
        position += len(before) if live.startswith(before, position) else len(live)
        either = re.escape(mark[0]) + (f"|{_SHORT_SECRET}" if variable_of(mark[0]) else "")
        follows = re.escape(after[:20]) or r"\Z|<"
        if not (found := re.compile(f"(?:{either})(?={follows})").match(live, position)):
            return False
        position = found.end()
    return live[position:] == texts[-1]


def _holds_all(request: Frozen, found: dict[Path, tuple[str, str]]) -> bool:
    return all(_at(request, path) == old for path, (old, _) in found.items())


def _at(value: Frozen, path: Path) -> Frozen:
    try:
        return _at(value[path[0]], path[1:]) if path else value
    except (LookupError, TypeError):
        return None


def _with_text(value: Frozen, path: Path, text: str) -> Frozen:
    if not path:
        return text
    copy = value.copy()
    copy[path[0]] = _with_text(value[path[0]], path[1:], text)
    return copy
