"""What `record` says of secrets: how many the files had, and what is left in them that looks like one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.secrets.marks import marks_in, placeholder, variable_of
from harness.values.frozen import Frozen, Visited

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
    file: str
    place: str
    pattern: str  # for `secrets` in scenario.toml; it gives only the value's kind of characters and length


@dataclass
class Audit:
    removed: int
    suspects: list[Suspect]


def audit(files: Mapping[str, Frozen], variables: list[str]) -> Audit:
    """`files` by name, as they are stored. `variables` are those that held a secret."""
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
