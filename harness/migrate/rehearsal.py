"""Checking the edited app against the project's scenarios before any file is written.

Each scenario is checked as by `check`: the app as it is gives the baseline, and the candidate is the app with
the edits, which only its replay sees. It is no pass if that ran an unedited copy of an edited file.
"""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.check import scenario as check
from harness.check.verdict import Status, worst
from harness.errors import BadInput
from harness.formats import project
from harness.formats import scenario as scenarios
from harness.formats.outcome import CodeFile
from harness.migrate import files
from harness.migrate.files import Edit
from harness.report import terminal
from harness.report.terminal import as_typed
from harness.report.text import count

_UNEDITED = (
    "the app ran an unedited {loaded}, so this says nothing of the edits to {edited}. Have it import the "
    "project's own files, as after `pip install -e .`, and not before it is started"
)


@dataclass
class Rehearsal:
    """What came of it. Without a status, no scenario was checked."""

    statuses: list[Status] = field(default_factory=list)
    files_run: set[Path] = field(default_factory=set)
    skipped_since: str | None = None

    @property
    def exit_code(self) -> int:
        return worst([Status.PARITY, *self.statuses]).exit_code

    def __str__(self) -> str:
        if self.skipped_since:
            return f"not rehearsed, since {self.skipped_since}"
        if not self.exit_code:
            return f"rehearsed on {count(len(self.statuses), 'scenario')}"
        tally = Counter(self.statuses)
        return f"the rehearsal failed ({', '.join(f'{tally[one]} {one}' for one in Status if tally[one])})"


def rehearse(edits: Mapping[Path, Edit], paths: Sequence[Path], named: Sequence[Path]) -> Rehearsal:
    """`paths` are those that are migrated, and `named` the scenario folders that the user gave."""
    edits = {path: edit for path, edit in edits.items() if path.suffix != files.NOTEBOOK}
    if not edits:
        return Rehearsal(skipped_since="a scenario cannot run a notebook")
    if not (folders := named or _scenarios_of(paths, list(edits))):
        return Rehearsal(skipped_since="no scenario was found (record one, or give --scenarios)")
    rehearsal, homes = Rehearsal(), [files.project_of(path) for path in paths]
    for folder in folders:
        with _on_standard_error():
            result = _checked(folder, edits, homes)
            terminal.show_result(result, is_rehearsal=True)
        rehearsal.statuses.append(result.verdict.status)
        rehearsal.files_run.update(Path(file.path) for file in _files_run(result) if file.is_edited)
    if not (rehearsal.files_run or rehearsal.exit_code):
        if named:
            raise BadInput("none of these scenarios runs an edited file; name others, or give --no-rehearsal")
        rehearsal.skipped_since = "no scenario runs an edited file"
    return rehearsal


def _checked(folder: Path, edits: Mapping[Path, Edit], homes: list[Path]) -> check.CheckResult:
    result = check.check_edited(folder, {path: edit.new for path, edit in edits.items()})
    for file in _files_run(result) if result.verdict.status is Status.PARITY else ():
        if edited := _edited_twin(file, edits, homes):
            cause = _UNEDITED.format(loaded=as_typed(Path(file.path)), edited=as_typed(edited))
            return check.CheckResult(folder, check.unreadable(f"no verdict: {cause}"))
    return result


def _files_run(result: check.CheckResult) -> list[CodeFile]:
    return result.candidate.outcome.files_run if result.candidate else []


def _edited_twin(file: CodeFile, edits: Mapping[Path, Edit], homes: list[Path]) -> Path | None:
    """The edited file that this one ran in place of. It may be a copy of an earlier version."""
    loaded = Path(file.path)
    if file.is_edited or loaded in edits:
        return None if file.is_edited else loaded
    try:
        content = loaded.read_bytes()
    except OSError:  # it is in an archive, or only its bytecode is there
        content = None
    if content is not None and any(files.is_part_of(loaded, home) for home in homes):
        return None  # another app of the project
    parts = tuple((file.module or "").split("."))
    for path, edit in edits.items():
        name = path.parent.parts if path.stem == "__init__" else path.with_suffix("").parts
        is_namesake = name[-len(parts) :] == parts and (content is None or b"langgraph" in content)
        if path.name == loaded.name and (is_namesake or content == edit.old):
            return path
    return None


def _scenarios_of(paths: Sequence[Path], edited: list[Path]) -> list[Path]:
    """Those that the project's settings name. Otherwise those in it, and its repository's that reach it."""
    found: list[Path] = []
    for home in dict.fromkeys(map(files.project_of, paths)):
        settings = project.above(home)
        if settings and settings.settings.paths:
            found += scenarios.find(settings.paths())
            continue
        for folder in scenarios.under(files.repository_of(home) or home, _is_passed_over):
            if folder.is_relative_to(home) or _has_in_its_root(folder, edited):
                found.append(as_typed(folder))
    return list({folder.resolve(): folder for folder in found}.values())


def _is_passed_over(folder: Path) -> bool:
    return files.is_skipped(folder) or not os.access(folder, os.R_OK | os.X_OK)


def _has_in_its_root(folder: Path, edited: list[Path]) -> bool:
    try:
        root = scenarios.load_own(folder).root
    except BadInput:  # it may have, and its verdict will say what is wrong
        return True
    return any(path.is_relative_to(root) for path in edited)


@contextlib.contextmanager
def _on_standard_error() -> Iterator[None]:
    with terminal.collected() as lines:
        yield
    for line in lines:
        terminal.say(*line, to_stderr=True)
