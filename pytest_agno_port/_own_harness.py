"""Reaching our `harness` from a process in which that name may belong to the user's project."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util
from pathlib import Path
from types import ModuleType

_NAME = "harness"
_OURS = Path(__file__).resolve().parents[1] / _NAME / "__init__.py"

_set_aside: dict[str, ModuleType] = {}


@contextmanager
def own_harness() -> Iterator[ModuleType]:
    """Inside the block `harness` is ours. Afterwards the name is as it was, taken or free."""
    file = getattr(sys.modules.get(_NAME), "__file__", None)
    if not _set_aside and file and Path(file).resolve() == _OURS:
        yield sys.modules[_NAME]
        return
    theirs = _take_out()
    sys.modules.update(_set_aside)
    try:
        yield sys.modules.get(_NAME) or _load()
    finally:
        _set_aside.update(_take_out())
        sys.modules.update(theirs)


def _take_out() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == _NAME}


def _load() -> ModuleType:
    spec = util.spec_from_file_location(_NAME, _OURS)
    assert spec is not None and spec.loader is not None
    module = sys.modules[_NAME] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
