"""Telling the app's own code from the libraries that it uses."""

from __future__ import annotations

import os
import site
import sysconfig
from pathlib import Path
from types import FrameType

from harness.frameworks.names import ENGINE_PACKAGE

_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    "<",  # frozen and generated code
)
_HARNESS = f"{Path(__file__).parents[1]}{os.sep}"
_installed_apps: set[str] = set()


def count_as_app(module: str) -> None:
    """An app may be installed like a library. Its top-level package is the app's all the same."""
    _installed_apps.add(module.partition(".")[0])


def is_library(module: str, file: str) -> bool:
    """Installed, and neither the app's nor ours."""
    package = module.partition(".")[0]
    return package not in (*_installed_apps, ENGINE_PACKAGE, "harness") and file.startswith(_LIBRARIES)


def is_app(frame: FrameType) -> bool:
    package, file = frame.f_globals.get("__name__", "").partition(".")[0], frame.f_code.co_filename
    if package == ENGINE_PACKAGE or file.startswith(_HARNESS):  # an app may have a `harness` of its own
        return False
    return package in _installed_apps or not file.startswith(_LIBRARIES)
