"""The app's own files that a body reads, such as its prompts, as parts of its fingerprint.

Only a live run shows which those are. Each is looked up in the app's folders, so a port's own copy comes
first. A data file or a cache changes while the app stays the same, and a recording is there to freeze it. So
only a file with the ending of a prompt or of settings is compared with the recording. The others are local
parts.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from harness.capture.bodies.source import app_folders
from harness.isolation import file_calls
from harness.isolation.paths import real
from harness.patching.frames import is_app_code
from harness.secrets.detection import names_a_secret

PREFIX = "the file "
_LARGEST = 256 << 10
_MOST = 50  # a body that reads more is going through data
_SHORTEST_STORED = 24  # bytes; a shorter file may be nothing but a password
_WRITTEN_BY_HAND = re.compile(
    r".+\.(txt|md|rst|prompty?|j2|jinja2?|tm?pl|mustache|sql|graphql|ya?ml|toml|ini|cfg)"
)
_SETTING = re.compile(rb"""([\w-]+)["']?\s*[:=]""")


def names_of(paths: Iterable[str]) -> list[str]:
    """Of those that lie in the app's folders, each from there."""
    folders, names = sorted(map(os.path.realpath, app_folders()), key=len, reverse=True), set()
    for path in (PurePath(one) for one in paths if is_app_code("", one)):
        if folder := next(filter(path.is_relative_to, folders), None):
            names.add(path.relative_to(folder).as_posix())
    return sorted(names)[:_MOST]


def content_of(name: str) -> bytes | None:
    """None if it is missing here, or too large to be anything but data. No listener hears of this read."""
    for folder in app_folders():
        path = file_calls.located(os.path.join(os.path.realpath(folder), name))
        try:
            with open(real.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as file:
                content = file.read(_LARGEST + 1)
        except OSError:
            continue
        return content.replace(b"\r\n", b"\n") if len(content) <= _LARGEST else None
    return None


def may_be_stored(name: str, content: bytes) -> bool:
    words = (*re.split(r"[./]", name), *(word.decode() for word in _SETTING.findall(content)))
    is_private = len(content) < _SHORTEST_STORED or any(map(names_a_secret, words))
    return bool(_WRITTEN_BY_HAND.fullmatch(name)) and not is_private
