"""Where a report goes: tried before the slow work, and written all at once after it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.report import flames, markdown, model, page
from harness.report.model import Report

Renderer = Callable[[Report], str]


class ReportFiles:
    def __init__(self, renderers: dict[Path, Renderer], folder: Path | None = None) -> None:
        """`folder` takes the flame graphs."""
        for path in renderers:
            _ensure_writable(path)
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
            texts |= {self._folder / name: html for name, html in flames.flame_graphs(report).items()}
        storage.write_files(texts)


def _ensure_writable(path: Path) -> None:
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
