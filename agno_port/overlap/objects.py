"""Whose an object is, and of what sort."""

from __future__ import annotations

import functools
import io
import queue
import random
import re
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from agno_port.overlap import bystanders
from agno_port.overlap.lookup import base_names

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
_LISTENERS = {"BaseCallbackHandler", "BaseRateLimiter"}
_LISTENING_MODULES = ("logging", "loguru", "structlog", "asyncio.locks", "jinja2.utils")
_SEEDS = re.compile(rb"(random\.seed|set_seed|seed_everything)\(|random import .*\bseed\b")


def package_of(module: Any) -> str | None:
    """None for the engine's, LangChain's, an observer's and Python's own."""
    package = str(module).partition(".")[0]
    return (
        None if str(module).startswith(tuple(bystanders)) or package in sys.stdlib_module_names else package
    )


def is_the_apps(module: Any, file: str | None, homes: Collection[str | None]) -> bool:
    """`homes` are the packages of the nodes, which are the app's even if they are installed."""
    if (package := package_of(module)) is None:
        return False
    if file is None:
        variables = getattr(sys.modules.get(module), "__dict__", {})
        file = variables.get("__file__") or next(iter(variables.get("__path__", ())), "")
    return package in homes or not (file.startswith(_INSTALLED) or "site-packages" in file)


def is_a_bystanders(kind: type) -> bool:
    """The engine's or an observer's. A store, or one of LangChain's, may hold the app's data."""
    module = str(kind.__module__)
    return module.startswith(tuple(bystanders)) and not module.startswith(("lang", "agno_port.store"))


def is_a_model(kind: type) -> bool:
    """A plan lists its calls, and what lies behind them is part of them."""
    return not base_names(kind).isdisjoint(("BaseLanguageModel", "Embeddings"))


def is_a_listener(kind: type) -> bool:
    """It hears of calls, paces them or keeps compiled templates, and gives nothing to a result."""
    return not _LISTENERS.isdisjoint(base_names(kind)) or str(kind.__module__).startswith(_LISTENING_MODULES)


def is_used_up(value: Any, homes: Collection[str | None]) -> bool:
    """Whether each use changes what the next one gets, as with an iterator, a queue or a random generator."""
    kind, numpy = type(value), sys.modules.get("numpy.random.mtrand")
    if value is vars(random)["_inst"] or (numpy and value is numpy._rand):
        return _app_sets_a_seed(homes)  # or else one order is as random as another
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    if issubclass(kind, io.IOBase):
        with suppress(ValueError):  # it is closed
            return value is not sys.stdout and value is not sys.stderr and value.readable()
        return False
    is_a_queue = issubclass(kind, queue.Queue | queue.SimpleQueue) or kind.__module__ == "asyncio.queues"
    is_numpys = str(kind.__module__).startswith("numpy.random") and kind.__name__ in (
        "Generator",
        "RandomState",
    )
    return is_a_queue or is_numpys or hasattr(kind, "__next__")


def _app_sets_a_seed(homes: Collection[str | None]) -> bool:
    files = (
        (name, getattr(module, "__dict__", {}).get("__file__")) for name, module in sys.modules.copy().items()
    )
    return any(file and is_the_apps(name, file, homes) and _sets_a_seed(file) for name, file in files)


@functools.cache
def _sets_a_seed(file: str) -> bool:
    with suppress(OSError):
        return bool(_SEEDS.search(Path(file).read_bytes()))
    return False
