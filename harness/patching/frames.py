"""Reading the call stack: whose code a frame runs, and who called it.

Many seams act differently for the app than for a library that makes the same call. Code is the app's unless
its file lies among the installed packages or the standard library, or it is the engine's or the judge's.
"""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from types import FrameType

from harness.frameworks.names import ENGINE_PACKAGE


def _added_libraries() -> Iterator[str]:
    """Folders of installed packages that a `.pth` file or `PYTHONPATH` adds. An editable app's is none."""
    for folder in map(os.path.abspath, sys.path):
        if os.path.basename(folder) in ("site-packages", "dist-packages"):
            yield folder


_LIBRARIES = (
    *_added_libraries(),
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    "<",  # frozen and generated code
)
_HARNESS = f"{Path(__file__).parents[1]}{os.sep}"
_installed_apps: set[str] = set()


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame` and its callers, innermost first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def callers() -> Iterator[FrameType]:
    """The frames that led to the running function, innermost first, across greenlets."""
    frame: FrameType | None = sys._getframe(1).f_back
    # playwright and SQLAlchemy work in greenlets, each with a stack of its own.
    greenlet = getattr(sys.modules.get("greenlet"), "getcurrent", lambda: None)()
    while frame is not None:
        yield frame
        frame = frame.f_back
        while frame is None and greenlet is not None and (greenlet := greenlet.parent) is not None:
            frame = greenlet.gr_frame


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def count_as_app(module: str) -> None:
    """An app may be installed like a library. Its top-level package is the app's all the same."""
    _installed_apps.add(module.partition(".")[0])


def is_library(module: str, file: str) -> bool:
    """Whether a module is installed, and is not the app's, the engine's or the judge's."""
    package = module.partition(".")[0]
    return package not in (*_installed_apps, ENGINE_PACKAGE, "harness") and file.startswith(_LIBRARIES)


def is_app(frame: FrameType) -> bool:
    """Whether the frame runs the app's own code."""
    return is_app_code(frame.f_globals.get("__name__", ""), frame.f_code.co_filename)


def is_app_code(module: str, file: str) -> bool:
    package = module.partition(".")[0]
    if package == ENGINE_PACKAGE or file.startswith(_HARNESS):  # an app may have a `harness` of its own
        return False
    return package in _installed_apps or not file.startswith(_LIBRARIES)


def is_judge_code(file: str) -> bool:
    return file.startswith(_HARNESS)


def is_app_through(frame: FrameType | None, packages: Collection[str]) -> bool:
    """Whether the frame is the app's, or reached from the app through these top-level packages alone."""
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in packages:
        frame = frame.f_back
    return frame is not None and is_app(frame)
