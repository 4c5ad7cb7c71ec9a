"""Run by path to start a child: `python -P bootstrap.py MODULE ARGUMENT...`.

It imports these very packages, whatever else of the same name the user's paths may offer.
"""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    module, *arguments = globals().get("COMMAND") or sys.argv[1:]  # given by `runpy` in a running process
    home = str(Path(__file__).resolve().parents[2])
    sys.path.insert(0, home)
    for package in ("harness", "agno_port"):
        importlib.import_module(package)
    sys.path.remove(home)
    importlib.import_module("harness.isolation.file_calls").install()
    importlib.import_module(module).main(*map(Path, arguments))
