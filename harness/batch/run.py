"""A whole check, over many scenarios.

Each scenario folder is judged here, by a local worker (`pool.py`) or on a cluster (`cluster.py`). Its answer
is one line of JSON, and its traces stay behind. Answers come in any order, so they wait in a spool file and
are printed in the scenarios' order. Coverage and its budgets are settled last, from all of them.
"""

from __future__ import annotations

import collections
import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.batch import judging, pool
from harness.batch.judging import Measurer, Options, judge
from harness.batch.totals import Totals
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.report import build
from harness.report.progress import Progress
from harness.runner.forking import close_templates

if TYPE_CHECKING:
    from harness.batch.outputs import Writer


def run(
    paths: Sequence[Path],
    options: Options,
    write: Writer | None,
    *,
    workers: int = 1,
    dask: str | None = None,
) -> int:
    """Print the verdicts, write the files, and return the exit code."""
    folders = list(map(str, scenarios.find(paths)))
    totals, unshown = Totals(), collections.deque(folders)
    with contextlib.closing(Spool()) as spool:
        with (
            Progress(len(folders)) as progress,
            contextlib.closing(_answers(folders, options, workers, dask)) as answers,
        ):
            for folder, answer in answers:
                spool.put(folder, answer)
                progress.advance()
                while unshown and unshown[0] in spool:
                    for judged in spool.get(unshown.popleft()):
                        progress.show(judged.lines)
                        totals.add(judged)
        assert not unshown, f"{unshown[0]} got no answer"
        conclusion = totals.conclude()
        conclusion.show()
        if write is not None:
            results = [judged.result for folder in folders for judged in spool.get(folder)]
            conclusion.settle(results)
            write(build.report(results, options.candidate, conclusion.coverage), totals.seconds)
    return conclusion.exit_code


def _answers(folders: list[str], options: Options, workers: int, dask: str | None) -> pool.Answers:
    """Scenarios that are measured go first, here and one at a time, while nothing else is at work."""
    if dask is None and (workers == 1 or len(folders) == 1):
        yield from _here(folders, options)
        return
    measured = dict.fromkeys(folder for folder in folders if _is_measured(folder, options))
    rest = dict.fromkeys(folder for folder in folders if folder not in measured)
    with contextlib.ExitStack() as stack:
        if dask is None:
            elsewhere = pool.answers(list(rest), options, workers)
        else:
            from harness.batch import cluster

            elsewhere = stack.enter_context(cluster.connected(dask, list(rest), options)).answers()
        stack.enter_context(contextlib.closing(elsewhere))  # it starts nothing until it is read
        if measured:
            yield from _here(list(measured), options)
            close_templates()
        for folder, answer in elsewhere:
            del rest[folder]
            yield folder, answer
    yield from _here(list(rest), options)  # what a lost cluster has left


def _here(folders: list[str], options: Options) -> pool.Answers:
    measurer = Measurer()
    for folder in folders:
        yield folder, judge(folder, options, measurer)


def _is_measured(folder: str, options: Options) -> bool:
    try:
        return options.measures_all or scenarios.load(Path(folder)).settings.budgets.needs_measuring
    except BadInput:  # its verdict will say so
        return False


class Spool:
    """Answers that wait on disk for their turn and for the report, so that memory does not grow with them."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  it has no name, so nothing can leave it behind
        self._offsets: dict[str, int] = {}

    def __contains__(self, folder: str) -> bool:
        return folder in self._offsets

    def put(self, folder: str, answer: str) -> None:
        self._offsets[folder] = self._file.seek(0, os.SEEK_END)
        self._file.write(answer.encode() + b"\n")

    def get(self, folder: str) -> list[judging.Judged]:
        self._file.seek(self._offsets[folder])
        return judging.read(self._file.readline().decode())

    def close(self) -> None:
        self._file.close()
