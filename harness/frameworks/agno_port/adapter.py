"""The adapter for graphs that our engine runs: ported, native, an `AgnoWorkflow` or a `to_agno` export."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.seams import effects
from harness.capture.tape import Tape
from harness.errors import BadInput
from harness.formats.outcome import Unported
from harness.formats.trace import AGNO_PORT
from harness.frameworks import stores
from harness.frameworks.agno_port import probe
from harness.frameworks.agno_port.profiler import AgnoPortProfiler
from harness.frameworks.agno_port.targets import (
    ExportRunner,
    ExportTarget,
    WorkflowRunner,
    WorkflowTarget,
    is_export,
)
from harness.frameworks.function_tools import as_a_tool, recorded_tools
from harness.frameworks.graph_runner import GraphRunner
from harness.frameworks.langgraph import classes as langgraph
from harness.frameworks.names import ENGINE_PACKAGE, Frames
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
from harness.patching.registry import on_undo
from harness.patching.wrapping import Wrap, when_imported
from harness.versions import has_langgraph


class AgnoPortAdapter(Framework):
    name = AGNO_PORT
    waits_for: str | None = ENGINE_PACKAGE

    def __init__(self) -> None:
        self._export_wraps: dict[str, Wrap] = {}  # filled while the probe is installed

    def is_graph(self, thing: object) -> bool:
        if ENGINE_PACKAGE not in sys.modules:
            return False
        from agno_port import AgnoWorkflow, CompiledGraph

        return isinstance(thing, CompiledGraph | AgnoWorkflow) or is_export(thing)

    def runner(self, graph: Graph, frameworks: Sequence[Framework]) -> Runner:
        from agno_port import AgnoWorkflow, Command

        command = langgraph.Command if has_langgraph() else Command  # as the app's own callers would resume
        if isinstance(graph, AgnoWorkflow):
            return WorkflowRunner(WorkflowTarget(graph), frameworks, command)
        if is_export(graph):
            return ExportRunner(ExportTarget(graph, self._export_wraps), frameworks, command)
        return GraphRunner(graph, frameworks, command)

    def callables(self, graph: Graph) -> Iterable[Any]:
        from agno_port import CompiledGraph, observing

        return observing.callables(graph) if isinstance(graph, CompiledGraph) else ()

    def context_schema(self, graph: Graph) -> type | None:
        from agno_port import observing

        schema: type | None = observing.context_schema(graph)
        return schema

    def frames(self) -> Frames:
        from agno_port import observing

        return Frames(
            loops=(observing.RUNTIME_PACKAGE,),
            reducers=(observing.REDUCING_MODULE,),
            state_builders=(observing.BUILDING_STATE,),
        )

    def observe(self, observer: Observer, scheduling: Scheduling | None) -> None:
        probe.observe(observer)
        self._export_wraps.update(probe.export_wrappers(observer))
        on_undo(self._export_wraps.clear)
        stores.observe(_store_classes(), observer)

    def record(self, recorder: Recorder) -> None:
        from agno_port import Runtime, interrupt, observing
        from harness.frameworks.agno_port import savers

        def watched(send: Callable[..., None]) -> Callable[..., None]:
            return lambda scope, writes: effects.send_watched(
                recorder, functools.partial(send, scope), writes
            )

        effects.watch_writers(recorder, Runtime)
        effects.watch_interrupts(recorder, interrupt)
        on_undo(observing.wrap_task_writes(watched))
        savers.leave_unrecorded(recorder)

    def record_storage(self, recorder: Recorder, threads: SavedThreads) -> None:
        from harness.frameworks.agno_port import savers

        savers.record(threads)
        stores.record(_store_classes(), recorder)

    def replay(self, replay: Replay) -> None:
        from agno_port import get_config, get_stream_writer, interrupt
        from harness.frameworks.agno_port import savers

        savers.replay(replay)
        stores.replay(_store_classes(), replay.tape)
        if replay.is_port:
            _answer_function_tools(replay.player)
        effects.answer_in_turns(replay.player, replay.player.calls, interrupt)
        if not has_langgraph():
            replay.player.repeat_effects_with(effects.TaskFunctions(get_stream_writer, get_config, interrupt))

    def watch_runs(self, recorder: Recorder, watcher: RunWatcher) -> None:
        from agno_port import observing

        on_undo(observing.watch_compiling(watcher.compiled))
        on_undo(observing.watch_threads(watcher.loaded, watcher.saved))
        stores.record_each_run(_store_classes(), recorder)

    def share_stores(self, tape: Tape, *, is_live: bool) -> None:
        stores.share(_store_classes(), tape, is_live=is_live)

    def identities(self, graph: Graph) -> Iterable[object]:
        from agno_port import AgnoWorkflow, CompiledGraph, observing

        graph = observing.graph_of(graph) if isinstance(graph, AgnoWorkflow) else graph
        if not isinstance(graph, CompiledGraph):
            return ()
        return filter(None, (observing.identity(graph), getattr(graph, "builder", None)))

    def saver_with(self, graph: Graph, checkpoints: Sequence[dict[str, Any]]) -> Saver | None:
        if not (self.is_graph(graph) and "schedule" in checkpoints[0]):
            return None
        from agno_port import observing

        return observing.saver_with(graph, checkpoints)

    def take_over(self) -> None:
        from agno_port import takeover

        takeover()

    def overlap(self, plan: str | None) -> None:
        from agno_port import observing

        on_undo(observing.overlap_graphs(plan, lambda error: BadInput(str(error))))

    def leave_to_langgraph(self, unported: Unported) -> None:
        from harness.frameworks.agno_port import unporting

        unporting.install(unported)

    def empty_saver(self, graph: Graph) -> Saver:
        from agno_port.checkpoint import InMemorySaver

        return InMemorySaver()

    def store_factory(self, index: dict[str, Any] | None) -> Callable[[], Store]:
        from agno_port.store import InMemoryStore

        settings: Any = index
        if index:
            settings = index | {"embed": InMemoryStore(index=settings).embeddings}
        return functools.partial(InMemoryStore, index=settings)

    def copy_of_store(self, store: Store) -> Store | None:
        from agno_port import observing
        from agno_port.store import InMemoryStore

        return observing.copy_of_store(store) if isinstance(store, InMemoryStore) else None

    def empty_cache(self, cache: Cache) -> Cache:
        from agno_port.cache import InMemoryCache

        return InMemoryCache()

    def profiler(self) -> Profiler:
        return AgnoPortProfiler()


def _answer_function_tools(player: Player) -> None:
    """An `AgnoToolExecutor` may get a plain function where the original has a LangChain tool."""
    from agno_port import observing

    def wrap(name: str, function: Callable[..., Any], offered: list[str]) -> Callable[..., Any]:
        is_recorded = name in player.derived(recorded_tools)
        return as_a_tool(player, name, function, offered) if is_recorded else function

    when_imported(observing.FUNCTION_TOOL_MODULE, lambda _: on_undo(observing.wrap_function_tools(wrap)))


def _store_classes() -> stores.StoreClasses:
    from agno_port.store import BaseStore, InMemoryStore, Item, SearchItem

    return stores.StoreClasses(BaseStore, InMemoryStore, Item, SearchItem)
