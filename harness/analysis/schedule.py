"""When each task could start, given only what it was seen to need.

A task needs every earlier writer of a key that it reads, the sender of its Send, each choice of route that
could have passed it by, and whatever wrote to the long-term store before it. It lasts as long as its recorded
calls did. `_earliest` goes through the steps and starts each task when the last that it needs has ended. The
chain that ends last is the critical path.

Nodes often wait for each other only because they read and rewrite one key, such as `messages`. Such keys are
a blocker. For each, the run is scheduled again as if every loop had its own copy of them. That saving is not
offered if a blocked node's request quotes an earlier answer, since the wait is then needed.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from harness.analysis import waits
from harness.analysis.accesses import Address, TaskAccess, by_node
from harness.analysis.results import Analysis, Blocker, Link, Schedule
from harness.formats.recording import Call
from harness.formats.trace import ANY_NODE, END, Run, Task, Trace
from harness.values.frozen import HINTS, TAG, Frozen, dicts_in

Loop = frozenset[str]  # the nodes of one cycle, or a node that is in none
_Key = TypeVar("_Key")
_MOST_BLOCKERS = 12  # each takes a pass over the run
_SHORTEST_QUOTE = 12  # characters; a shorter text may be there by chance
_COMPARED_LENGTH = 40  # an app may cut an answer short


def analyse(trace: Trace, task_accesses: list[TaskAccess], calls: list[Call]) -> Analysis:
    """How each node used the state, and the schedule that this allows."""
    by_address = {tuple(access.address): access for access in task_accesses}
    callers = {tuple(call.place.address[:-1]) for call in calls}
    return Analysis(None, by_node(trace, by_address, callers), _schedule(trace, by_address, calls))


class _Routes:
    """What a graph's edges say about the order of its nodes."""

    def __init__(self, run: Run) -> None:
        self._targets: dict[str, set[str]] = {}
        taken = ([task.node, target] for step in run.steps for task in step.tasks for target in task.next)
        for source, target in (*run.edges, *taken):
            self._targets.setdefault(source, set()).add(target)
        self._reached: dict[tuple[str, str | None], set[str]] = {}
        self._loops: dict[str, frozenset[str]] = {}

    def targets(self, node: str) -> set[str]:
        return self._targets.get(node, {END})

    def always_leads(self, source: str, node: str) -> bool:
        """Whether every way from `source` to the end passes `node`."""
        return source != node and self._reach(source, node).isdisjoint((END, ANY_NODE))

    def loop_of(self, node: str) -> frozenset[str]:
        """The nodes that share a cycle with `node`, itself included."""
        if node not in self._loops:
            around = (other for other in self._reach(node, None) if node in self._reach(other, None))
            self._loops[node] = frozenset((node, *around))
        return self._loops[node]

    def _reach(self, source: str, avoided: str | None) -> set[str]:
        if (source, avoided) not in self._reached:
            seen, pending = set[str](), [source]
            while pending:
                new = self.targets(pending.pop()) - seen - {avoided}
                seen |= new
                pending += new
            self._reached[source, avoided] = seen
        return self._reached[source, avoided]


@dataclass(eq=False)
class _Work:
    """A task, with all that the schedule asks of it."""

    task: Task
    step: int
    access: TaskAccess
    calls: list[Call]
    seconds: float
    loop: Loop
    routes: _Routes

    def reads(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if self.access.reads is None or key in self.access.reads]

    @property
    def writes(self) -> list[str]:
        return [*(self.task.writes or ()), *self.access.mutates]

    @property
    def chooses(self) -> bool:
        return self.access.chooses or set(self.task.next) != self.routes.targets(self.task.node)


@dataclass(eq=False)
class _Slot:
    """A task's place in time, with the task that it waits for and the keys that make it wait."""

    work: _Work
    start: float
    after: _Slot | None
    keys: list[str]
    choices: dict[str, _Slot] = field(default_factory=dict)  # that decide whether its successors run

    @property
    def end(self) -> float:
        return self.start + self.work.seconds


Steps = list[list[_Work]]


def _schedule(trace: Trace, task_accesses: dict[Address, TaskAccess], calls: list[Call]) -> Schedule:
    """That of the outermost graphs, one run after another. A node that runs a graph counts as one task."""
    own = waits.by_task(calls)
    runs = [_steps(index, run, task_accesses, own) for index, run in enumerate(trace.runs)]
    outside = waits.waited(own.get((), []))
    now = sum(max(work.seconds for work in step) for steps in runs for step in steps)
    slots = _earliest(runs, [], set())
    found = Schedule(
        _rounded(outside + now), _rounded(outside + _end(slots)), _path(slots), _side_by_side(slots)
    )
    for blocker, loops in itertools.islice(_blockers(runs), _MOST_BLOCKERS):
        freed = _earliest(runs, blocker.keys, loops)
        if (seconds := _rounded(outside + _end(freed))) < found.critical_seconds:
            if not blocker.is_quoted:
                blocker.seconds, blocker.side_by_side = seconds, _side_by_side(freed)
            found.blockers.append(blocker)
    return found


def _steps(
    index: int, run: Run, task_accesses: dict[Address, TaskAccess], calls: dict[Address, list[Call]]
) -> Steps:
    routes = _Routes(run)

    def work(task: Task, step: int, address: Address) -> _Work:
        own, access = calls.get(address, []), task_accesses.get(address) or TaskAccess(list(address))
        return _Work(task, step, access, own, waits.waited(own), routes.loop_of(task.node), routes)

    return [
        [work(task, step.number, (index, at, position)) for position, task in enumerate(step.tasks)]
        for at, step in enumerate(run.steps)
        if step.tasks
    ]


def _earliest(runs: list[Steps], own_keys: list[str], freed: set[Loop]) -> list[_Slot]:
    """A slot for each task. The `freed` loops do not wait for what other loops rewrote in `own_keys`."""
    slots: list[_Slot] = []
    for steps in runs:
        barrier = _last(slots)
        # For each key, the writer that ends last in each loop; under None, of those that did not read it.
        writers: dict[str, dict[Loop | None, _Slot]] = {}
        triggers: dict[str, list[_Slot]] = {}
        previous: list[_Slot] = []
        for step in steps:
            placed = []
            for work in step:
                needs: dict[_Slot, list[str]] = {}
                for key in work.reads(writers):
                    is_own = key in own_keys and work.loop in freed
                    for loop, writer in writers[key].items():
                        if not is_own or loop in (None, work.loop):
                            needs.setdefault(writer, []).append(key)
                placed.append(_place(work, needs, triggers.get(work.task.node), previous, barrier))
            for slot in placed:
                triggers.pop(slot.work.task.node, None)
            for slot in placed:
                work = slot.work
                for key in work.writes:
                    _keep_last(writers.setdefault(key, {}), work.loop if work.reads([key]) else None, slot)
                for target in work.task.next:
                    triggers.setdefault(target, []).append(slot)
                if work.task.stores:
                    barrier = _last([barrier, slot] if barrier else [slot])
            slots += placed
            previous = placed
    return slots


def _place(
    work: _Work,
    needs: dict[_Slot, list[str]],
    triggers: list[_Slot] | None,
    previous: list[_Slot],
    barrier: _Slot | None,
) -> _Slot:
    choices: dict[str, _Slot] = {}
    for trigger in triggers or previous:
        for node, chooser in trigger.choices.items():
            if not work.routes.always_leads(node, work.task.node):
                _keep_last(choices, node, chooser)
    others = [*([barrier] if barrier else []), *choices.values()]
    if not triggers or work.access.is_sent or work.access.reads is None:
        others += triggers or previous
    after = _last([*others, *sorted(needs, key=lambda slot: slot.work.step)])
    slot = _Slot(work, after.end if after else 0.0, after, needs.get(after, []) if after else [], choices)
    if work.chooses:
        _keep_last(choices, work.task.node, slot)
    return slot


def _last(slots: list[_Slot]) -> _Slot | None:
    return max(reversed(slots), key=lambda slot: slot.end, default=None)


def _keep_last(slots: dict[_Key, _Slot], key: _Key, slot: _Slot) -> None:
    if key not in slots or slot.end >= slots[key].end:
        slots[key] = slot


def _end(slots: list[_Slot]) -> float:
    return max((slot.end for slot in slots), default=0.0)


def _rounded(seconds: float) -> float:
    return round(seconds, 6)


def _path(slots: list[_Slot]) -> list[Link]:
    """The critical path, with only the tasks that wait for a call."""
    path, slot = [], _last(slots)
    while slot is not None:
        if slot.work.seconds:
            after = slot.after.work.task.node if slot.after and slot.start else None
            keys = sorted(slot.keys) if after else []
            path.append(Link(slot.work.task.node, slot.work.step, _rounded(slot.work.seconds), after, keys))
        slot = slot.after
    return path[::-1]


def _side_by_side(slots: list[_Slot]) -> list[list[str]]:
    """The largest sets of nodes that would wait at one moment, but now run in different steps."""
    groups: dict[frozenset[str], list[str]] = {}
    waiting: list[_Slot] = []
    timed = sorted((slot for slot in slots if slot.work.seconds), key=lambda slot: slot.start)
    for start, starting in itertools.groupby(timed, lambda slot: slot.start):
        waiting = [*(slot for slot in waiting if slot.end > start), *starting]
        if len({slot.work.step for slot in waiting}) > 1:
            in_order = sorted(waiting, key=lambda slot: slot.work.step)
            loops = frozenset(node for slot in waiting for node in slot.work.loop)
            groups.setdefault(loops, list(dict.fromkeys(slot.work.task.node for slot in in_order)))
    return [nodes for loops, nodes in groups.items() if not any(loops < other for other in groups)]


def _blockers(runs: list[Steps]) -> Iterator[tuple[Blocker, set[Loop]]]:
    """Each blocker with the loops that it holds up. Those held up by the same keys share one."""
    held: dict[Loop, tuple[_Work, dict[str, str], bool]] = {}
    for steps in runs:
        sharers: dict[str, dict[Loop, _Work]] = {}  # the latest of each loop, in order
        answered: list[Call] = []
        for step in steps:
            for work in step:
                if work.loop in held:
                    continue
                earlier = {
                    key: others
                    for key in work.reads(work.writes)
                    if (others := [one for loop, one in sharers.get(key, {}).items() if loop != work.loop])
                }
                if earlier:
                    is_quoted = _quotes_an_answer(answered, work.task.input, list(earlier), work.calls)
                    writers = {key: others[-1].task.node for key, others in earlier.items()}
                    held[work.loop] = work, writers, is_quoted
            for work in step:
                answered += work.calls
                for key in work.reads(work.writes):
                    sharers.setdefault(key, {}).pop(work.loop, None)
                    sharers[key][work.loop] = work

    groups: dict[object, tuple[Blocker, set[Loop]]] = {}
    for loop, (work, writers, is_quoted) in held.items():
        keys = sorted(writers)
        blocker, loops = groups.setdefault((*keys, is_quoted), (Blocker(keys, [], [], is_quoted), set()))
        blocker.writers = list(dict.fromkeys([*blocker.writers, *writers.values()]))
        blocker.blocked.append(work.task.node)
        loops.add(loop)
    yield from groups.values()


def _quotes_an_answer(earlier: Iterable[Call], input: Frozen, keys: list[str], own: list[Call]) -> bool:
    """Whether an earlier answer reaches a task's own requests through these keys of its input."""
    asked = "\0".join(_texts([call.request for call in own]))
    held = "\0".join(_texts([input.get(key) for key in keys] if isinstance(input, dict) else input))
    return bool(asked) and any(text in held and text in asked for call in earlier for text in _samples(call))


def _samples(call: Call) -> Iterator[str]:
    """Of each text in its answer, the first stretch that is no echo of its request."""
    asked = "\0".join(_texts(call.request))
    for text in map(str.strip, _answers(call)):
        stretches = (
            text[start : start + _COMPARED_LENGTH] for start in range(0, len(text), _COMPARED_LENGTH)
        )
        yield from itertools.islice(
            (one for one in stretches if len(one) >= _SHORTEST_QUOTE and one not in asked), 1
        )


def _answers(call: Call) -> Iterator[str]:
    yield from _texts(call.response)
    pieces = (part.get("content") for chunk in call.chunks or () for part in dicts_in(chunk))
    yield "".join(piece for piece in pieces if isinstance(piece, str))


def _texts(value: Frozen) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([part for key, part in value.items() if key != TAG and key not in HINTS])
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part)
