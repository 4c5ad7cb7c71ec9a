"""The texts in the app's source that may be secrets: by their name, their look or their file."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.secrets import detection
from harness.values.frozen import Frozen

_CODE_WORD = re.compile(r"[A-Z]+\d{1,4}")  # as SUMMER2025 and ERROR404
_LONGEST_NUMBER = 11  # digits of a phone; a card or an account has more
_SHORTEST_ID = 20  # more than a date and time
_CASE_CHANGES = 5  # more than a name in camel case has


def is_secret(name: str, value: Frozen) -> bool:
    """`STOP_TOKEN = "FINISH"` and `ROUTE_KEY = "billing"` are words to try."""
    if not isinstance(value, str):
        return False
    name = re.sub(r"s$", "", name, flags=re.I)
    if detection.is_secret_option(name, value):
        return True
    is_named_so = detection.is_secret_variable(name, value)
    return is_named_so and detection.is_mixed(value) and not detection.is_ordinary(value)


def held_by(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.Call(ast.Name(), items):
            yield from (text for item in items for text in held_by(item))
        case ast.Dict(keys, values):
            yield from (text for item in values for text in held_by(item))
            names = (text for item in filter(None, keys) for text in held_by(item))
            yield from filter(detection.is_mixed, names)  # a word there says whose secret it is


def looks_like_one(value: Frozen) -> bool:
    """Whatever its name. Unlike `gpt-4.1-mini`, it does not fall into words and numbers."""
    if not isinstance(value, str):
        return False
    pieces = [one for one in re.split(r"[\s_./:,-]", value) if len(one) >= detection.SHORTEST]
    is_a_key = any(detection.in_text(value)) or any(detection.vendor_keys_in(value))
    return (
        is_a_key
        or any(map(_is_no_word, pieces))
        or (len(value) >= _SHORTEST_ID and detection.looks_random(value))
    )


def _is_no_word(piece: str) -> bool:
    if piece.isdigit():
        return len(piece) > _LONGEST_NUMBER
    if piece.isalpha():
        return len(re.findall(r"[a-z][A-Z]", piece)) >= _CASE_CHANGES
    return detection.is_mixed(piece.strip("#*=")) and not _CODE_WORD.fullmatch(piece)  # as in **APPROVED**


def not_committed(trees: Mapping[str, ast.AST], scenario: Path) -> Iterator[str]:
    """All those in files that git ignores, such as local settings, unless it ignores the scenario too."""
    ignored, own = set(), str(scenario.resolve())
    for path in (own, *trees):  # one by one, since git gives up at a path outside the repository
        with contextlib.suppress(OSError):  # no git
            command = ["git", "check-ignore", "--quiet", "--", path]
            if subprocess.run(command, cwd=os.path.dirname(path), capture_output=True).returncode == 0:
                ignored.add(path)
    for file in () if own in ignored else ignored:
        constants = (one.value for one in ast.walk(trees[file]) if isinstance(one, ast.Constant))
        yield from (one for one in constants if isinstance(one, str))
