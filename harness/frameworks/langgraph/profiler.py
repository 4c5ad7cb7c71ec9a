"""The ways into LangGraph that measuring needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables.config import run_in_executor

from harness.formats.trace import ENTRY
from harness.frameworks.langgraph import edges, probe, savers
from harness.frameworks.langgraph.classes import InMemorySaver
from harness.frameworks.protocol import Graph, NodeHooks, Profiler, Saver
from harness.frameworks.saved_threads import class_behind
from harness.patching.wrapping import Wrap, wrap_method
from harness.versions import has_langgraph, has_langgraph_storage

_DISCARDED = "_agno_port_discarded_bytes"  # that a lent saver has serialised only to be measured


class LangGraphProfiler(Profiler):
    def wrap_runs(self, wraps: Mapping[str, Wrap]) -> None:
        if has_langgraph():
            probe.wrap_runs(wraps)

    def wrap_task_calls(self, wrap: Wrap) -> None:
        if has_langgraph():
            probe.wrap_task_calls(wrap)

    def wrap_nodes(self, graph: Graph, hooks: NodeHooks) -> None:
        # The graph's copies share its nodes, so the first node stands for them all.
        if hooks.is_wrapped(first := next(iter(graph.nodes.values()))):
            return
        hooks.mark_as_wrapped(first)
        from langgraph._internal._runnable import RunnableCallable

        things = [(node.bound, False) for name, node in graph.nodes.items() if name != ENTRY]
        for thing, is_router in (*things, *((router, True) for router in edges.routers(graph))):
            if type(thing) is not RunnableCallable or thing.kwargs:
                hooks.wrap_runnable(thing, is_router)
            elif not hooks.is_wrapped(thing.func or thing.afunc):
                thing.func = thing.func and hooks.wrap(thing.func, is_router)
                if getattr(thing.afunc, "func", None) is run_in_executor:  # the hop is LangGraph's work
                    thing.afunc = functools.partial(run_in_executor, None, thing.func)
                else:
                    thing.afunc = thing.afunc and hooks.wrap_async(thing.afunc, is_router)

    def builder_of(self, graph: Graph) -> Any:
        return getattr(graph, "builder", None)

    def compile_again(self, graph: Graph) -> Graph:
        return graph.builder.compile()

    def watch_saving(self, before_write: Callable[[Any, Callable[[], int]], None]) -> None:
        def write(original: Callable[..., Any], saver: Saver, /, *args: Any, **kwargs: Any) -> Any:
            before_write(saver, functools.partial(_bytes_saved, saver))
            return original(saver, *args, **kwargs)

        if has_langgraph_storage():
            wrap_method(InMemorySaver, "put", write)
            wrap_method(InMemorySaver, "put_writes", write)

    def serialise_as_the_apps_saver(self) -> None:
        def put(original: Callable[..., Any], saver: Any, /, *args: Any, **kwargs: Any) -> Any:
            if savers.is_sqlite(class_behind(saver)):
                given = dict(zip(("config", "checkpoint", "metadata", "new_versions"), args, strict=False))
                given |= kwargs
                unwritten = savers.serialise_unwritten(saver, given["checkpoint"], given["new_versions"])
                vars(saver)[_DISCARDED] = vars(saver).get(_DISCARDED, 0) + _bytes_in(unwritten)
            return original(saver, *args, **kwargs)

        if has_langgraph_storage():
            wrap_method(InMemorySaver, "put", put)

    def durability(self, asked: str | None) -> str:
        return asked or "async"

    def is_memory_saver(self, cls: type) -> bool:
        return has_langgraph_storage() and issubclass(cls, InMemorySaver)

    def threads_in(self, saver: Saver) -> list[Any]:
        return list(saver.storage)


def _bytes_saved(saver: Saver) -> int:
    held = [saver.storage, saver.writes, saver.blobs, getattr(saver, "unwritten", ())]
    return _bytes_in(held) + int(vars(saver).get(_DISCARDED, 0))


def _bytes_in(value: Any) -> int:
    if isinstance(value, dict):
        return _bytes_in(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes | bytearray) else 0
