"""The `migrate` command. The diff goes to standard output, and all else to standard error."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.migrate import advice, behaves_as, files, references
from harness.migrate.advice import Note
from harness.migrate.names import BUILDERS, ENGINE
from harness.migrate.rewriter import CannotRewrite, Rewritten, rewrite
from harness.report.terminal import as_typed, say
from harness.report.text import count
from harness.versions import installed_versions

UNREADABLE, EDITS_LEFT = 2, 5  # 1, 3 and 4 are verdicts of `check`

# Parsing is slow, and most files of a project have nothing to do with graphs.
_WORTH_PARSING = re.compile(
    "|".join(
        [*advice.PACKAGES, *BUILDERS, ENGINE, r"langchain\b", "(?i:saver|checkpoint)", "get_tuple"]
    ).encode()
)


@dataclass
class _Survey:
    version: str | None  # of the LangGraph whose behaviour is kept
    moves_a_builder: bool = False
    originals: dict[Path, bytes] = field(default_factory=dict)  # of the files that change
    results: dict[Path, Rewritten] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def migrate(paths: Sequence[Path], *, write: bool) -> int:
    survey = _Survey(behaves_as.version_to_keep())
    found = files.find(paths, lambda error: survey.errors.append(f"{error.filename}: {error.strerror}"))
    for path in found:
        try:
            _read(path, survey, as_written=write)
        except OSError as error:
            survey.errors.append(f"{as_typed(path)}: {error.strerror}")
        except CannotRewrite as error:
            survey.errors.append(f"{as_typed(path)}:{error.line}: left as it is, since {error}")
    _warn_of_mixing(survey.results)
    if write:
        files.replace({path: survey.results[path].source for path in survey.originals})
    else:
        _print_diff(survey, paths)
    return _report(survey, is_written=write)


def _read(path: Path, survey: _Survey, *, as_written: bool) -> None:
    content = path.read_bytes()
    result = Rewritten(content)
    is_python = path.suffix in files.PYTHON or not references.is_of_interest(path)
    if is_python and _WORTH_PARSING.search(content.replace(b"\0", b"")):
        result = rewrite(content, survey.version)
        survey.moves_a_builder |= result.moves_a_builder
    if result.source != content:
        survey.originals[path] = content
        has_lines_to_list = result.notes or result.need_our_loop
        if as_written and has_lines_to_list:  # so that they are those of the new file
            result = rewrite(result.source, survey.version)
    imports = {note.line for note in result.notes}  # setup.py is read in both ways
    source = result.source if as_written else content
    result.notes += [note for note in references.notes_on_file(path, source) if note.line not in imports]
    survey.results[path] = result


def _warn_of_mixing(results: dict[Path, Rewritten]) -> None:
    """Across files, since a tool is seldom defined where its agent is built."""
    loops = [
        f"{as_typed(path)}:{line}" for path, result in results.items() for line in result.langgraph_loops
    ]
    for result in results.values() if loops else ():
        result.notes += [Note(line, name, advice.on_mixing(loops[0])) for line, name in result.need_our_loop]


def _print_diff(survey: _Survey, paths: Sequence[Path]) -> None:
    base = Path.cwd()
    if not all(path.is_relative_to(base) for path in survey.originals):  # git takes no `..`
        folders = (path if path.is_dir() else path.parent for path in map(Path.resolve, paths))
        base = Path(os.path.commonpath(list(folders)))
        say(f"The diff applies in {base}", to_stderr=True)
    for path, original in survey.originals.items():
        sys.stdout.buffer.write(files.diff(path.relative_to(base), original, survey.results[path].source))
    sys.stdout.flush()


def _report(survey: _Survey, *, is_written: bool) -> int:
    places: dict[str, list[str]] = {}
    for path, result in survey.results.items():
        for note in sorted(set(result.notes)):
            places.setdefault(note.advice, []).append(f"{as_typed(path)}:{note.line}: {note.subject}")
    for text, listed in places.items():
        say("\n".join([*listed, f"  {text}", ""]), to_stderr=True)
    if survey.moves_a_builder:
        say(advice.on_behaviour(survey.version, installed_versions().get("langgraph")), to_stderr=True)
    for error in survey.errors:
        say(error, "error: ", to_stderr=True)
    changed, left = len(survey.originals), sum(map(len, places.values()))
    summary = [f"{count(changed, 'file')} {'rewritten' if is_written else 'to rewrite'}"]
    summary += ["add --write to apply the diff"] * (changed > 0 and not is_written)
    summary += [f"{count(left, 'place')} to edit by hand"]
    summary += [f"{len(survey.errors)} not read"] * bool(survey.errors)
    say("; ".join(summary), to_stderr=True)
    return UNREADABLE if survey.errors else EDITS_LEFT if left else 0
