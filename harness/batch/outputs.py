"""The files that a command was asked for. A path that cannot take its file is refused before any work."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.batch.withdrawing import REPORT_FILES
from harness.errors import BadInput
from harness.report import junit, model
from harness.report.files import Renderer, ReportFiles
from harness.report.model import Report

Writer = Callable[[Report, Sequence[float]], None]  # with the seconds that each verdict took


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
    """Our own earlier report has been withdrawn by now, so what still has one of its names is the user's."""
    files = ReportFiles.in_folder(folder)
    for path in filter(os.path.exists, (folder / name for name in REPORT_FILES)):
        raise BadInput(f"{path}: not written by agno-port, so it is kept; move it, or choose another --out")
    return lambda report, seconds: files.write(report)
