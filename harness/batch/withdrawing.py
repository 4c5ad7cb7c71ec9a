"""Removing an earlier run's results, so that a run which gives no verdict leaves none to be published."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.errors import BadInput

REPORT_FILES = ("index.html", "report.md", "report.json")

_FLAME_GRAPHS = [f"flame-*-{'[0-9a-f]' * 8}-{side}.html" for side in ("baseline", "candidate")]
_HEAD = 1024  # bytes
# How each of our formats begins.
_OURS = re.compile(
    rb'\{\s*"format": "agno-port report"'
    rb'|<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="agno-port"'
    rb"|\s*<!DOCTYPE html>.*<title>agno-port report"
    rb"|# agno-port report\s",
    re.DOTALL,
)


def withdraw_files(paths: Iterable[Path]) -> None:
    """Whatever else is at one of these paths stays."""
    _remove(filter(_is_ours, paths))


def withdraw_report(folder: Path) -> None:
    withdraw_files(folder / name for name in REPORT_FILES)
    if os.path.isdir(folder):
        _remove(path for pattern in _FLAME_GRAPHS for path in folder.glob(pattern) if _is_plain(path))


def _is_plain(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _is_ours(path: Path) -> bool:
    if not _is_plain(path):
        return False
    with path.open("rb") as file:
        return bool(_OURS.match(file.read(_HEAD)))


def _remove(paths: Iterable[Path]) -> None:
    try:
        for path in paths:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{error.filename}: cannot be replaced: {error.strerror}") from error
