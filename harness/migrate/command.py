"""The `migrate` command. The diff goes to standard output, and all else to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.formats import scenario as scenarios
from harness.migrate import files, listing
from harness.migrate.files import Edit
from harness.migrate.rehearsal import Rehearsal, rehearse
from harness.migrate.survey import Survey
from harness.report.terminal import as_typed, say
from harness.report.text import count

UNREADABLE, EDITS_LEFT = 2, 5  # 1, 3 and 4 are verdicts of `check`


def migrate(paths: Sequence[Path], *, write: bool, named: Sequence[Path] = (), rehearses: bool = True) -> int:
    """`named` are scenarios to rehearse on, in place of the project's."""
    folders = scenarios.find(named)
    survey = Survey(paths)
    if not write:
        _print_diff(survey.edits, paths)
    rehearsal = Rehearsal(skipped_since="--no-rehearsal was given")
    if rehearses and survey.edits:
        rehearsal = rehearse(survey.edits, paths, folders)
    if is_written := write and not rehearsal.exit_code:
        files.replace(survey.edits)
        survey.follow_the_edits()
    return _report(survey, rehearsal, is_written=is_written)


def _print_diff(edits: Mapping[Path, Edit], paths: Sequence[Path]) -> None:
    base = Path.cwd()
    if not all(path.is_relative_to(base) for path in edits):  # git takes no `..`
        folders = (path if path.is_dir() else path.parent for path in map(Path.resolve, paths))
        base = Path(os.path.commonpath(list(folders)))
        say(f"The diff applies in {base}", to_stderr=True)
    for path, edit in edits.items():
        sys.stdout.buffer.write(files.diff(path.relative_to(base), *edit))
    sys.stdout.flush()


def _report(survey: Survey, rehearsal: Rehearsal, *, is_written: bool) -> int:
    left, changed = list(survey.left()), len(survey.edits)
    paragraphs = [""] * bool(rehearsal.statuses) + list(listing.by_cause(left))
    is_passed = not (rehearsal.skipped_since or rehearsal.exit_code)
    if not_run := [path for path in survey.edits if is_passed and path not in rehearsal.files_run]:
        heading = f"No scenario ran {len(not_run)} of the {changed} edited files, so test these yourself:"
        paragraphs.append("\n".join([heading, *(f"    {as_typed(path)}" for path in not_run), ""]))
    for text in (*paragraphs, *survey.remarks()):
        say(text, to_stderr=True)
    for error in survey.errors:
        say(error, "error: ", to_stderr=True)
    summary = [f"{count(changed, 'file')} {'rewritten' if is_written else 'to rewrite'}"]
    summary += [str(rehearsal)] * (changed > 0)
    if rehearsal.exit_code:
        summary += ["nothing is written unless it passes or you give --no-rehearsal"]
    elif changed and not is_written:
        summary += ["add --write to apply the diff"]
    summary += [f"{count(len(left), 'place')} to edit by hand"]
    summary += [f"{len(survey.errors)} not read"] * bool(survey.errors)
    say("; ".join(summary), to_stderr=True)
    return rehearsal.exit_code or (UNREADABLE if survey.errors else EDITS_LEFT if left else 0)
