"""The profilers of the frameworks that this process has loaded."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from harness.frameworks import adapters
from harness.frameworks.protocol import Framework, Graph, Profiler, Saver

_PROFILERS = {framework.name: framework.profiler() for framework in adapters.FRAMEWORKS}


def _profiler(framework: Framework) -> Profiler | None:
    return _PROFILERS[framework.name]


def when_loaded(action: Callable[[Profiler], object]) -> None:
    def act(framework: Framework) -> None:
        if profiler := _profiler(framework):
            action(profiler)

    adapters.when_loaded(act)


def of_graph(graph: Graph) -> Profiler:
    framework = adapters.framework_of(graph)
    profiler = _profiler(framework) if framework else None
    assert profiler is not None
    return profiler


def of_memory_saver(cls: type) -> Profiler | None:
    """None unless `cls` is a saver in memory."""
    loaded = (one for one in adapters.FRAMEWORKS if one.waits_for is None or one.waits_for in sys.modules)
    return next((one for one in map(_profiler, loaded) if one and one.is_memory_saver(cls)), None)


def threads_in(saver: Saver) -> list[Any]:
    profiler = of_memory_saver(type(saver))
    return profiler.threads_in(saver) if profiler else []
