"""The trace format: what was seen in one run of a target, in a form that belongs to no framework.

A trace is a tree. It has the runs of graphs that the target started; a run has steps, a step has tasks, and a
task has the runs that its node started. Every value in it is frozen.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import StringConstraints

from harness.errors import BadInput
from harness.formats import storage
from harness.formats.storage import stored_as
from harness.values.frozen import Digests, Frozen

VERSION = 3

LANGGRAPH = "langgraph"
AGNO_PORT = "agno_port"

NESTING = " > "  # between a node and one of the graph that it runs
ENTRY, END = "__start__", "__end__"
INTERRUPT = "__interrupt__"
THREADS = "saved_threads"  # the part of the details that tell what was saved and deleted
SAVERS = "saver_database"  # and where it was saved
# The parts of the details that tell of `@task` calls.
TASK_PARTS = TASKS, TASK_INPUT, TASK_RESULT = "tasks_called", "task_input", "task_result"
ANY_NODE = "?"  # the target of a router that does not list its targets


# The way down that tree: the indexes of a run, a step and a task, repeated for each nested graph. It may stop
# at any level. Addresses sort in the order of the trace.
Address: TypeAlias = list[int]
BEFORE, AFTER = -1, sys.maxsize  # in place of an index
EARLY = 10**9  # from here on, the provisional index of the step of a task that has started before its turn
_Repeat = tuple[str, Address, int | None, str | None, str | None]


@dataclass
class Place:
    """Where in a trace something happened."""

    address: Address
    step: int | None = None
    node: str | None = None  # a node of a nested graph is "outer > inner"
    # Names the task whatever step it runs in: each run's index, node and earlier visits, as "0/plan#1".
    task: str | None = None
    task_call: str | None = field(default=None, compare=False)  # the name of the `@task` around it

    @property
    def is_early(self) -> bool:
        return any(EARLY <= index < AFTER for index in self.address)


TASK_CALL = "task "  # with a number, the step that a `@task` call adds to a spawn path


@dataclass
class Span:
    """Where a call or a run lies among `Trace.moments`."""

    begin: int
    end: int
    spawn_path: list[int | str] = field(default_factory=list)
    is_spawned: bool = False  # by a thread or asyncio task of the app's, whichever graph task started that


@dataclass
class Task:
    """One call of a node."""

    node: str
    input: Frozen
    runs: list[Run] = field(default_factory=list)  # graphs that it called
    writes: Frozen = None  # None if its step was not committed
    stores: list[Frozen] = field(default_factory=list)  # what it put into the long-term store
    interrupts: list[Frozen] = field(default_factory=list, metadata=stored_as("asks"))  # their values
    error: Frozen = None
    emits: list[Frozen] = field(default_factory=list)  # its custom stream events, read or not
    calls_emit: list[Frozen] = field(default_factory=list)  # those of its tools, which run concurrently
    next: list[str] = field(default_factory=list)  # the edges that it took; only on LangGraph
    # On Agno, for each Parallel around it: that Parallel's number in the run, and the branch's in it.
    branch: list[list[int]] = field(default_factory=list)


@dataclass
class Event:
    """An event that the app read from a stream."""

    mode: str
    nodes: list[str]  # that it comes from, outermost first
    data: Frozen = None
    group: int | None = None  # shared by the chunks of one message


@dataclass
class Step:
    """One superstep: its tasks, and the state once their writes have applied."""

    number: int
    tasks: list[Task]
    state: Frozen = None  # None if it was not committed
    is_left: bool = False  # its run's reader stopped, or the run was cancelled; finished tasks have writes

    def is_cut_short(self, task: Task) -> bool:
        """Whether a sibling's error or the reader ended the step. How far `task` got is down to timing."""
        if self.is_left:
            return task.writes is None
        return self.state is None and not task.error and any(other.error for other in self.tasks)


@dataclass
class Run:
    """One `invoke` or `stream` of one graph."""

    graph: str
    engine: str
    nodes: list[str]
    input: Frozen
    steps: list[Step] = field(default_factory=list)
    output: Frozen = None
    error: Frozen = None
    thread: Frozen = None  # if it was saved: where its thread stands, and the checkpoints that are new
    events: list[Event] = field(default_factory=list)
    edges: list[list[str]] = field(default_factory=list)  # each a source and a target; only on LangGraph
    # Tells apart graphs that look alike: where the app built it and its nodes, as "file:function".
    origin: list[str] = field(default_factory=list)
    edit_edges: list[list[str]] = field(default_factory=list)  # that it took, if it is an edit
    bookkeeping: list[str] = field(default_factory=list)  # the fields that an AgnoState keeps for itself
    defaults: dict[str, Frozen] = field(default_factory=dict)  # of its class's fields that nobody had written
    # Shared by the runs that their caller starts one after another.
    sequence_id: int = field(default=0, metadata=stored_as("strand"))
    spawn_path: list[int | str] = field(default_factory=list, metadata=stored_as("lane"))
    span: Span | None = field(default=None, compare=False)
    is_workflow_stream: bool = False  # the app reads it from `AgnoWorkflow.astream`, which is not traced
    is_workflow_node: bool = False  # of an `AgnoWorkflow` that is a node of another

    @property
    def is_streamed(self) -> bool:
        """Whether the app read a graph's stream, and so got no output."""
        return bool(self.events) or (self.output is None and self.error is None)

    @property
    def is_paused(self) -> bool:
        if self.thread:
            return bool(self.thread["latest"]["next"])
        return isinstance(self.output, dict) and INTERRUPT in self.output


Mode = Annotated[str, StringConstraints(pattern=r"^[0-7]{3,4}$")]  # permissions


@dataclass
class FileState:
    """A path at one moment."""

    path: str  # from `.`, which is the scenario's root, from `~` or from `$TMPDIR`; or absolute
    kind: Literal["absent", "file", "folder", "link", "mode"]  # the last tells only the permissions
    text: str | None = None  # a file's content, or a link's target
    charset: str = "utf-8"
    size: int | None = None  # in place of content that nobody read, or with the digest of a short file
    modified: int | None = None  # in nanoseconds
    entries: list[str] | None = None  # of a folder that was listed; a folder's name ends in a slash
    is_appended: bool = False  # the content is only what the run added
    digest: str | None = None  # in place of written content that cannot be stored
    mode: Mode | None = None  # in octal; of a written file, only if the run decided them

    def storable(self) -> FileState:
        """The digest of a short file could confirm a guess at a secret in it."""
        return replace(self, digest=None, size=None) if self.digest and self.size is not None else self


@dataclass
class SqlWrite:
    """An SQLite statement that writes."""

    database: str  # a path, as a file's
    sql: str
    parameters: Frozen = None
    task: str | None = None


@dataclass
class Written:
    """What a run wrote outside the state. The body of a call that a replay answers does not count."""

    files: list[FileState] = field(default_factory=list)
    statements: list[SqlWrite] = field(default_factory=list)
    printed: dict[str, str] = field(default_factory=dict)  # by task; "" is for all else
    concurrent: list[str] = field(default_factory=list)  # tasks whose own threads printed or wrote rows
    logs: list[str] = field(default_factory=list)  # files that were opened to append to
    home: str = ""  # the folder of the target's module, as a file's path
    is_cut_short: bool = False  # there were more statements or printed text than the limit
    has_modes: bool = False  # not on Windows, nor in an older trace
    savers: dict[str, list[str]] = field(default_factory=dict)  # by kind, the databases that hold its threads
    # By a call, the files that its body would read. Only a replay has them: a temporary one may hold a key.
    given: dict[str, list[FileState]] = field(default_factory=dict)

    def storable(self) -> Written:
        return replace(self, files=[file.storable() for file in self.files], given={})


@dataclass
class Detail:
    """Something that a run did which no state shows, such as the headers of a request.

    Any part of it may be noise. A candidate is held to the parts that the live run and its replay share.
    """

    key: str  # the same in every run, such as "call 3"
    part: str  # the first word of a finding's path, such as "headers"
    summary: str  # of a finding, such as "the request has other headers"
    place: Place
    value: Frozen = None
    is_ordered: bool = True  # False if concurrent code decides the order of its lines or items
    is_absent: bool = False  # in `Trace.unsteady`: the replay did not have it
    is_unknown: bool = False  # this run cannot show it, as a model of another framework cannot its fields
    # Only in a file: the key and place, as JSON, of each later detail that is otherwise the same.
    repeats: list[str] = field(default_factory=list)


@dataclass
class Trace:
    """One run of a target."""

    recording_id: str = field(metadata=stored_as("take"))  # the same in the recording made with it
    runs: list[Run]
    result: Frozen = None
    error: dict[str, Frozen] | None = None
    stores: list[Frozen] = field(default_factory=list)  # put into the long-term store outside any task
    written: Written | None = None  # format 1 does not have it
    details: list[Detail] | None = None  # nor do formats 1 and 2
    unsteady: list[Detail] = field(default_factory=list)  # as the replay that ended `record` had them
    # The ids and times of checkpoints and their tasks that the result holds, by names such as "checkpoint 2".
    generated: dict[str, str] = field(default_factory=dict)
    # For each moment, from number 1, those that it follows; negative if it only happened to. From format 3.
    moments: list[list[int]] = field(default_factory=list, compare=False)

    def all_runs(self) -> Iterator[tuple[str, Run]]:
        """Every run, nested ones too, each with the prefix that its nodes' names take."""
        return with_nested("", self.runs)

    def is_cut_short(self, place: Place) -> bool:
        """Whether `place` lies in a task that was cut short."""
        return any(step.is_cut_short(task) for step, task in self.tasks_around(place))

    def tasks_around(self, place: Place) -> Iterator[tuple[Step, Task]]:
        """Outermost first."""
        runs, address = self.runs, place.address
        for run, step, task in zip(address[::3], address[1::3], address[2::3], strict=False):
            try:
                found = runs[run].steps[step]
                runs = found.tasks[task].runs
            except IndexError:
                return
            yield found, found.tasks[task]

    def engines(self) -> set[str]:
        return {run.engine for _, run in self.all_runs()}

    def may_be_langgraphs(self) -> bool:
        """A probe that does not fit the installed LangGraph may have seen no run at all."""
        return LANGGRAPH in self.engines() or not self.runs


def nested_prefix(node: str) -> str:
    return node + NESTING


def with_nested(prefix: str, runs: list[Run]) -> Iterator[tuple[str, Run]]:
    for run in runs:
        yield prefix, run
        for task in (task for step in run.steps for task in step.tasks):
            yield from with_nested(nested_prefix(prefix + task.node), task.runs)


def load(path: Path) -> Trace:
    trace = storage.load(path, "trace", VERSION, Trace)
    try:
        trace.details = trace.details and [one for detail in trace.details for one in _with_repeats(detail)]
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: damaged: a detail's repeats are malformed") from error
    return trace


def dumps(trace: Trace) -> str:
    folded = dataclasses.replace(trace, details=trace.details and _folded(trace.details))
    return storage.dumps("trace", VERSION, storage.plain(folded))


def _folded(details: list[Detail]) -> list[Detail]:
    """A long conversation's calls all have the same details. Those that share a key keep their order."""
    counts, digests = Counter((detail.part, detail.key) for detail in details), Digests()
    folded: dict[object, Detail] = {}
    for position, detail in enumerate(details):
        alike = (detail.part, detail.summary, digests.of(detail.value), detail.is_ordered, detail.is_unknown)
        key = alike if counts[detail.part, detail.key] == 1 else position
        if key in folded:
            place = detail.place
            repeat = [detail.key, place.address, place.step, place.node, place.task]
            folded[key].repeats.append(json.dumps(repeat, ensure_ascii=False, separators=(",", ":")))
        else:
            folded[key] = dataclasses.replace(detail, repeats=[])
    return list(folded.values())


def _with_repeats(detail: Detail) -> Iterator[Detail]:
    yield dataclasses.replace(detail, repeats=[])
    for repeat in detail.repeats:
        key, address, step, node, task = storage.adapter(_Repeat).validate_python(json.loads(repeat))
        yield dataclasses.replace(detail, key=key, place=Place(address, step, node, task), repeats=[])
