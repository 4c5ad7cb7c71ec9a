"""Recording or renewing many scenarios. One that fails does not cost the others their live runs.

The workers are threads, since each live run and each replay is a process already.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness.check import record, renew
from harness.check.verdict import Status, worst
from harness.errors import BadInput
from harness.formats import scenario
from harness.formats.outcome import Spent
from harness.report import recorded, terminal
from harness.report.progress import Progress

_Work = Callable[[Path], Status]  # it says what it has done


def record_all(
    changes: Mapping[Path, dict[str, Any]], *, origin: str | None, force: bool, workers: int
) -> int:
    """`changes` has those to each folder's settings. Returns the exit code."""

    def work(folder: Path) -> Status:
        result = record.record(folder, changes[folder], origin=origin, force=force)
        recorded.show_recorded(result)
        return result.status

    if len(changes) == 1:
        return work(*changes).exit_code
    statuses = each(_recorded_among(list(changes)), work, workers)
    terminal.say(recorded.tally_of_recorded(statuses))
    return worst(statuses).exit_code


def renew_all(folders: Sequence[Path], *, repeats: bool, force: bool, workers: int) -> int:
    spent: list[Spent] = []
    untouched: list[Path] = []

    def work(folder: Path) -> Status:
        result = renew.renew(folder, repeats=repeats, force=force)
        recorded.show_renewed(result)
        spent.extend(filter(None, [result.spent]))
        untouched.extend([] if result.recorded or result.refusal else [folder])
        return result.status

    statuses = each(_recorded_among(folders), work, workers)
    terminal.say(recorded.tally_of_renewed(statuses, len(untouched), spent))
    return worst(statuses).exit_code


def _recorded_among(folders: Sequence[Path]) -> list[Path]:
    """An invented input or answer must never reach a live model or tool."""
    kept = [folder for folder in folders if not scenario.is_explored(folder)]
    if not kept:
        raise BadInput("these scenarios are all explored, so none is run live; `explore` replaces them")
    if len(kept) < len(folders):
        terminal.say_under("skipped", f"{len(folders) - len(kept)} explored; `explore` replaces them")
    return kept


def each(folders: Sequence[Path], work: _Work, workers: int) -> list[Status]:
    def collected(folder: Path) -> tuple[Status, list[terminal.Line]]:
        with terminal.collected() as lines:
            try:
                return work(folder), lines
            except BadInput as error:
                terminal.say(f"{folder}: {error}", "error: ")
            except Exception:
                terminal.say(
                    f"{folder}: agno-port itself failed\n{traceback.format_exc().rstrip()}", "error: "
                )
        return Status.UNREADABLE, lines

    statuses, threads = [], ThreadPoolExecutor(workers)
    try:
        with Progress(len(folders), "done") as progress:
            for status, lines in (map if workers == 1 else threads.map)(collected, folders):
                progress.show(lines)
                progress.advance()
                statuses.append(status)
    finally:
        threads.shutdown(cancel_futures=True)  # a run that is under way has been paid for
    return statuses
