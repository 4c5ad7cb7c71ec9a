"""Importing one module as soon as another has been, without importing that one ourselves."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

_followers: dict[str, str] = {}


def import_after(module: str, follower: str) -> None:
    if module in sys.modules:
        import_module(follower)
        return
    if not _followers:
        sys.meta_path.insert(0, _Finder())
    _followers[module] = follower


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _followers:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        import_module(_followers[module.__name__])
