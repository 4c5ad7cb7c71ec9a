"""What was seen in one run of a target, in a form that belongs to no engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness import storage
from harness.values.frozen import Frozen

VERSION = 1

LANGGRAPH = "langgraph"
AGNO_PORT = "agno_port"


@dataclass
class Place:
    """Where in a trace something happened."""

    # Indexes of run, step and task, repeated for each level of nesting. Lists sort in trace order.
    address: list[int]
    step: int | None = None
    node: str | None = None  # a node of a nested graph is "outer > inner"


@dataclass
class Task:
    node: str
    input: Frozen
    runs: list[Run] = field(default_factory=list)  # graphs that it called
    writes: Frozen = None  # None if its step was not committed
    error: Frozen = None


@dataclass
class Step:
    number: int
    tasks: list[Task]
    state: Frozen = None  # None if it was not committed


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


@dataclass
class Trace:
    take: str  # the same in the recording that was made with it
    runs: list[Run]
    result: Frozen = None
    error: Frozen = None

    def all_runs(self) -> Iterator[tuple[str, Run]]:
        """Every run, nested ones too, each with the prefix that its nodes' names take."""
        return _with_nested("", self.runs)

    def engines(self) -> set[str]:
        return {run.engine for _, run in self.all_runs()}


def nested_prefix(node: str) -> str:
    return f"{node} > "


def _with_nested(prefix: str, runs: list[Run]) -> Iterator[tuple[str, Run]]:
    for run in runs:
        yield prefix, run
        for task in (task for step in run.steps for task in step.tasks):
            yield from _with_nested(nested_prefix(prefix + task.node), task.runs)


def load(path: Path) -> Trace:
    return storage.load(path, "trace", VERSION, Trace)


def dumps(trace: Trace) -> str:
    return storage.dumps("trace", VERSION, storage.plain(trace))
