"""What the recorded runs show of each task: its keys, its calls, and what it touches outside the state."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.analysis import waits
from harness.analysis.accesses import TaskAccess
from harness.formats.recording import Call, Database, with_inner_calls
from harness.formats.trace import Run, Task, Trace, with_nested
from harness.values.frozen import HINTS, TAG, Frozen, dicts_in

_SHORTEST_QUOTE = 12  # characters; a shorter text may be there by chance
_COMPARED_LENGTH = 40  # an app may cut an answer short
_FOLDERS = "the files of a folder"  # any one, since files are known by their names alone


class Use(NamedTuple):
    """Of something outside the state."""

    thing: str
    how: str  # "reads", "writes", "posts" or "adds"

    def clashes_with(self, other: Use) -> bool:
        """Models and search APIs are asked by POST, so two POSTs are left for the user to judge."""
        return self.thing == other.thing and (self.how != other.how or self.how == "writes")


@dataclass(eq=False)
class Work:
    """A task of an outermost graph. A graph that it runs counts as part of it."""

    task: Task
    step: int
    access: TaskAccess
    calls: list[Call]
    seconds: float
    before: Frozen  # the state
    after: Frozen
    uses: set[Use] = field(default_factory=set)

    @property
    def writes(self) -> set[str]:
        return {*(self.task.writes or ()), *self.access.mutates}

    def with_nested(self) -> list[Task]:
        runs = (run for _, run in with_nested("", self.task.runs))
        return [self.task, *(task for run in runs for step in run.steps for task in step.tasks)]


class SeenRun(NamedTuple):
    run: Run
    steps: list[list[Work]]


def seen_runs(
    trace: Trace, task_accesses: list[TaskAccess], calls: list[Call], databases: list[Database]
) -> list[SeenRun]:
    accesses = {tuple(access.address): access for access in task_accesses}
    own: dict[tuple[int, ...], list[Call]] = {}
    for call in calls:
        own.setdefault(tuple(call.place.address[:3]), []).append(call)
    uses: dict[tuple[int, ...], set[Use]] = {}
    for address, use in _uses(trace, task_accesses, calls, databases):
        uses.setdefault(tuple(address[:3]), set()).add(use)
        if use.how == "writes" and use.thing.startswith("the file "):
            uses[tuple(address[:3])].add(Use(_FOLDERS, "adds"))

    def steps(index: int, run: Run) -> Iterator[list[Work]]:
        for at, step in enumerate(run.steps):
            before, works = run.steps[at - 1].state if at else None, []
            for position, task in enumerate(step.tasks):
                made = own.get(address := (index, at, position), [])
                access = accesses.get(address) or TaskAccess(list(address))
                work = Work(task, step.number, access, made, waits.waited(made), before, step.state)
                work.uses = uses.get(address, set())
                works.append(work)
            if works:
                yield works

    return [SeenRun(run, list(steps(index, run))) for index, run in enumerate(trace.runs)]


def _uses(
    trace: Trace, accesses: list[TaskAccess], calls: list[Call], databases: list[Database]
) -> Iterator[tuple[list[int], Use]]:
    for access in accesses:
        yield from ((access.address, _file(path, "reads")) for path in access.files_read)
        yield from ((access.address, _file(path, "writes")) for path in access.files_written)
        if access.lists_a_folder:
            yield access.address, Use(_FOLDERS, "reads")
    for call in calls:
        yield from ((call.place.address, use) for one in with_inner_calls([call]) for use in _uses_of(one))
    for database in databases:
        for query in database.queries:
            yield query.place.address, _file(database.path, "writes" if query.writes else "reads")
    addresses = dict(_labels(trace))
    for statement in trace.written.statements if trace.written else ():
        if address := addresses.get("/".join((statement.task or "").split("/")[:2])):
            yield address, _file(statement.database, "writes")


def _labels(trace: Trace) -> Iterator[tuple[str, list[int]]]:
    for index, run in enumerate(trace.runs):
        visits: dict[str, Iterator[int]] = {}
        for at, step in enumerate(run.steps):
            for position, task in enumerate(step.tasks):
                visit = next(visits.setdefault(task.node, itertools.count()))
                yield f"{index}/{task.node}#{visit}", [index, at, position]


def _uses_of(call: Call) -> Iterator[Use]:
    yield from (_file(path, "writes") for path in (*(file.path for file in call.files), *call.databases))
    if call.kind == "http":
        ways = {"GET": "reads", "HEAD": "reads", "POST": "posts"}
        yield Use(f"the host {call.name}", ways.get(str(call.request.get("method")).upper(), "writes"))
    if body := call.body:
        found = [*body.reads, *body.given, *(one.path for one in body.files)]
        found += (one.path for one in body.databases)
        yield from (_file(path, "reads") for path in found)
        if written := body.written:
            paths = [*(one.path for one in written.files), *(one.database for one in written.statements)]
            yield from (_file(path, "writes") for path in (*paths, *written.logs))
        if body.always_runs:
            yield Use("memory that a tool changes", "writes")


def _file(path: str, how: str) -> Use:
    """By its name alone, since each source spells the folder in its own way. A database is a file too."""
    return Use(f"the file {os.path.basename(path)}", how)


def quotes_an_answer(value: Frozen, calls: list[Call]) -> bool:
    held = "\0".join(_texts(value))
    return any(text in held for call in calls for text in _samples(call))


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
