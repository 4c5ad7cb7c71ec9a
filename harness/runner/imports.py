"""Which installed libraries a run imports, so that the next run of that app may find them loaded."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType

from harness.capture.call_sites import callers, module_of
from harness.patching.app_code import is_library

# Each module that was asked for, with the one whose import shows that a later run asks for it too.
# That is itself, or its package: after `from package import module`, where Python stops at the package
# the second time, and for a part that a package loads of its own accord.
Imports = dict[str, str]


class ImportLog:
    """A finder that finds nothing. It notes the imports that no library's own import has caused."""

    def __init__(self) -> None:
        self._asked: Imports = {}
        self._causes: dict[str, str] = {}

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        frames = list(callers())
        loading = [module_of(frame) for frame in frames if frame.f_code.co_name == "<module>"]
        if causes := list(filter(_is_installed, loading)):
            self._causes[name] = causes[-1]
        else:
            self._asked.setdefault(name, _witness(name, frames))
        return None

    def libraries(self) -> Imports:
        """Without those that import the app's code in turn, such as a module of settings."""
        entangled = {
            cause for name, cause in self._causes.copy().items() if _file_of(name) and not _is_installed(name)
        }
        return {
            name: witness
            for name, witness in self._asked.copy().items()
            if _is_installed(name)
            and name.partition(".")[0] not in sys.stdlib_module_names  # too quick to be worth a setback
            and not any(f"{name}.".startswith(f"{cause}.") for cause in entangled)
        }


def _witness(name: str, frames: list[FrameType]) -> str:
    package, witness = name.partition(".")[0], name
    for frame in frames:
        importer = module_of(frame).partition(".")[0]
        if frame.f_code.co_name == "_handle_fromlist":
            witness = name.rpartition(".")[0]
        elif importer == package:
            return package
        elif "importlib" not in importer and frame.f_code.co_name != "find_spec":
            break
    return witness


def _file_of(name: str) -> str | None:
    """Not through `getattr`, which a lazy module answers by importing."""
    module = sys.modules.get(name)
    return vars(module).get("__file__") if issubclass(type(module), ModuleType) else None


def _is_installed(name: str) -> bool:
    file = _file_of(name)
    return file is not None and is_library(name, file)
