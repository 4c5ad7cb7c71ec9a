"""What the judge asks of a framework. Each adapter implements `Framework`, and `adapters.py` lists them.

A run goes through an adapter in this order. Before the app is imported, `record` or `replay` comes between
the framework and the outside world, and `observe` installs its probe. Once the app has given a target,
`is_graph` finds the adapter that knows it, and that one's `runner` takes it through the scenario.

Frameworks mix. A ported graph keeps its LangGraph saver, and a node may call a graph of another framework. So
every adapter is set up for every run, and a saver, store or cache is lent by the first adapter that knows its
kind, whoever runs the graph. Whatever an adapter changes, it changes through `patching.registry`.

An adapter subclasses the protocol, and so inherits a default for each thing that it has no need to do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from harness.capture.player import Player
from harness.capture.recorder import Recorder
from harness.capture.tape import Tape
from harness.formats.outcome import Unported
from harness.formats.port import Port
from harness.formats.recording import RacedRead
from harness.formats.scenario import Caller
from harness.frameworks.names import Frames
from harness.observe.observer import Observer
from harness.patching.wrapping import Wrap
from harness.values.frozen import Frozen

# Objects of a framework's own, which only its adapter looks into.
Graph: TypeAlias = Any
Saver: TypeAlias = Any
Store: TypeAlias = Any
Cache: TypeAlias = Any

SavedThreads = dict[str, list[Frozen]]  # each thread's checkpoints, oldest first

Turns: TypeAlias = Iterable[
    dict[str, Any]
]  # false if there are none; each may be decided only when it is due

THREAD_ID = "scenario"  # of a run whose config names no thread


class RunInputs(NamedTuple):
    """What a scenario gives to one run of its target."""

    input: Any
    turns: Turns
    config: dict[str, Any]
    context: Any = None
    port: Port = Port()
    caller: Caller = Caller()
    checkpoints: Sequence[dict[str, Any]] = ()


class Server(NamedTuple):
    """What LangGraph's server would add to a run."""

    configurable: dict[str, Any]  # as the scenario has it; a run without a context gets one made of this
    new_store: Callable[[], Store]
    is_async: bool | None  # as the scenario has it


class Scheduling(NamedTuple):
    """How a probe may order parallel branches that share a state, which it cannot trace otherwise."""

    port: Port
    overlapping: Player | None = None  # if they are to wait for this one's answers at the same time
    is_recorded_alike: bool = False  # the recorded trace is this probe's, and not a graph's


@dataclass
class Replay:
    """A replay that is being set up."""

    player: Player
    tape: Tape  # that takes the requests: the player, or a renewal's tape in front of it
    threads: SavedThreads  # those that the live run found in the user's savers
    is_port: bool = False  # of a port that the user names, and not of the scenario's own target
    raced_reads: Sequence[RacedRead] = ()
    resets: list[Callable[[], None]] = field(default_factory=list)  # adapters add to it

    def reset_savers(self) -> None:
        """Make what stands in for the user's savers as it was at the start."""
        for reset in self.resets:
            reset()


class Runner(Protocol):
    """A graph, ready to be taken through a scenario's input and turns."""

    fits_assertions: bool = True  # whether it can run in the caller's own process
    keeps_state: bool = False  # from one run to the next

    def is_async(self, wanted: bool | None) -> bool:
        """Whether to run it on an event loop. None leaves that to what its nodes need."""

    async def run(self, inputs: RunInputs, *, is_async: bool) -> Any:
        """The result. Unless `is_async`, this never suspends, so `run_sync` can finish it."""

    def plain_call(self, inputs: RunInputs) -> Callable[[], Any] | None:
        """The one call that a sync `run` comes down to, if it does. A measurement times only that."""
        return None

    async def serve(self, inputs: RunInputs, server: Server) -> Any:
        """The result of a run as LangGraph's server would make it: on a thread, and with a store."""

    def with_own_storage(self) -> Runner:
        """A runner that shares no store and no cache with this one's graph."""
        return self


class NodeHooks(Protocol):
    """What a measurement puts around the app's nodes and routers."""

    def is_wrapped(self, function: Any) -> bool: ...

    def mark_as_wrapped(self, thing: Any) -> None: ...

    def wrap(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]: ...

    def wrap_async(self, function: Callable[..., Any], is_router: bool) -> Callable[..., Any]: ...

    def wrap_runnable(self, runnable: Any, is_router: bool) -> None:
        """Wrap its `invoke` and `ainvoke`, in place."""

    def note_borrowed(self, name: str, node: str) -> None:
        """`node` runs this piece of another framework's code."""

    def note_engine_work(self) -> None:
        """The framework does part of its own work inside what is wrapped."""


class Profiler(Protocol):
    """The ways into a framework that measuring needs."""

    def wrap_runs(self, wraps: Mapping[str, Wrap]) -> None:
        """Wrap these methods, such as `invoke`, of every graph."""

    def wrap_task_calls(self, wrap: Wrap) -> None:
        """Wrap the function that starts a `@task` call."""

    def wrap_nodes(self, graph: Graph, hooks: NodeHooks) -> None:
        """Put `hooks` around each node and router that does not have them yet."""

    def watch_compiling(self, is_watching: Callable[[], bool]) -> None:
        """Remember the builders of the graphs that are compiled while `is_watching()`, if they do not."""
        return

    def builder_of(self, graph: Graph) -> Any:
        """None if it is not known."""

    def compile_again(self, graph: Graph) -> Graph: ...

    def watch_saving(self, before_write: Callable[[Any, Callable[[], int]], None]) -> None:
        """Report each write to a saver in memory, with what holds the data and a function for its bytes."""

    def serialise_as_the_apps_saver(self) -> None:
        """From now on, a saver in memory also serialises all else that the one it stands for would."""
        return

    def durability(self, asked: str | None) -> str:
        """When its runs save, in LangGraph's words, if a call asks for this."""

    def use_own_savers(self) -> bool:
        """From now on, its graphs get empty savers of its own for those of another framework, if they can."""
        return False

    def is_memory_saver(self, cls: type) -> bool: ...

    def threads_in(self, saver: Saver) -> list[Any]:
        """Those of a saver in memory."""


class RunWatcher(Protocol):
    """What a process with many runs is told, so that it can pick out a graph's and start each by itself."""

    def compiled(self, builder: object, graph: Graph) -> None: ...

    def loaded(self, thread: str, namespace: str, id: str, as_data: Callable[[], dict[str, Any]]) -> None:
        """A saver has given a checkpoint."""

    def saved(self, thread: str, namespace: str, id: str) -> None: ...


class Framework(Protocol):
    name: str  # of its runs, in a trace
    # A package that only the app may import. Until it does, `adapters.when_loaded` holds this adapter back.
    waits_for: str | None = None

    def is_graph(self, thing: object) -> bool:
        """Whether it is a compiled graph or a workflow of this framework. It imports nothing."""

    def runner(self, graph: Graph, frameworks: Sequence[Framework]) -> Runner:
        """`frameworks` are all the adapters, since the graph may hold parts of any."""

    def callables(self, graph: Graph) -> Iterable[Any]:
        """What the graph's nodes and routers run."""
        return ()

    def context_schema(self, graph: Graph) -> type | None:
        return None

    def frames(self) -> Frames:
        return Frames()

    def observe(self, observer: Observer, scheduling: Scheduling | None) -> None:
        """Install the probe, which reports every run of the framework to `observer`.

        A probe that has to order the app's work is left out unless there is a `scheduling`.
        """

    def self_test(self, observer: Observer) -> str | None:
        """Why the probes do not fit the installed release, if they do not. `observer` has seen no run."""
        return None

    def record(self, recorder: Recorder) -> None:
        """Record what calls do to a run. A renewal asks this too."""
        return

    def record_storage(self, recorder: Recorder, threads: SavedThreads) -> None:
        """Record what stores answer, and add to `threads` what savers held."""
        return

    def replay(self, replay: Replay) -> None:
        """Keep the app off the user's savers, stores and databases, and answer it from the recording.

        A renewal asks this too.
        """
        return

    def watch_runs(self, recorder: Recorder, watcher: RunWatcher) -> None:
        """In place of `record_storage`, in a process with many runs."""
        return

    def share_stores(self, tape: Tape, *, is_live: bool) -> None:
        """Treat a store in memory like a database: other runs write to it."""
        return

    def identities(self, graph: Graph) -> Iterable[object]:
        """Objects that the graph shares with its copies, such as those that `with_config` makes."""
        return ()

    def saver_with(self, graph: Graph, checkpoints: Sequence[dict[str, Any]]) -> Saver | None:
        """One in memory that holds what a `RunWatcher` was told of. None if that is another's kind."""
        return None

    def take_over(self) -> None:
        """From now on, run the graphs that the app builds with LangGraph, if this framework can."""
        return

    def overlap(self, plan: str | None) -> None:
        """From now on, run graphs to the overlap plan in this file or, with None, in order."""
        return

    def leave_to_langgraph(self, unported: Unported) -> None:
        """From now on, run none of them, even if the app asks for that."""
        return

    def empty_saver(self, graph: Graph) -> Saver | None:
        """One in memory that saves values as the graph's own would. None if that is another's kind."""
        return None

    def store_factory(self, index: dict[str, Any] | None) -> Callable[[], Store] | None:
        """What makes empty stores in memory. The `embed` of `index` may be a function or a model's name."""
        return None

    def server_runtime(self, store: Store, context: Any, is_for_a_run: bool) -> Any:
        """What its server gives a graph factory that asks for the runtime. None if it has no such thing."""
        return None

    def copy_of_store(self, store: Store) -> Store | None:
        """None unless it is this framework's store in memory."""
        return None

    def empty_cache(self, cache: Cache) -> Cache | None:
        """None if `cache` is another's kind."""
        return None

    def profiler(self) -> Profiler | None:
        """None if its runs are measured only as a whole."""
        return None
