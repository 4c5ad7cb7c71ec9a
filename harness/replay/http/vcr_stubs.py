"""Loading one of vcrpy's stubs without the rest of it."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
import threading
from typing import Any

_loading = threading.Lock()


@functools.cache
def load(name: str) -> Any:
    """`import vcr` also imports every client that it can patch, aiohttp and botocore among them."""
    with _loading:
        if "vcr" in sys.modules:
            return importlib.import_module(f"vcr.stubs.{name}")
        spec = importlib.util.find_spec("vcr")
        if spec is None:
            raise ModuleNotFoundError("No module named 'vcr'; install vcrpy")
        sys.modules["vcr"] = importlib.util.module_from_spec(spec)  # its `__init__` is not run
        try:
            return importlib.import_module(f"vcr.stubs.{name}")
        finally:  # so that the app can import the whole of it
            for module in [module for module in list(sys.modules) if module.partition(".")[0] == "vcr"]:
                del sys.modules[module]
