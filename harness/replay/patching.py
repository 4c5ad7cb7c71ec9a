"""Wrapping a method on every subclass of a LangChain base class, present and future.

The objects keep their own classes, and the wrappers sit below the base class's callbacks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]


def wrap_in_subclasses(base: Any, wraps: Mapping[str, Wrap]) -> None:
    wrappers: set[Any] = set()

    def patch(cls: Any) -> None:
        for name, wrap in wraps.items():
            method = getattr(cls, name)
            # An inherited default stays as it is: LangChain tells what a class can do by its overrides.
            if method is not getattr(base, name) and method not in wrappers:
                wrapper = functools.wraps(method)(wrap(method))
                wrappers.add(wrapper)
                setattr(cls, name, wrapper)
        for subclass in cls.__subclasses__():
            patch(subclass)

    def on_subclass(cls: Any, /, **options: Any) -> None:
        inherited.__func__(cls, **options)
        patch(cls)

    inherited = base.__pydantic_init_subclass__
    base.__pydantic_init_subclass__ = classmethod(on_subclass)
    patch(base)
