"""The ways into our engine that measuring needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from harness.frameworks.agno_port.probe import borrowed_name
from harness.frameworks.langgraph import classes as langgraph
from harness.frameworks.langgraph.savers import is_sqlite
from harness.frameworks.protocol import Graph, NodeHooks, Profiler, Saver
from harness.frameworks.saved_threads import class_behind, standing_for
from harness.patching.registry import on_undo, patch
from harness.patching.wrapping import Wrap


class AgnoPortProfiler(Profiler):
    def __init__(self) -> None:
        # Unlike LangGraph's, our graphs do not keep their builder. A key is the id of the object in it.
        self._builders: dict[int, tuple[object, Any]] = {}

    def wrap_runs(self, wraps: Mapping[str, Wrap]) -> None:
        from agno_port import observing

        on_undo(observing.wrap_graph_methods(wraps))

    def wrap_task_calls(self, wrap: Wrap) -> None:
        from agno_port import observing

        on_undo(observing.wrap_task_calls(wrap))

    def wrap_nodes(self, graph: Graph, hooks: NodeHooks) -> None:
        from agno_port import observing

        for node, is_router, action in observing.actions(graph):
            if action.source is None or hooks.is_wrapped(action.func or action.afunc):
                continue
            if name := borrowed_name(action.source):
                hooks.note_borrowed(name, node)
            if str(getattr(action.afunc, "__module__", "")).startswith(observing.WORKFLOW_PACKAGE):
                hooks.note_engine_work()
            if hasattr(type(action.source), "ainvoke"):
                hooks.wrap_runnable(action.source, is_router)
                hooks.mark_as_wrapped(action.func or action.afunc)
            else:
                action.func = action.func and hooks.wrap(action.func, is_router)
                action.afunc = action.afunc and hooks.wrap_async(action.afunc, is_router)

    def watch_compiling(self, is_watching: Callable[[], bool]) -> None:
        from agno_port import observing

        def compiled(builder: Any, graph: Graph) -> None:
            if is_watching():
                identity = observing.identity(graph)
                self._builders[id(identity)] = identity, builder

        on_undo(observing.watch_compiling(compiled))

    def builder_of(self, graph: Graph) -> Any:
        from agno_port import observing

        noted = self._builders.get(id(observing.identity(graph)))
        return noted[1] if noted else getattr(graph, "builder", None)  # a ported graph has LangGraph's

    def compile_again(self, graph: Graph) -> Graph:
        from agno_port import port

        return port(self.builder_of(graph).compile())

    def watch_saving(self, before_write: Callable[[Any, Callable[[], int]], None]) -> None:
        from agno_port import observing

        on_undo(observing.watch_memory_writes(before_write))

    def durability(self, asked: str | None) -> str:
        return "exit" if asked == "exit" else "sync"

    def use_own_savers(self) -> bool:
        from agno_port import CompiledGraph
        from agno_port.checkpoint import InMemorySaver

        ours: dict[object, Saver] = {}

        def read(graph: Graph) -> Any:
            saver = vars(graph)["checkpointer"]
            kind = class_behind(saver)
            if langgraph.BaseCheckpointSaver not in kind.__mro__ or saver in ours.values():
                return saver
            # An app may open one database twice.
            key = saver if issubclass(kind, langgraph.InMemorySaver) else kind
            if key not in ours:
                ours[key] = standing_for(saver, InMemorySaver())
                ours[key].saves_unwritten_keys = is_sqlite(kind)
            return ours[key]

        def write(graph: Any, saver: Any) -> None:
            vars(graph)["checkpointer"] = saver

        patch(CompiledGraph, "checkpointer", property(read, write))
        return True

    def is_memory_saver(self, cls: type) -> bool:
        from agno_port.checkpoint import InMemorySaver

        return issubclass(cls, InMemorySaver)

    def threads_in(self, saver: Saver) -> list[Any]:
        return list(saver.list_threads())
