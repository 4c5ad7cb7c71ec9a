"""Keeping the garbage collector out of work that makes many containers and no garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Every 700 new containers start a collection, and those that survive two bring on a full one.

    In rebuilding a long chat that costs several times the work itself. The block must not wait for anything.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
