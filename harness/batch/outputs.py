"""The files that a command was asked for.

Their paths are tried before the slow work, so that a bad one is refused at once. All are written together at
the end.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.batch.old_outputs import REPORT_FILES
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.measure import flame_graphs
from harness.report import junit, markdown, model, page
from harness.report.model import Report

Writer = Callable[[Report, Sequence[float]], None]  # with the seconds that each verdict took
Renderer = Callable[[Report], str]


def of_check(json_path: Path | None, junit_path: Path | None) -> Writer:
    if json_path and junit_path and os.path.realpath(json_path) == os.path.realpath(junit_path):
        raise BadInput(f"{json_path}: --json and --junit need a file each")

    def files(seconds: Sequence[float]) -> ReportFiles:
        wanted: dict[Path | None, Renderer] = {
            json_path: model.dumps,
            junit_path: lambda report: junit.render(report, seconds),
        }
        return ReportFiles({path: render for path, render in wanted.items() if path})

    files(())  # which tries the paths
    return lambda report, seconds: files(seconds).write(report)


def of_report(folder: Path) -> Writer:
    """Our own earlier report has been removed by now, so what still has one of its names is the user's."""
    files = ReportFiles.in_folder(folder)
    for path in filter(os.path.exists, (folder / name for name in REPORT_FILES)):
        raise BadInput(f"{path}: not written by agno-port, so it is kept; move it, or choose another --out")
    return lambda report, seconds: files.write(report)


class ReportFiles:
    """Paths, each with what renders its text, and the `folder` that takes the flame graphs."""

    def __init__(self, renderers: dict[Path, Renderer], folder: Path | None = None) -> None:
        for path in renderers:
            ensure_writable(path)
        self._renderers, self._folder = renderers, folder

    @classmethod
    def in_folder(cls, out: Path) -> ReportFiles:
        return cls(
            {
                out / "index.html": page.render,
                out / "report.md": markdown.render,
                out / "report.json": model.dumps,
            },
            out,
        )

    def write(self, report: Report) -> None:
        report = page.with_timelines_that_fit(report)
        texts = {path: render(report) for path, render in self._renderers.items()}
        if self._folder is not None:
            pages = flame_graphs.files_of(filter(None, (result.measurement for result in report.scenarios)))
            texts |= {self._folder / name: html for name, html in pages.items()}
        storage.write_files(texts)


def ensure_writable(path: Path) -> None:
    """Leaves nothing behind, not even the missing folders."""
    try:
        with suppress(FileNotFoundError):
            path.lstat()  # from Python 3.14 the tests below say nothing of a name that is too long
        if path.is_dir():
            raise BadInput(f"{path}: cannot be written: it is a folder")
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # Writing replaces the entry itself, which would destroy a link such as /dev/stdout.
            raise BadInput(f"{path}: cannot be written: it is a link or a device, not a plain file")
        if path.name in scenarios.FILES and path.with_name(scenarios.SETTINGS_FILE).exists():
            raise BadInput(f"{path}: cannot be written: it is part of a scenario")
        nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise BadInput(f"{path}: cannot be written: {error.strerror}") from error
