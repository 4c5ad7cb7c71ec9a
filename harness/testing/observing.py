"""The judge's probes in a process that lives on: installed for one run, and taken out again."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.frameworks import adapters
from harness.observe.observer import Observer
from harness.patching.registry import undoing
from harness.values.freeze import forgetting

_in_use = threading.Lock()


@contextmanager
def observing() -> Iterator[Observer]:
    if not _in_use.acquire(blocking=False):
        raise RuntimeError("parity assertions watch the whole process, so run them one after another")
    try:
        with undoing(), forgetting():
            adapters.observe(observer := Observer())
            yield observer
    finally:
        _in_use.release()
