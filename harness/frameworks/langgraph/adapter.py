"""The adapter for LangGraph. With LangGraph uninstalled it knows no graph, but may still know its savers."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.capture.recorder import Recorder
from harness.capture.seams.effects import answer_in_turns
from harness.capture.tape import Tape
from harness.formats.trace import LANGGRAPH
from harness.frameworks import saved_threads, stores
from harness.frameworks.graph_runner import GraphRunner
from harness.frameworks.langgraph import classes, edges, effects, probe, raced_saves, savers, self_test
from harness.frameworks.langgraph.profiler import LangGraphProfiler
from harness.frameworks.names import Frames
from harness.frameworks.protocol import (
    Cache,
    Framework,
    Graph,
    Profiler,
    Replay,
    Runner,
    RunWatcher,
    SavedThreads,
    Saver,
    Scheduling,
    Store,
)
from harness.observe.observer import Observer
from harness.patching.wrapping import wrap_method
from harness.versions import has_langgraph, has_langgraph_storage

_STORES = stores.StoreClasses(
    classes.BaseStore,
    classes.InMemoryStore,
    classes.Item,
    classes.SearchItem,
    (classes.AsyncBatchedBaseStore,),
)


class LangGraphAdapter(Framework):
    name = LANGGRAPH

    def is_graph(self, thing: object) -> bool:
        return _derives_from(thing, classes.Pregel)

    def runner(self, graph: Graph, frameworks: Sequence[Framework]) -> Runner:
        return GraphRunner(graph, frameworks, classes.Command)

    def callables(self, graph: Graph) -> Iterable[Any]:
        return [*(node.bound for node in graph.nodes.values()), *edges.routers(graph)]

    def context_schema(self, graph: Graph) -> type | None:
        schema: type | None = graph.context_schema
        return schema

    def frames(self) -> Frames:
        return Frames(
            loops=("langgraph.pregel",),
            reducers=("langgraph.channels",),
            state_builders=(("langgraph.graph.state", "_coerce_state"),),
        )

    def observe(self, observer: Observer, scheduling: Scheduling | None) -> None:
        if has_langgraph():
            probe.observe(observer)
        stores.observe(_STORES, observer)
        saved_threads.watch_deletions(observer, classes.BaseCheckpointSaver, *saved_threads.DELETIONS)

    def self_test(self, observer: Observer) -> str | None:
        return self_test.fault(observer) if has_langgraph() else None

    def record(self, recorder: Recorder) -> None:
        if has_langgraph():
            effects.watch(recorder)

    def record_storage(self, recorder: Recorder, threads: SavedThreads) -> None:
        savers.record(recorder, threads)
        stores.record(_STORES, recorder)
        if has_langgraph():
            raced_saves.record(recorder, recorder.raced_reads)

    def replay(self, replay: Replay) -> None:
        savers.replay(replay)
        raced_saves.replay(replay)
        stores.replay(_STORES, replay.tape)
        if has_langgraph():
            replay.player.repeat_effects_with(functions := effects.task_functions())
            answer_in_turns(replay.player, replay.player.calls, functions.interrupt)

    def watch_runs(self, recorder: Recorder, watcher: RunWatcher) -> None:
        def compile(original: Callable[..., Graph], builder: Any, /, *args: Any, **options: Any) -> Graph:
            watcher.compiled(builder, graph := original(builder, *args, **options))
            return graph

        savers.watch(recorder, watcher)
        stores.record_each_run(_STORES, recorder)
        if has_langgraph():
            from langgraph.graph.state import StateGraph

            wrap_method(StateGraph, "compile", compile)

    def share_stores(self, tape: Tape, *, is_live: bool) -> None:
        stores.share(_STORES, tape, is_live=is_live)

    def identities(self, graph: Graph) -> Iterable[object]:
        return [graph.builder] if hasattr(graph, "builder") else graph.nodes.values()

    def saver_with(self, graph: Graph, checkpoints: Sequence[dict[str, Any]]) -> Saver | None:
        if not (has_langgraph_storage() and "checkpoint" in checkpoints[0]):
            return None
        saver = classes.InMemorySaver(serde=getattr(graph.checkpointer, "serde", None))
        for checkpoint in checkpoints:
            savers.put(saver, **checkpoint)
        return saver

    def empty_saver(self, graph: Graph) -> Saver | None:
        if isinstance(graph.checkpointer, classes.BaseCheckpointSaver):
            return classes.InMemorySaver(serde=graph.checkpointer.serde)
        from langchain_core.runnables import Runnable

        # A ported graph counts as LangGraph's here, so that both sides are lent the same kind. A native one
        # passes for a Pregel too, but is a Runnable only by registration.
        is_langgraphs = any(
            isinstance(one, classes.Pregel) and _derives_from(one, Runnable)
            for one in (graph, getattr(graph, "bound", None))
        )
        has_none = isinstance(graph.checkpointer, bool | None)
        return classes.InMemorySaver() if is_langgraphs and has_none else None

    def store_factory(self, index: dict[str, Any] | None) -> Callable[[], Store] | None:
        if not has_langgraph():
            return None
        from langchain_core.embeddings import Embeddings
        from langgraph.store.base.embed import ensure_embeddings

        if index and not (isinstance(index["embed"], str | Embeddings) or callable(index["embed"])):
            # LangGraph would take it for a function, and fail only at the first search.
            raise ValueError(
                "An index needs `embed`: an Embeddings object, a 'provider:model' name or a function"
            )
        settings: Any = index and index | {"embed": ensure_embeddings(index["embed"])}
        return functools.partial(classes.InMemoryStore, index=settings)

    def server_runtime(self, store: Store, context: Any, is_for_a_run: bool) -> Any:
        try:
            from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime
        except ImportError:
            return None
        if is_for_a_run:
            return _ExecutionRuntime(access_context="threads.create_run", store=store, context=context)
        return _ReadRuntime(access_context="assistants.read", store=store)

    def copy_of_store(self, store: Store) -> Store | None:
        if not _derives_from(store, classes.InMemoryStore):
            return None
        duplicate = copy.copy(store)  # with the same embeddings
        duplicate._data, duplicate._vectors = copy.deepcopy((store._data, store._vectors))
        return duplicate

    def empty_cache(self, cache: Cache) -> Cache | None:
        return classes.InMemoryCache(serde=cache.serde) if _derives_from(cache, classes.BaseCache) else None

    def profiler(self) -> Profiler:
        return LangGraphProfiler()


def _derives_from(thing: object, cls: type) -> bool:
    """Unlike `isinstance`, false for our engine's objects, which register with LangGraph's classes."""
    return cls in type(thing).__mro__
