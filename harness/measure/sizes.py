"""The bytes of a run's compiled graphs, and of its checkpoints."""

from __future__ import annotations

import gc
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import agno_port
from agno_port.checkpoint.backends.memory import MemoryBackend
from agno_port.compiled import CompiledGraph
from harness.frameworks.langgraph.classes import InMemorySaver
from harness.measure.bodies import Body, Probe
from harness.versions import has_langgraph_storage


class Graphs(Probe):
    """Compiles the graphs of a run once more, since the first time also pays for imports and caches."""

    def __init__(self) -> None:
        self._builders: dict[int, tuple[Any, Any]] = {}  # by the id of the plan, which is kept with it
        self._running: dict[int, Any] = {}

    @contextmanager
    def noting_builders(self) -> Iterator[None]:
        """Unlike LangGraph's, our graphs do not keep their builder."""
        compile = agno_port.StateGraph.compile

        def noted(builder: Any, *args: Any, **options: Any) -> Any:
            graph = compile(builder, *args, **options)
            self._builders[id(graph._plan)] = builder, graph._plan
            return graph

        with patch.object(agno_port.StateGraph, "compile", noted):
            yield

    def graph(self, graph: Any, caller: Body | None) -> AbstractContextManager[None]:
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
        if isinstance(graph, CompiledGraph) and id(graph._plan) in self._builders:
            return self._builders[id(graph._plan)][0]
        return getattr(graph, "builder", None)

    def _compiled_again(self, graph: Any) -> Any:
        again = self._builder_of(graph).compile()
        is_unported = isinstance(graph, CompiledGraph) and not isinstance(again, CompiledGraph)
        return agno_port.port(again) if is_unported else again


def checkpoint_bytes(run: Callable[[], None]) -> int | None:
    """What `run` adds to its savers, serialised. In a replay every saver is one of these two kinds."""
    before: dict[int, tuple[Any, int]] = {}

    def noting(write: Callable[..., Any]) -> Callable[..., Any]:
        def noted(saver: Any, *args: Any, **options: Any) -> Any:
            if id(saver) not in before:
                before.setdefault(id(saver), (saver, _held_by(saver)))
            return write(saver, *args, **options)

        return noted

    writers = [(InMemorySaver, "put"), (InMemorySaver, "put_writes")] if has_langgraph_storage() else []
    with ExitStack() as stack:
        for cls, name in (*writers, (MemoryBackend, "write")):
            stack.enter_context(patch.object(cls, name, noting(getattr(cls, name))))
        run()
    return sum(_held_by(saver) - size for saver, size in before.values()) if before else None


def _held_by(saver: Any) -> int:
    if isinstance(saver, MemoryBackend):
        return sum(len(entry.data) for thread in saver.threads() for entry in saver.dump(thread)[1])
    return _bytes_in([saver.storage, saver.writes, saver.blobs])


def _bytes_in(value: Any) -> int:
    if isinstance(value, dict):
        return _bytes_in(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes | bytearray) else 0
