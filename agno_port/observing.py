"""The hook through which a tool, such as the judge, watches the engine. It is not part of the public API.

`set_observer` installs one observer for the process. Every run reports to it, on the thread or
asyncio task that drives the run. Each step has three moments, at which none of its nodes is running: its
tasks are due, their writes are about to apply, and the state is committed. A step that fails or is
interrupted has only the first. The reports come from `Run`, which all drivers go through.

An observer is handed the engine's live values, so it must copy what it wants to keep and change nothing.
What it raises ends the run.

The rest of this module describes a graph, names the engine's stack frames, and lets a tool come between the
app and a graph's methods or a saver's database. With these, a tool needs no private attribute and no module
name of the engine's. Each function that changes the engine returns the function that undoes the change.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from agno_port import errors, runtime, sync_async, workflow
from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.backends.memory import MemoryBackend
from agno_port.checkpoint.log import saver as savers
from agno_port.checkpoint.log.durable_log import DurableLog
from agno_port.checkpoint.log.session import Session
from agno_port.checkpoint.memory import InMemorySaver
from agno_port.checkpoint.records import CALLER, Checkpoint, Schedule, TaskName, TaskRecord
from agno_port.checkpoint.saver import StatePlan
from agno_port.compiled import CompiledGraph
from agno_port.graph.actions import Action
from agno_port.graph.plan import Plan, Reader
from agno_port.runtime import execution
from agno_port.runtime import run as runs
from agno_port.runtime.context import StreamWriter
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.task import Task
from agno_port.state import channels
from agno_port.state_graph import StateGraph
from agno_port.store import InMemoryStore
from agno_port.workflow.builder import AgnoWorkflow
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.state import BOOKKEEPING, AgnoState
from agno_port.workflow.state_owner import ManagedState

RUNTIME_PACKAGE: str = runtime.__name__  # its modules call nodes and routers
WORKFLOW_PACKAGE: str = workflow.__name__  # its modules wrap the nodes of an `AgnoWorkflow`
REDUCING_MODULE: str = channels.__name__  # it calls reducers
# The module and the function that call the state's class, to make a node's input.
BUILDING_STATE: tuple[str, str] = (Reader.read.__module__, Reader.read.__name__)
# Those that `port` needs. They import LangGraph, so they load on first use, unless a tool loads them ahead.
PORTING_MODULES = ("agno_port.bridges.langgraph.porting", "agno_port.bridges.langgraph.savers")
SQLITE_SAVER_MODULE = "agno_port.checkpoint.sqlite"  # which also loads on first use
FUNCTION_TOOL_MODULE = "agno_port.agents.function_tool"  # which `wrap_function_tools` imports

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
Undo = Callable[[], None]


class Observer(Protocol):
    """What the engine reports to."""

    def tasks_due(self, step: DueStep) -> None:
        """A step's tasks are about to run."""

    def about_to_commit(self) -> None:
        """The step's tasks have finished, and their writes apply next."""

    def committed(self, values: Mapping[str, Any]) -> None:
        """The writes have been applied. `values` is the new state."""

    def paused(self) -> None:
        """An interrupt ends the run. A nested run reports it too, before it passes the interrupt on."""

    def stage_starts(self, overlap_plan: str) -> Callable[[str, bool], None] | None:
        """A stage is about to start early, to the plan with this text. Return None to keep it in order.

        Otherwise the function is called in the context of each early task, with its node and whether it is
        only the rehearsal of a reset. The task is reported again, like any other, when it falls due.
        """

    def stage_discarded(self, entry: str, problem: str) -> None:
        """What a stage did early will not be used."""

    def refused(self, feature: str) -> None:
        """An `UnsupportedFeatureError` was made, which the app may yet swallow."""


class TaskInfo(NamedTuple):
    """A task as it is at this moment."""

    path: tuple[Any, ...]  # as in its config's `langgraph_path`
    node: str
    input: Any
    writes: Sequence[tuple[str, Any]]
    error: BaseException | None  # an interrupt or a handoff to the parent graph is no error
    interrupts: Sequence[Any]  # those that it raised in this run


class DueStep:
    """A step whose tasks are due. It stays valid until the run's next step is."""

    def __init__(self, run: runs.Run) -> None:
        self._run, self._tasks = run, run.machine.tasks
        self.number: int = run.machine.step

    def tasks(self) -> list[TaskInfo]:
        """All its tasks, finished or not. An error handler joins them when its node fails."""
        return [self._info(task) for task in self._tasks]

    @property
    def state_class(self) -> Any:
        return self._run.plan.state_schema

    @property
    def bookkeeping_keys(self) -> tuple[str, ...]:
        """The keys that a state manager keeps for itself, and that an `AgnoState` has for one."""
        if self._run.owner is not None:
            return self._run.owner.bookkeeping
        is_managed = isinstance(self.state_class, type) and issubclass(self.state_class, AgnoState)
        return tuple(BOOKKEEPING) if is_managed else ()

    @property
    def managed_defaults(self) -> Mapping[str, Any]:
        """The values that a state manager starts from. Empty for a plain graph."""
        return {} if self._run.owner is None else self._run.owner.defaults

    @property
    def is_workflow_stream(self) -> bool:
        """Whether `AgnoWorkflow.astream` started the run."""
        return self._run.owner is not None and self._run.owner.stream_writer is not None

    @property
    def is_workflow_node(self) -> bool:
        """Whether it is the run of a workflow that is a node of another."""
        return isinstance(self._run.owner, ManagedState) and self._run.owner.is_node

    def filled_in_defaults(self) -> dict[str, Any]:
        """What the dataclass or model of a node's input has filled in for keys that the state lacks."""
        values, found = self._run.machine.values, dict[str, Any]()
        for task in self._tasks:
            if task.node.reader.model and task.send_index is None and task.node is not self._run.plan.entry:
                for key in task.node.reader.keys:
                    if key not in values and key not in found and hasattr(task.input, key):
                        found[key] = getattr(task.input, key)
        return found

    def wrap_stream_writer(self, wrap: Callable[[StreamWriter], StreamWriter]) -> None:
        """Give nodes `wrap(writer)` as their stream writer, for the rest of the run."""
        self._run.wrap_stream_writer(wrap)

    def _info(self, task: Task) -> TaskInfo:
        kinds = self._run.interop
        error = None if isinstance(task.error, kinds.bubble_ups) else task.error
        interrupts = task.error.args[0] if isinstance(task.error, kinds.interrupts) else ()
        return TaskInfo(task.path, task.node.name, task.input, task.writes, error, interrupts)


class _Relay:
    """Passes a run's reports on, and keeps the run itself from the observer."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer

    def tasks_due(self, run: runs.Run) -> None:
        self.observer.tasks_due(DueStep(run))

    def about_to_commit(self) -> None:
        self.observer.about_to_commit()

    def committed(self, values: Mapping[str, Any]) -> None:
        self.observer.committed(values)

    def paused(self) -> None:
        self.observer.paused()

    def stage_starts(self, overlap_plan: str) -> Callable[[str, bool], None] | None:
        return self.observer.stage_starts(overlap_plan)

    def stage_discarded(self, entry: str, problem: str) -> None:
        self.observer.stage_discarded(entry, problem)


def set_observer(observer: Observer | None) -> Observer | None:
    """Install `observer`, or none. Returns the one that it replaces, so that the caller can put it back."""
    previous = runs.step_hook.observer if isinstance(runs.step_hook, _Relay) else None
    runs.step_hook = None if observer is None else _Relay(observer)
    errors.refusal_hook = None if observer is None else observer.refused
    return previous


def wrap_graph_methods(wraps: Mapping[str, Wrap]) -> Undo:
    """Put `wrap(method)` in place of each named method of every graph, such as `invoke`."""
    return _wrap_methods(CompiledGraph, wraps)


def overlap_graphs(path: str | None, refuse: Callable[[ValueError], Exception]) -> Undo:
    """Run each graph that the plan at `path` is meant for to that plan, and every other in order.

    A plan that the app names from now on is not read, so one that is missing or no longer fits does no harm.
    """
    from agno_port.overlap import stages

    load = stages.load

    @functools.cache
    def changed(plan: Plan) -> Plan:
        assert path is not None
        try:
            return overlap.applied_to(plan) if (overlap := load(path)).is_meant_for(plan) else plan
        except ValueError as error:
            raise refuse(error) from None

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        return lambda graph, /, *args, **kwargs: original(
            graph._changed({"_plan": changed(graph._plan)}), *args, **kwargs
        )

    undo_runs = _wrap_methods(CompiledGraph, {} if path is None else {"_new_run": wrap})
    undo_loading = _wrap_methods(stages, {"load": lambda _: lambda own: stages.OverlapPlan(own, b"")})

    def undo() -> None:
        undo_loading()
        undo_runs()

    return undo


def count_as_bystander(package: str) -> None:
    """An early task is stopped if the app reads the number of its step, but not if this package does."""
    from agno_port.overlap import bystanders

    if package not in bystanders:
        bystanders.append(package)


def wrap_task_writes(wrap: Wrap) -> Undo:
    """Wrap the method through which code inside a node writes to the state without returning."""
    return _wrap_methods(TaskScope, {"_write": wrap})


def wrap_task_calls(wrap: Wrap) -> Undo:
    """Wrap the function that starts a `@task` call. It takes the caller, the function and its arguments."""
    return _wrap_methods(execution, {"call_task": wrap})


def watch_compiling(compiled: Callable[[object, CompiledGraph], None]) -> Undo:
    """Report each graph that one of our builders compiles, after that builder."""

    def wrap(original: Callable[..., CompiledGraph]) -> Callable[..., CompiledGraph]:
        @functools.wraps(original)
        def compile(builder: object, /, *args: Any, **kwargs: Any) -> CompiledGraph:
            compiled(builder, graph := original(builder, *args, **kwargs))
            return graph

        return compile

    return _wrap_methods(StateGraph, {"compile": wrap})


def watch_memory_writes(before_write: Callable[[object, Callable[[], int]], None]) -> Undo:
    """Report each write to a saver in memory, with what holds the data and a function for its bytes."""

    def size_of(backend: MemoryBackend) -> int:
        return sum(len(entry.data) for thread in backend.threads() for entry in backend.dump(thread)[1])

    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def write(backend: MemoryBackend, /, *args: Any, **kwargs: Any) -> Any:
            before_write(backend, functools.partial(size_of, backend))
            return original(backend, *args, **kwargs)

        return write

    return _wrap_methods(MemoryBackend, {"write": wrap})


def watch_threads(
    loaded: Callable[[str, str, str, Callable[[], dict[str, Any]]], None],
    saved: Callable[[str, str, str], None],
) -> Undo:
    """Report each checkpoint that our savers load or save, by its thread, its namespace and its id.

    `loaded` also gets a function for the checkpoint as data, which `saver_with` takes.
    """

    def loading(original: Callable[..., Any]) -> Callable[..., Any]:
        async def load(log: DurableLog, checkpoint_id: str | None) -> Any:
            if (found := await original(log, checkpoint_id)) is not None:
                thread, namespace = log._session.thread, log._namespace
                place = {"thread_id": thread, "checkpoint_ns": namespace}
                loaded(thread, namespace, found.id, lambda: {"place": place, **_as_data(found)})
            return found

        return load

    def appending(original: Callable[..., Any]) -> Callable[..., Any]:
        async def append(log: DurableLog, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
            await original(log, checkpoint, base)
            saved(log._session.thread, log._namespace, checkpoint.id)

        return append

    return _wrap_methods(DurableLog, {"load": loading, "append": appending})


def _as_data(part: Any) -> dict[str, Any]:
    fields = {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
    if isinstance(part, Checkpoint):
        records = {task: _as_data(record) for task, record in part.records.items()}
        fields |= {"schedule": _as_data(part.schedule), "records": records, "stored": channels.ABSENT}
    return {name: value for name, value in fields.items() if value is not channels.ABSENT}


def saver_with(graph: CompiledGraph, checkpoints: Sequence[dict[str, Any]]) -> InMemorySaver:
    """A saver in memory that holds just these checkpoints, as `watch_threads` gave them."""
    saver = InMemorySaver()
    for checkpoint in checkpoints:
        alone = checkpoint | {"parent_id": None}
        OpenedLog(saver.for_thread(checkpoint["place"]["thread_id"]).session, graph._plan, "").put([alone])
    return saver


class OpenedLog:
    """One namespace of a thread in one of our savers, which a run or a reader is about to use."""

    def __init__(self, session: Session, plan: StatePlan, namespace: str) -> None:
        self._session, self._plan = session, plan
        self.thread, self.namespace = session.thread, namespace
        self.is_in_memory = isinstance(session.backend, MemoryBackend)

    def checkpoints(self) -> list[dict[str, Any]]:
        """As data, oldest first."""
        place = {"thread_id": self.thread, "checkpoint_ns": self.namespace}
        history = sync_async.run_sync(self._open(place).history(None, None, None))
        return [{"place": place, **_as_data(one)} for one in reversed(history)]

    def put(self, checkpoints: Sequence[dict[str, Any]]) -> None:
        """Save such data, of any of the thread's namespaces."""
        for checkpoint in checkpoints:
            sync_async.run_sync(self._put(**checkpoint))

    async def _put(self, place: dict[str, str], schedule: Any, records: Any, **fields: Any) -> None:
        log, checkpoint = self._open(place), Checkpoint(schedule=Schedule(**schedule), **fields)
        await log.append(checkpoint, None)
        for task, record in records.items():
            name = None if task == CALLER else TaskName("", (), ())
            await log.put_writes(checkpoint.id, task, name, TaskRecord(**record))

    def _open(self, place: dict[str, str]) -> DurableLog:
        """In a session of its own, since the run's remembers what it has read."""
        own = self._session
        settings = own.settings._replace(conflicts="optimistic")
        session = Session(own.thread, own.backend, own.envelope, settings, own.cache)
        return DurableLog(session, self._plan, {"configurable": place}, False)


def watch_logs(opened: Callable[[OpenedLog], None]) -> Undo:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def open(saver: savers.SessionSaver, plan: StatePlan, config: Any, *, is_async: bool) -> Any:
            opened(OpenedLog(saver.session, plan, config["configurable"]["checkpoint_ns"]))
            return original(saver, plan, config, is_async=is_async)

        return open

    return _wrap_methods(savers.SessionSaver, {"open": wrap})


def wrap_function_tools(wrap: Callable[[str, Callable[..., Any], list[str]], Callable[..., Any]]) -> Undo:
    """An executor calls `wrap(name, function, the model's parameters)` in place of each plain function."""
    from agno_port.agents.function_tool import FunctionTool

    def around(own: Callable[..., Any]) -> Callable[..., Any]:
        return lambda tool, name: wrap(name, own(tool, name), list(tool.hints))

    return _wrap_methods(FunctionTool, {"function_for": around})


def _wrap_methods(cls: Any, wraps: Mapping[str, Wrap]) -> Undo:
    """The methods are replaced, and check no hook themselves, so that an unobserved run pays nothing."""
    own = {name: vars(cls).get(name) for name in wraps}
    for name, wrap in wraps.items():
        setattr(cls, name, wrap(getattr(cls, name)))

    def undo() -> None:
        for name, method in own.items():
            if method is None:
                delattr(cls, name)
            else:
                setattr(cls, name, method)

    return undo


class SharedMemory:
    """What stands in for the databases of savers."""

    def __init__(self) -> None:
        self.backend = MemoryBackend()

    def holds(self, log: OpenedLog) -> bool:
        return log._session.backend is self.backend

    def clear(self) -> None:
        for thread in self.backend.threads():
            self.backend.delete(thread)


def saver_base() -> type:
    """The class of all our savers. Each way to delete a thread goes through its `prune`."""
    return savers.LogSaver


def keep_savers_in(memory: SharedMemory) -> Undo:
    """Make each new saver use `memory`, and never open its database. An `InMemorySaver` keeps its own."""
    return _connect_by(lambda connect: memory.backend)


def reach_databases_through(through: Callable[..., Any]) -> Undo:
    """Make each new saver call `through(function, *arguments)` for all that it does in a database."""

    def connect_through(connect: Callable[[], Backend]) -> Backend:
        backend: Backend = through(connect)
        for name in (*Backend.__abstractmethods__, "set_up", "erase_removed", "close"):
            setattr(backend, name, functools.partial(through, getattr(backend, name)))
        return backend

    return _connect_by(connect_through)


def _connect_by(hook: Callable[[Callable[[], Backend]], Backend]) -> Undo:
    previous = savers.connect_hook
    savers.connect_hook = lambda connect: connect() if connect is MemoryBackend else hook(connect)

    def undo() -> None:
        savers.connect_hook = previous

    return undo


def copy_of_store(store: InMemoryStore) -> InMemoryStore:
    """A store with the same embeddings, and with its own copy of every item."""
    duplicate = copy.copy(store)
    duplicate._data, duplicate._vectors = copy.deepcopy((store._data, store._vectors))
    return duplicate


class NodeAction(NamedTuple):
    """Something that a graph calls for a node: the node's own function, or one of its routers."""

    node: str
    is_router: bool
    action: Action  # `source` is what the app gave. A profiler may wrap `func` and `afunc`, which are called.


def node_names(graph: CompiledGraph) -> list[str]:
    """In the order they were added, without START."""
    return list(graph._plan.nodes)


def actions(graph: CompiledGraph) -> list[NodeAction]:
    """Those of every node, START first. START's own has no `source`."""
    return [
        NodeAction(node.name, position > 0, action)
        for node in graph._plan.all_nodes.values()
        for position, action in enumerate([node.action, *(branch.action for branch in node.branches)])
    ]


def callables(graph: CompiledGraph) -> list[Any]:
    """What the app gave as nodes and routers."""
    return [one.action.source for one in actions(graph) if one.action.source is not None]


def reducers(graph: CompiledGraph) -> list[Any]:
    found = (getattr(channel, "reducer", None) for channel in graph._plan.channels.values())
    return [reducer for reducer in found if reducer is not None]


def context_schema(graph: CompiledGraph) -> Any:
    return graph._plan.context_schema


def identity(graph: CompiledGraph) -> object:
    """An object that a graph shares with its copies, such as those that `with_config` makes."""
    return graph._plan


def lend_saver(manager: AgnoStateManager[Any], saver: Any) -> None:
    """Make `manager` keep its state in `saver` from now on, as if it had been created with it."""
    manager._use_saver(saver)


def graph_of(agno_workflow: AgnoWorkflow[Any]) -> CompiledGraph:
    """The workflow's graph on its manager's saver, to read and edit the manager's thread with.

    The manager makes the edits of `aupdate_state`, as it would for the app.
    """
    compiled = agno_workflow._runnable()
    manager = agno_workflow.state_manager
    graph = _EditedByManager(compiled._plan, name=compiled.name, checkpointer=manager.saver)
    graph.manager = manager
    return graph


class _EditedByManager(CompiledGraph):
    manager: AgnoStateManager[Any]

    async def _edit(self, given: Any, supersteps: Sequence[Sequence[Any]], is_async: bool) -> Any:
        for updates in supersteps:
            for values, as_node, *_ in updates:
                await self.manager.update_state(values, *filter(None, [as_node]))
