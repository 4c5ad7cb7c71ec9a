"""Telling a scenario, even a damaged one, from another tool's files of the same names."""

from __future__ import annotations

import re
from pathlib import Path

_SETTINGS, _RECORDING, _TRACE = _FILES = ("scenario.toml", "recording.json", "trace.json")
# Searched for and not parsed, so that a file which no longer parses still fails its test.
_OURS = {
    _SETTINGS: re.compile(rb"""^(?:\xef\xbb\xbf)?\s*["']?target["']?\s*=""", re.MULTILINE),
    _RECORDING: re.compile(rb'"format":\s*"agno-port recording"'),
    _TRACE: re.compile(rb'"format":\s*"agno-port trace"'),
}
_HEAD = 2**16


def stands_for_a_scenario(path: Path) -> bool:
    """True for one file of a scenario's folder: the first of the three that is left."""
    if path.name not in _FILES:
        return False
    present = [file for name in _FILES if (file := path.with_name(name)).is_file()]
    return present[:1] == [path] and (len(present) == len(_FILES) or any(map(_is_ours, present)))


def is_a_scenario(folder: Path) -> bool:
    return any(stands_for_a_scenario(folder / name) for name in _FILES)


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return True  # its test will say why it cannot be read
    if path.name == _SETTINGS:
        head = re.split(rb"(?m)^\s*\[", head)[0]  # a `target` in some table is not ours
    return bool(_OURS[path.name].search(head))
