"""`freeze`, which turns a value into JSON data through the process's one cache. `freezer` says how."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.values.freeze_cache import CachingFreezer
from harness.values.frozen import Frozen

_FREEZER = CachingFreezer()


def freeze(value: Any) -> Frozen:
    """The result shares its parts with earlier ones, and they are kept until the process ends."""
    return _FREEZER.freeze(value)


def has_opaque(frozen: Frozen) -> bool:
    """Whether `freeze` has marked some part of this result as one that it could not read."""
    return _FREEZER.has_opaque(frozen)


@contextmanager
def forgetting() -> Iterator[None]:
    """What is frozen meanwhile, and the objects behind it, are not kept after the block."""
    global _FREEZER
    kept, _FREEZER = _FREEZER, CachingFreezer()
    try:
        yield
    finally:
        _FREEZER = kept
