"""The judge's probes in a process that lives on: installed for one run, and taken out again."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from agno_port.compiled import CompiledGraph
from agno_port.errors import UnsupportedFeatureError
from agno_port.runtime.machine import Machine
from agno_port.runtime.run import Run
from harness.frameworks import store_writes
from harness.frameworks.agno_port import probe as on_agno_port
from harness.frameworks.agno_port.exports import ExportTarget
from harness.frameworks.langgraph import classes
from harness.frameworks.langgraph import probe as on_langgraph
from harness.observe.observer import Observer
from harness.patching import threads
from harness.values import freeze
from harness.versions import has_langgraph

_PROBED: list[type] = [CompiledGraph, Run, Machine, UnsupportedFeatureError, classes.Pregel]
_PROBED += [ExportTarget, threading.Thread, ThreadPoolExecutor]
if has_langgraph():
    from langgraph.pregel._loop import PregelLoop

    _PROBED.append(PregelLoop)

_ABSENT = object()
_in_use = threading.Lock()


@contextmanager
def observing() -> Iterator[Observer]:
    if not _in_use.acquire(blocking=False):
        raise RuntimeError("parity assertions watch the whole process, so run them one after another")
    with ExitStack() as undo:
        undo.callback(_in_use.release)
        undo.enter_context(patch.object(threads, "_carried", {}))
        undo.enter_context(patch.object(store_writes, "_observers", []))
        undo.enter_context(patch.object(freeze, "_FREEZER", freeze.Freezer()))  # it keeps all that it sees
        before = {cls: dict(vars(cls)) for cls in (*_PROBED, *_store_classes())}
        undo.callback(_unwatch_new_stores, set(before))
        observer = Observer()
        try:
            for probe in (on_langgraph, on_agno_port, store_writes):
                probe.observe(observer)
        finally:
            # Only what the probes changed: a patch that a node makes is the node's business.
            for cls, members in before.items():
                for name, member in vars(cls).items():
                    if member is not (original := members.get(name, _ABSENT)):
                        undo.callback(_put_back, cls, name, original)
        yield observer


def _put_back(cls: type, name: str, original: Any) -> None:
    if original is _ABSENT:
        delattr(cls, name)
    else:
        setattr(cls, name, original)


def _store_classes() -> set[type]:
    found: list[type] = [*store_writes.BASES, classes.AsyncBatchedBaseStore]
    for cls in found:
        found += cls.__subclasses__()
    return set(found)


def _unwatch_new_stores(known: set[type]) -> None:
    """Those defined during the run, as by a late import."""
    for cls in _store_classes() - known:
        for name, member in list(vars(cls).items()):
            if getattr(member, "__globals__", None) is vars(store_writes):
                setattr(cls, name, member.__wrapped__)
