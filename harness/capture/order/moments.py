"""The happens-before relation of a run, as a graph of moments.

A moment is a number with links to the moments that it follows. Each call is one, and so are the beginning and
the end of a graph's run. A *flow* is code that runs in program order: a thread, a pool's job, an asyncio task
or a graph's task. It stands at one moment. A new flow starts where its starter stands, and a flow that has
waited for another moves to a moment that follows both.

A link is *sure* if it would be there in every run. It is there *by chance* if it comes from who won a race,
as between two rounds of a loop over `as_completed`. The original is read by its sure links alone, and a
candidate by all, so an app that is compared with itself keeps every order that is asked of it.

The engines run tasks on threads or inline as they see fit, and notice their ends in any order. So a graph's
order is not taken from their waits but from its steps: a task follows all tasks of the step before.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from harness.formats.trace import Place, Span
from harness.patching.registry import on_undo

# Whether a link is sure. For a queue that is known only at the end, once all its users have shown up.
Sureness = bool | Callable[[], bool]
Link = tuple[int, Sureness]


@dataclass(eq=False)
class Flow:
    """Code that runs in program order."""

    moment: int = 0  # 0 follows nothing
    task: str | None = None  # the label of the graph's task in which it was started
    is_spawned: bool = False  # the app started it, or one that led to it
    is_the_apps: bool = False  # the app itself started it
    is_callback: bool = False  # of an event loop; it has the context of a task, but is no part of it
    takes_any_job: bool = False  # a library's worker, whose jobs come in any order
    rounds: list[int] = field(default_factory=list)  # where it stood before each `next_round`

    def follow(self, links: Iterable[Link]) -> None:
        if news := [link for link in links if link[0] not in (0, self.moment)]:
            self.advance(news)

    def advance(self, links: Iterable[Link] = ()) -> int:
        self.moment = _add([(self.moment, not self.takes_any_job), *links])
        return self.moment

    def next_round(self, start: int, is_in_order: Sureness = False) -> None:
        """Begin a round of a loop that began at `start`, and takes its work in whatever order that comes."""
        if self.moment != start:
            self.rounds.append(self.moment)
            self.moment = _add([(start, True), (self.moment, is_in_order)])

    def end_rounds(self, since: int = 0) -> None:
        """What comes next follows every round, from the one with this index."""
        rounds, self.rounds[since:] = self.rounds[since:], []
        self.follow((moment, True) for moment in rounds)

    def whole(self, is_sure: Sureness = True) -> list[Link]:
        """The links by which to follow all that it has done."""
        return [(moment, is_sure and not self.takes_any_job) for moment in (self.moment, *self.rounds)]


class Reading:
    """The loop over a run's stream. Tasks that run side by side send their events in any order."""

    def __init__(self) -> None:
        self._race: tuple[Flow, int, int] | None = None  # the reader, its moment and its number of rounds

    def next(self, *, is_racing: bool) -> None:
        if _state.locate is None:
            return
        flow = current()
        if is_racing and self._race and self._race[0] is flow:
            flow.next_round(self._race[1])
        else:
            self.end()
            self._race = (flow, flow.moment, len(flow.rounds)) if is_racing else None

    def end(self) -> None:
        if self._race:
            self._race[0].end_rounds(self._race[2])


class RunOrder:
    """The flows of one run of a graph."""

    def __init__(self, span: Span | None) -> None:
        self.span = span
        self.drivers: set[Flow] = set()  # that have turned the engine's loop, and so may run a task inline
        self._steps = Flow(self.span.begin if self.span else 0)
        self._tasks: list[Flow] = []
        self._early: dict[str, Flow] = {}  # by label, until their step
        self.reading = Reading()

    def entered(self) -> None:
        if self.span:
            self.drivers.add(_own_flow())

    def next_step(self, *, is_sure: bool = True) -> None:
        tasks, self._tasks = self._tasks, []
        self._steps.follow(link for task in tasks for link in task.whole(is_sure))

    def add_task(self, label: str) -> None:
        if self.span:
            early = self._early.pop(label, None)
            self._tasks.append(early or self._new_flow(label, self._steps.moment))

    def early_stage(self) -> Callable[[str], None]:
        """A function that adds an early task. It follows only the steps so far, and its stage's last task."""
        last = Flow(self._steps.moment)

        def add(label: str) -> None:
            nonlocal last
            if self.span and label in _state.tasks and _state.tasks[label][0] in self._tasks:
                last = _state.tasks[label][0]  # it is due already
            elif self.span:
                links, last = last.whole(), self._new_flow(label, 0)
                last.follow(links)
                self._early[label] = last

        return add

    def _new_flow(self, label: str, moment: int) -> Flow:
        assert self.span is not None
        _state.tasks[label] = (flow := Flow(moment, label, self.span.is_spawned)), self
        return flow

    def end(self, *, is_whole: bool) -> None:
        """Unless `is_whole`, the tasks of the last step got as far as they happened to."""
        if self.span:
            self.next_step(is_sure=is_whole or len(self._tasks) == 1)
            self.reading.end()
            self.span.end = current().advance([(self._steps.moment, True)])


class _State:
    def __init__(self, locate: Callable[[], Place] | None = None) -> None:
        self.locate = locate
        self.lock = threading.RLock()  # the garbage collector may close a stream at any time
        self.links: list[list[Link]] = []
        self.tasks: dict[str | None, tuple[Flow, RunOrder]] = {}  # by label
        self.threads = threading.local()
        self.unseen: WeakKeyDictionary[Any, Flow] = WeakKeyDictionary()  # tasks whose start was not seen


_state = _State()


def start(locate: Callable[[], Place]) -> None:
    """Note moments from now on. Until then, as in a timed round, all of this does nothing."""
    vars(_state).update(vars(_State(locate)))
    if task := _running_task():
        _state.unseen[task] = Flow()
    on_undo(lambda: vars(_state).update(vars(_State())))


def noted() -> list[list[int]]:
    """In the form of `Trace.moments`."""
    return [
        [moment if (is_sure() if callable(is_sure) else is_sure) else -moment for moment, is_sure in links]
        for links in list(_state.links)
    ]


def mark(spawn_path: Iterable[int | str] = ()) -> Span | None:
    """A new moment of the running code. One is enough for a call, since its flow goes on only after it."""
    if _state.locate is None:
        return None
    flow = current()
    return Span(moment := flow.advance(), moment, list(spawn_path), flow.is_spawned)


def repeat(spans: list[Span], start: int, earlier: list[list[int]]) -> list[Span]:
    """Give the calls inside a body that is not run the order that they had among the `earlier` moments.

    `start` is the body's own moment there.
    """
    wanted, unseen = set[int](), [span.begin for span in spans]
    while unseen:
        if start < (moment := unseen.pop()) <= len(earlier) and moment not in wanted:
            wanted.add(moment)
            unseen += earlier[moment - 1]
    here, numbers = current().moment, dict[int, int]()
    for moment in sorted(wanted):
        numbers[moment] = _add([(numbers.get(link, here), True) for link in earlier[moment - 1] if link > 0])
    return [replace(span, begin=(new := numbers.get(span.begin, here)), end=new) for span in spans]


@contextmanager
def inside_a_body(is_replayed: Callable[[], bool]) -> Iterator[None]:
    """A replay skips most bodies, and with them their waits. What follows one is not sure to follow those."""
    flow = current()
    start, since = flow.moment, len(flow.rounds)
    try:
        yield
    finally:
        if flow.moment != start and not is_replayed():
            flow.moment = _add([(start, True), (flow.moment, False)])
            del flow.rounds[since:]


def current() -> Flow:
    """The flow of the running code."""
    flow, label = _own_flow(), _label()
    if label != flow.task and not flow.is_callback and (found := _state.tasks.get(label)):
        # What the app leaves running in the background is not part of a later task of the same node.
        return found[0] if not flow.is_the_apps or flow in found[1].drivers else flow
    return flow


def spawn(*, is_the_apps: bool) -> Flow:
    """A flow that the running code starts."""
    starter = current()
    return Flow(starter.moment, _label(), starter.is_spawned or is_the_apps, is_the_apps)


def enter(flow: Flow) -> Flow | None:
    """Make it that of this thread, outside asyncio's tasks. Gives the one before."""
    before: Flow | None = getattr(_state.threads, "flow", None)
    _state.threads.flow = flow
    return before


def _running_task() -> object:
    loop = asyncio._get_running_loop()
    return loop and asyncio.current_task(loop)


def _own_flow() -> Flow:
    holder: Any = _running_task() or _state.threads
    if isinstance(flow := getattr(holder, "flow", None), Flow):
        return flow
    if holder is _state.threads:
        holder.flow = flow = Flow(task=_label())
        return flow
    return _state.unseen.setdefault(holder, Flow(task=_label(), is_spawned=True))


def _label() -> str | None:
    return _state.locate().task if _state.locate else None


def _add(links: list[Link]) -> int:
    with _state.lock:
        _state.links.append([link for link in links if link[0]])
        return len(_state.links)
