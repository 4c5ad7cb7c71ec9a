"""The observer, which collects the runs of one process into a trace, and knows where any code is in it.

Runs nest: a task may start runs of its own, on any framework. So each new run is entered under the task
that the calling code runs in, or at the top if there is none. That task is found through the active
`RunTracer`, or, in a thread that a node has started, through a variable that is carried into the thread.
The tape asks the same question through `locate`, to give each call its place.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from harness.capture import spawn_paths, tape
from harness.capture.order import moments
from harness.formats.outcome import OverlapUse
from harness.formats.trace import Address, Detail, Place, Run, Task
from harness.observe import graph_methods
from harness.observe.early_tasks import EarlyTask
from harness.observe.history import Histories
from harness.observe.run_tracer import RunTracer, active
from harness.patching import threads
from harness.patching.frames import outwards
from harness.patching.wrapping import Wrap
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

# In a thread that a node has started: that node's task.
_starting_task: ContextVar[tuple[Task, Place] | None] = ContextVar("starting_task", default=None)


class GraphShape(NamedTuple):
    """What a graph declares, whether or not a run gets there."""

    nodes: list[str]
    edges: list[list[str]]
    origin: Sequence[str] = ()


class Observer:
    """What the probes report to."""

    tracer_class = RunTracer

    def __init__(self, *, is_live: bool = False) -> None:
        self.is_live = is_live  # then a probe may only watch
        self.runs: list[Run] = []
        self.details: list[Detail] = []
        self.tasks_called: dict[str, list[str]] = {}  # the names of `@task`s, by their caller
        self.savers: set[tuple[str, str]] = set()  # the kind and the database of each durable one
        self.stores: list[Frozen] = []
        self.refused: list[tuple[Place, str]] = []
        self.borrowed: set[str] = set()
        self.faults: list[Exception] = []  # of the probes' own; the app may swallow them
        self.overlap: OverlapUse | None = None  # with None, an app's overlap plan is not followed
        self.early_tasks: list[EarlyTask] = []
        self._histories = Histories()
        self._starting = threading.Lock()
        self._sequence_ids: dict[str | None, dict[Hashable, int]] = {}  # by the task that ran a graph
        self.original_node: Callable[[str], str] = lambda node: node
        self.on_run: Callable[[Any, Any], None] = lambda graph, config: None
        self.run_callers_live: Callable[[], None] = lambda: None
        self.reader_stopped: Callable[[str], None] = lambda label: None

    def reset(self) -> None:
        """Forget the runs so far, so that the next run's checkpoints are numbered as the first one's were."""
        self.runs.clear()
        self.details.clear()
        self.tasks_called.clear()
        self._histories = Histories()

    def generated_in(self, value: Frozen) -> dict[str, str]:
        return self._histories.generated_in(value)

    def asked_at(self, interrupt_id: object) -> Address:
        return self._histories.asked_at(interrupt_id)

    def locate(self) -> Place:
        """Where the calling code is: in which task, and after how many of that task's graph runs."""
        runs, place = self._caller()
        return Place([*place.address, len(runs)], place.step, place.node, place.task, place.task_call)

    def begin(self, run: Run) -> Place:
        """Enter a run under the calling task, and say where that is."""
        self.run_callers_live()
        with self._starting:
            place = self.locate()
            # A spawn path tells apart what the app forks, and a thread what a library does.
            ids = self._sequence_ids.setdefault(place.task, {})
            run.spawn_path = spawn_paths.of(place)
            run.span = moments.mark(run.spawn_path)
            run.sequence_id = ids.setdefault((threading.get_ident(), *run.spawn_path), len(ids))
            self._caller()[0].append(run)
        return place

    @contextmanager
    def inside(self, task: Task, place: Place) -> Iterator[None]:
        """For a framework that does not publish which task is running."""
        token = _starting_task.set((task, place))
        try:
            yield
        finally:
            _starting_task.reset(token)

    def stored(self, put: Frozen) -> None:
        found = _current_task()
        (found[0].stores if found else self.stores).append(put)

    def noting_emits(self, write: Callable[[Any], None]) -> Callable[[Any], None]:
        """`write`, a run's stream writer, which may pass events on to its caller's."""

        def watched(event: Any) -> None:
            callers = [frame.f_code for frame in outwards(sys._getframe(1))]
            if watched.__code__ not in callers and (found := _current_task()):
                is_in_a_call = any(code.co_filename == tape.__file__ for code in callers)
                (found[0].calls_emit if is_in_a_call else found[0].emits).append(freeze(event))
            write(event)

        return watched

    def run_wrappers(self, engine: str, shape_of: Callable[[Any], GraphShape]) -> dict[str, Wrap]:
        """What a probe has to put around each of a graph's methods, by name, to have its runs traced."""
        self.follow_into_threads()
        return graph_methods.wrappers(functools.partial(self.new_tracer, engine, shape_of))

    @staticmethod
    def follow_into_threads() -> None:
        threads.carry(_starting_task, _current_task)

    def new_tracer(
        self, engine: str, shape_of: Callable[[Any], GraphShape], graph: Any, input: Any, config: Any
    ) -> RunTracer | None:
        """None leaves the run untraced."""
        self.on_run(graph, config)
        nodes, edges, origin = shape_of(graph)
        run = Run(graph.get_name(), engine, nodes, freeze(input), edges=edges, origin=list(origin))
        return self.tracer_class(
            graph, run, self.begin(run), self._histories, self.original_node, self.faults, self.reader_stopped
        )

    def _caller(self) -> tuple[list[Run], Place]:
        found = _current_task()
        return (found[0].runs, found[1]) if found else (self.runs, Place([]))


def _current_task() -> tuple[Task, Place] | None:
    tracer = active.get()
    return (tracer and tracer.current_task()) or _starting_task.get()
