"""Replaying an app with some of its Python files edited, while the real files stay as they are.

The edited versions go into the replay's overlay, under the files' real paths. So an editable install, a link
or an absolute path leads to them too, and nothing else has to be copied. A second copy of the app, such as an
installed one, is not edited. The replay therefore reports which files it ran.
"""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from harness.formats.outcome import CodeFile
from harness.isolation import audit, file_calls, paths
from harness.isolation.overlay import Overlay
from harness.isolation.paths import real


class Edits:
    """Puts the edited files into an overlay, and watches from then on which code runs."""

    def __init__(self, texts: Mapping[str, str], overlay: Overlay) -> None:
        self._contents = {path: text.encode("latin-1") for path, text in texts.items()}
        self._overlay = overlay
        self._loaded_before = _modules_by_file()  # as by a `sitecustomize`, from the real files
        self._executed: set[str] = set()
        for path, content in self._contents.items():
            real.chmod(own := overlay.copy(path, keeps_content=False), 0o700)
            with open(own, "wb") as file:
                file.write(content)
        audit.listen(("exec",), self._note_code)

    def files_run(self) -> list[CodeFile]:
        """Those that have the name of an edited file, wherever they are."""
        names, modules = set(map(os.path.basename, self._contents)), _modules_by_file()
        found, real_folder = [], functools.cache(file_calls.resolve)  # thousands of files share a few
        for file in sorted({*modules, *self._executed}):
            with contextlib.suppress(OSError):
                if os.path.basename(path := _real_source(file, real_folder)) in names:
                    is_ours = file in self._executed and file not in self._loaded_before
                    found.append(CodeFile(path, modules.get(file), is_ours and self._is_edited(path)))
        return found

    def _note_code(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (file := getattr(arguments[0], "co_filename", "<")).startswith("<"):
            self._executed.add(os.path.abspath(file))

    def _is_edited(self, path: str) -> bool:
        """The app or its recording may have put another version there since."""
        if path not in self._contents:
            return False
        with open(self._overlay.locate(path), "rb") as file:
            return file.read() == self._contents[path]


def _modules_by_file() -> dict[str, str]:
    modules = ((name, one) for name, one in sys.modules.copy().items() if issubclass(type(one), ModuleType))
    # Not through `getattr`, which a lazy module answers by importing.
    files = ((object.__getattribute__(one, "__dict__").get("__file__"), name) for name, one in modules)
    return {os.path.abspath(file): name for file, name in files if isinstance(file, str)}


def _real_source(file: str, real_folder: Callable[[str], str]) -> str:
    folder, name = os.path.split(file)
    path = os.path.join(real_folder(folder), name)
    if (status := paths.status(file_calls.located(path))) and stat.S_ISLNK(status.st_mode):
        path = file_calls.resolve(path)
    return path.removesuffix("c") if path.endswith(".pyc") else path
