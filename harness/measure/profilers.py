"""The profilers of the frameworks that this process has loaded."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from harness.frameworks import adapters
from harness.frameworks.protocol import Framework, Graph, Profiler, Saver


@functools.cache
def _profiler(framework: Framework) -> Profiler | None:
    return framework.profiler()


def when_loaded(action: Callable[[Profiler], object]) -> None:
    adapters.when_loaded(lambda framework: (profiler := _profiler(framework)) and action(profiler))


def of_graph(graph: Graph) -> Profiler:
    profiler = _profiler(adapters.framework_of(graph))
    assert profiler is not None
    return profiler


def of_memory_saver(cls: type) -> Profiler | None:
    """None unless `cls` is a saver in memory."""
    loaded = (one for one in adapters.FRAMEWORKS if one.waits_for is None or one.waits_for in sys.modules)
    return next((one for one in map(_profiler, loaded) if one and one.is_memory_saver(cls)), None)


def threads_in(saver: Saver) -> list[Any]:
    profiler = of_memory_saver(type(saver))
    return profiler.threads_in(saver) if profiler else []
