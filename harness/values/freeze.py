"""`freeze`, which turns a value into JSON data through the run's one cache. `freezer` says how."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.per_run import PerRun
from harness.values.freeze_cache import CachingFreezer
from harness.values.frozen import Frozen

_FREEZER = PerRun(CachingFreezer)


def freeze(value: Any) -> Frozen:
    """The result shares its parts with earlier ones, and they are kept until the run ends."""
    return _FREEZER.get().freeze(value)


def has_opaque(frozen: Frozen) -> bool:
    """Whether `freeze` has marked some part of this result as one that it could not read."""
    return _FREEZER.get().has_opaque(frozen)


@contextmanager
def forgetting() -> Iterator[None]:
    """What is frozen meanwhile, and the objects behind it, are not kept after the block."""
    kept, _FREEZER.of_process = _FREEZER.of_process, CachingFreezer()
    try:
        yield
    finally:
        _FREEZER.of_process = kept
