"""The bytes of a run's compiled graphs."""

from __future__ import annotations

import gc
import tracemalloc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from harness.measure import profilers
from harness.measure.node_hooks import NodeCall, NodeListener


class Graphs(NodeListener):
    """Compiles the graphs of a run once more, since the first time also pays for imports and caches."""

    def __init__(self) -> None:
        self._running: dict[int, Any] = {}
        self._is_noting = False
        profilers.when_loaded(lambda profiler: profiler.watch_compiling(lambda: self._is_noting))

    @contextmanager
    def noting_builders(self) -> Iterator[None]:
        self._is_noting = True
        try:
            yield
        finally:
            self._is_noting = False

    def graph(self, graph: Any, caller: NodeCall | None) -> AbstractContextManager[None]:
        self._running[id(self._builder_of(graph))] = graph
        return nullcontext()

    def size(self) -> int | None:
        """None if a graph has no builder."""
        graphs = list(self._running.values())
        if not graphs or any(self._builder_of(graph) is None for graph in graphs):
            return None
        gc.collect()
        tracemalloc.start()
        try:
            held = list(map(self._compiled_again, graphs))
            gc.collect()
            size = tracemalloc.get_traced_memory()[0]
            del held
            return size
        finally:
            tracemalloc.stop()

    def _builder_of(self, graph: Any) -> Any:
        return profilers.of_graph(graph).builder_of(graph)

    def _compiled_again(self, graph: Any) -> Any:
        return profilers.of_graph(graph).compile_again(graph)
