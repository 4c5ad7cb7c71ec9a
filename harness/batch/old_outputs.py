"""Removing an earlier run's results, so that a run which gives no verdict leaves none to be published."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.errors import BadInput

REPORT_FILES = ("index.html", "report.md", "report.json")

_FLAME_GRAPH = re.compile(rb' *"flame_graph": "(\w[\w/-]*\.html)"')  # a line of report.json
_HEAD = 1024  # bytes
# How each of our formats begins.
_OURS = re.compile(
    rb'\{\s*"format": "agno-port report"'
    rb'|<\?xml [^>]*>\s*<testsuites>\s*<testsuite name="agno-port"'
    rb"|\s*<!DOCTYPE html>.*<title>agno-port report"
    rb"|# agno-port (report|diff)\s",
    re.DOTALL,
)


def remove_files(paths: Iterable[Path]) -> None:
    """Remove those that agno-port wrote. Whatever else is at one of these paths stays."""
    _remove(filter(_is_ours, paths))


def remove_report(folder: Path) -> None:
    _remove(_flame_graphs_of(folder / "report.json"))
    remove_files(folder / name for name in REPORT_FILES)


def _flame_graphs_of(report: Path) -> Iterator[Path]:
    if _is_ours(report):
        with report.open("rb") as lines:
            yield from (
                report.parent / found[1].decode() for found in map(_FLAME_GRAPH.match, lines) if found
            )


def _is_ours(path: Path) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        return bool(_OURS.match(file.read(_HEAD)))


def _remove(paths: Iterable[Path]) -> None:
    try:
        for path in paths:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{error.filename}: cannot be replaced: {error.strerror}") from error
