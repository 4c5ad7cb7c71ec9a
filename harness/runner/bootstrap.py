"""Run by path to start a child: `python -P bootstrap.py MODULE ARGUMENT...`.

The child gets the judge and the engine that lie beside this file, whatever else of the same name the user's
paths may offer. The engine is not imported here: that would patch LangGraph, even in a baseline.
"""

import gc
import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _PinnedPackage:
    """A finder that looks for one package in one folder."""

    def __init__(self, name: str, folder: str) -> None:
        self._name, self._folder = name, folder

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folder]) if name == self._name else None


if __name__ == "__main__":
    module, *arguments = globals().get("COMMAND") or sys.argv[1:]  # given in a running process
    home = str(Path(__file__).resolve().parents[2])
    gc.disable()  # what is imported here stays to the end, so no collection need walk through it
    sys.path.insert(0, home)
    engine = importlib.import_module("harness.frameworks.names").ENGINE_PACKAGE
    sys.path.remove(home)
    sys.meta_path.insert(0, _PinnedPackage(engine, home))
    importlib.import_module("harness.isolation.file_calls").install()
    main = importlib.import_module(module).main
    gc.freeze()
    gc.enable()
    main(*map(Path, arguments))
