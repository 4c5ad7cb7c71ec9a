"""Reaching every subclass of a base class, present and future."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def on_subclasses(base: Any, visit: Callable[[Any], object]) -> None:
    earlier = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        (earlier.__get__(None, cls) if earlier else super(base, cls).__init_subclass__)(**options)
        visit(cls)

    base.__init_subclass__ = classmethod(on_subclass)
    present = list(base.__subclasses__())
    for cls in present:
        present += [subclass for subclass in cls.__subclasses__() if subclass not in present]
        visit(cls)
