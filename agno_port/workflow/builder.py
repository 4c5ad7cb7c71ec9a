"""The workflow that users build and run."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, Generic, Self

from agno_port.checkpoint.codec.copies import detached
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START
from agno_port.graph.actions import Action
from agno_port.graph.blueprint import Blueprint
from agno_port.graph.builder import GraphBuilder
from agno_port.graph.plan import Plan
from agno_port.results import INTERRUPT
from agno_port.runtime.streaming.events import StreamMode
from agno_port.workflow import blocking
from agno_port.workflow.concurrency import LockRequest
from agno_port.workflow.feed import CHUNK
from agno_port.workflow.field_copies import FieldCopier
from agno_port.workflow.listeners import call_quietly
from agno_port.workflow.manager import AgnoStateManager, State
from agno_port.workflow.nesting import as_node
from agno_port.workflow.nodes import node_action, plain_action
from agno_port.workflow.run import WorkflowRun, current_run, enclosing_runs
from agno_port.workflow.state_owner import ManagedState


class AgnoWorkflow(Generic[State]):
    """Nodes and edges over a managed state.

    Given a manager, each run goes on from that manager's state. Given a class, each starts afresh.

    Runs on one manager take turns, so a node cannot invoke a workflow on the manager of its own run. If an
    asyncio task or a thread starts a run while it is still reading another on the same manager, the earlier
    run is stopped.

    A node may edit its state and return it. The fields that it changed then replace whatever others have
    written meanwhile. The exception is a list whose reducer is `operator.add` or `add_messages`: items that
    the node only appended to it are appended.

    A node that is a generator waits for the reader at each chunk. A writer from `get_stream_writer()` never
    waits, so its chunks pile up in memory if the reader is slow.
    """

    def __init__(
        self,
        state_manager: AgnoStateManager[State] | type[State] | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        max_concurrency: int = 16,
        name: str | None = None,
    ) -> None:
        _require_positive("max_concurrency", max_concurrency)
        self._use(state_manager)
        self.name, self.max_concurrency = name or "AgnoWorkflow", max_concurrency
        self.labels = dict(labels or {})
        self.node_timings: dict[str, float] = {}
        self._graph = GraphBuilder(
            dict
        )  # it checks the structure; `_blueprint` adds the state and the actions
        self._actions: dict[str, Action] = {}
        self._progress_callbacks: list[Callable[[str], Any]] = []

    @property
    def state_manager(self) -> AgnoStateManager[State]:
        """Within a run, that run's; elsewhere, that of the run that started last."""
        return next((one.manager for one in enclosing_runs() if one.workflow is self), self._manager)

    @state_manager.setter
    def state_manager(self, manager: AgnoStateManager[State]) -> None:
        self._use(manager)

    def add_node(
        self,
        name: str,
        fn: Any,
        *,
        label: str | None = None,
        retry_policy: Any = None,
        timeout: Any = None,
        defer: bool = False,
    ) -> Self:
        """`fn` takes the state. It may be sync, async, a generator, a Runnable or a workflow."""
        if not isinstance(name, str) or name in (CHUNK, INTERRUPT):
            raise ValueError(f"A node needs a name of its own, got {name!r}")
        action = as_node(fn) if isinstance(fn, AgnoWorkflow) else plain_action(fn)
        self._graph.add_node(name, lambda _: None, retry_policy=retry_policy, timeout=timeout, defer=defer)
        self._actions[name] = action
        if label is not None:
            self.labels[name] = label
        return self._changed()

    def add_edge(self, source: str | Sequence[str], target: str) -> Self:
        """Run `target` after `source`; given several, after all of them."""
        self._graph.add_edge(source, target)
        return self._changed()

    def add_conditional_edges(
        self, source: str, path: Any, path_map: dict[Hashable, str] | list[str] | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says, translated through `path_map`."""
        self._graph.add_conditional_edges(source, path, path_map)
        return self._changed()

    def set_entry_point(self, name: str) -> Self:
        return self.add_edge(START, name)

    def set_finish_point(self, name: str) -> Self:
        return self.add_edge(name, END)

    def add_progress_callback(self, fn: Callable[[str], Any]) -> None:
        """`fn(label)`, sync or async, is called as each node starts."""
        self._progress_callbacks.append(fn)

    def compile(self) -> Self:
        """Check the graph. A run does that too, if it has not been done."""
        self._runnable()
        return self

    async def astream(
        self,
        initial_state: Any = None,
        max_steps: int | Mapping[str, Any] = 100,
        *,
        config: Mapping[str, Any] | None = None,
        context: Any = None,
        stream_mode: StreamMode | None = None,
        subgraphs: bool = False,
    ) -> AsyncGenerator[Any, None]:
        """Yield `{node: state}` after each node, chunks as they come, and last `{"__end__": state}`.

        With a `stream_mode`, yield a graph's events instead. As for a graph, the config may come second.
        """
        if isinstance(max_steps, Mapping):
            config, max_steps = max_steps, 100
        graph, options = self._runnable(), {"context": context}
        if stream_mode is not None:
            options |= {"stream_mode": stream_mode, "subgraphs": subgraphs, "output_keys": self._own_keys()}
        elif subgraphs:
            raise ValueError("subgraphs=True needs a stream_mode")
        run = await self._start_run(max_steps, config)
        execution = run.execute(graph, initial_state, self._config(config), **options)
        async with aclosing(run.stream(execution, stream_mode)) as events:
            async for event in events:
                yield event

    async def ainvoke(
        self,
        initial_state: Any = None,
        config: Mapping[str, Any] | None = None,
        *,
        max_steps: int = 100,
        context: Any = None,
    ) -> dict[str, Any]:
        """The final state as a dict. That of a paused run has its interrupts under `__interrupt__`."""
        graph, settings = self._runnable(), self._config(config)
        run = await self._start_run(max_steps, config)
        last = await run.execute(graph, initial_state, settings, context=context)
        state: dict[str, Any] = last[END] if END in last else run.state.store.shown() | last
        return state

    def stream(
        self,
        input: Any = None,
        config: Mapping[str, Any] | None = None,
        *,
        stream_mode: StreamMode | None = "updates",
        **options: Any,
    ) -> Generator[Any, None, None]:
        """A graph's events, in LangGraph's modes. The `options` are those of `astream`."""
        options |= {"stream_mode": stream_mode or "updates"} | ({} if config is None else {"config": config})
        return blocking.iterate(self.astream(input, **options))

    def invoke(
        self,
        input: Any = None,
        config: Mapping[str, Any] | None = None,
        *,
        stream_mode: StreamMode = "values",
        **options: Any,
    ) -> Any:
        """As on a graph: the final state without the manager's fields or, for another mode, all events."""
        if stream_mode != "values":
            return list(self.stream(input, config, stream_mode=stream_mode, **options))
        options |= {} if config is None else {"config": config}  # an override may not take one
        return self._manager._store.layout.own(blocking.wait_for(self.ainvoke(input, **options)))

    async def execute_parallel_nodes(
        self, names: Sequence[str], state: Any = None
    ) -> dict[str, dict[str, Any]]:
        """Run these nodes side by side, as one step. Returns the update of each.

        `state` is taken as a run's input is. A node of this workflow must give its own, and then the updates
        are only returned.
        """
        if isinstance(names, str) or any(name not in self._actions for name in names):
            raise ValueError(f"Expected a list of this workflow's nodes, got {names!r}")
        if not names:
            return {}
        step = dataclasses.replace(
            self._blueprint(follows_routes=False),
            edges={(START, name) for name in names},
            waiting_edges=set(),
            branches={},
        )
        step.nodes = {name: dataclasses.replace(step.nodes[name], defer=False) for name in names}
        graph = CompiledGraph(Plan(step), name=self.name)
        run = await self._start_run(1, None, goes_on=True, may_nest=state is not None)
        last = await run.execute(graph, {} if state is None else state, self._config(None))
        if INTERRUPT in last:
            raise RuntimeError("A node called interrupt(), which needs astream or ainvoke")
        updates: dict[str, dict[str, Any]] = {name: {} for name in names}
        for change in run.state.last_step:
            updates[change.node_name] |= detached(change.updates)
        return updates

    async def _start_run(
        self, max_steps: int, config: Any, *, goes_on: bool = False, may_nest: bool = False
    ) -> WorkflowRun:
        """A run that holds its manager's lock. With `goes_on`, it keeps the last run's state and timings.

        With `may_nest`, a run inside another on the same manager gets a manager of its own.
        """
        callers = enclosing_runs()
        # A node passes its own config on, and the limit in that is its graph's.
        max_steps = max_steps if callers else (config or {}).get("recursion_limit", max_steps)
        _require_positive("max_steps", max_steps)
        pool = ThreadPoolExecutor(self.max_concurrency, "agno-port-node")
        manager, request = self.state_manager, LockRequest()
        if self._starts_afresh and not goes_on:
            manager = self._lock_fresh_manager(request)
        elif any(caller.manager is manager for caller in callers):
            if not may_nest:
                raise RuntimeError("A node cannot start a run on the state manager that its own run is using")
            manager = AgnoStateManager(manager.state_class)
            manager._run_lock.try_acquire(request)
        else:
            await manager._run_lock.acquire(request)
        timings = dict(self.node_timings) if goes_on else {}
        if not any(caller.workflow is self for caller in callers):
            self.node_timings = timings
        state = ManagedState(manager._store, manager._listeners, max_steps)
        outer = callers[0] if callers else None
        return WorkflowRun(self, manager, request, state, pool, self._report_progress, timings, outer)

    def _use(self, given: AgnoStateManager[State] | type[State] | None) -> None:
        self._starts_afresh = not isinstance(given, AgnoStateManager)
        self._manager = given if isinstance(given, AgnoStateManager) else AgnoStateManager(given)
        self._compiled: CompiledGraph | None = None
        self._used_history: object = None  # that of the last run, which a reset replaces

    def _own_keys(self) -> list[str]:
        layout = self._manager._store.layout
        return list(layout.own(layout.channels))

    def _lock_fresh_manager(self, request: LockRequest) -> AgnoStateManager[State]:
        """The last manager, reset if a run has used it, or a new one if a run still does."""
        manager = self._manager
        if not manager._run_lock.try_acquire(request):
            listeners, manager = manager._listeners, AgnoStateManager(manager.state_class)
            manager._listeners = listeners
            manager._run_lock.try_acquire(request)
        elif manager._store.history is self._used_history:
            manager._store.reset()
        self._manager, self._used_history = manager, manager._store.history
        return manager

    def _config(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        return {"max_concurrency": self.max_concurrency, **(given or {})}

    async def _report_progress(self, node: str) -> None:
        for callback in tuple(self._progress_callbacks):
            await call_quietly(callback, self.labels.get(node, node))

    def _changed(self) -> Self:
        self._compiled = None
        return self

    def _runnable(self) -> CompiledGraph:
        if self._compiled is None:
            self._compiled = CompiledGraph(Plan(self._blueprint()), name=self.name)
        return self._compiled

    def _blueprint(self, *, follows_routes: bool = True) -> Blueprint:
        graph, layout = self._graph, self._manager._store.layout
        cls = layout.cls  # what nodes and routers get, whatever their annotations say
        return layout.blueprint(
            _copier_in_use,
            nodes={
                name: dataclasses.replace(
                    spec,
                    input_schema=cls,
                    action=node_action(name, self._actions[name], follows_routes=follows_routes),
                )
                for name, spec in graph.nodes.items()
            },
            edges=graph.edges,
            waiting_edges=graph.waiting_edges,
            branches={
                source: {name: dataclasses.replace(one, input_schema=cls) for name, one in routers.items()}
                for source, routers in graph.branches.items()
            },
        )


class ConcurrentAgnoWorkflow(AgnoWorkflow[State]):
    """Another name for `AgnoWorkflow`, which has `execute_parallel_nodes` already."""


def _copier_in_use() -> FieldCopier:
    """Reading a thread builds its nodes' inputs too, outside any run."""
    return run.state.store.copier if (run := current_run.get(None)) else FieldCopier()


def _require_positive(name: str, value: Any) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(f"{name} must be a whole number from 1, got {value!r}")
