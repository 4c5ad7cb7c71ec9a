"""What is saved: a checkpoint between steps, and what each task made of it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agno_port.control import START
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write

# The id under which a `Command` given as input is recorded, as if a task had returned it.
CALLER = "00000000-0000-0000-0000-000000000000"

# Config entries that say where a run is, as opposed to those by which a user labels it.
ENGINE_LABELS = frozenset(
    {"thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"}
    | {f"langgraph_{name}" for name in ("step", "node", "triggers", "path", "checkpoint_ns")}
)

# The `last_nodes` of a thread that was resumed before any node ran. An edit then has to name its node.
NO_LAST_NODE = (START, START)

JoinKey = tuple[tuple[str, ...], str]  # its sources and its target


@dataclass(slots=True)
class Schedule:
    """What is waiting to run."""

    input: Any = ABSENT  # not applied yet
    triggered: Sequence[str] = ()
    sends: Sequence[Any] = ()
    arrived: dict[Any, frozenset[str]] = field(default_factory=dict)  # by `JoinKey`
    held: frozenset[str] = frozenset()  # deferred nodes
    released: frozenset[Any] = frozenset()  # the held nodes and deferred joins that may now fire


@dataclass(slots=True)
class TaskRecord:
    """What has come of a task so far: its pending writes, or its interrupts, or its error."""

    finished: bool = False  # if so, the task is not run again
    writes: Sequence[Write] = ()
    goto: Sequence[str] = ()
    sends: Sequence[Any] = ()
    result: Any = ABSENT  # of a `@task` call
    interrupts: Sequence[Any] = ()
    resume_values: Sequence[Any] = ()  # for its interrupts, in order
    error: Any = None
    is_handled: bool = False  # its error went to an error handler
    router_resume_count: int = 0  # on its way to a saver: how many of those its routers took

    def updated(self, later: TaskRecord) -> TaskRecord:
        """A rerun adds to the record: interrupts and errors stay visible, and the first output stands."""
        output = self if self.finished else later
        return TaskRecord(
            output.finished,
            output.writes,
            output.goto,
            output.sends,
            output.result,
            later.interrupts or self.interrupts,
            later.resume_values or self.resume_values,
            self.error if later.error is None else later.error,
            self.is_handled or later.is_handled,
        )

    def followed_by(self, later: TaskRecord) -> TaskRecord:
        """Commands given at one checkpoint add up until its step completes. Only the last resume counts."""
        writes, goto, sends = ([*getattr(self, n), *getattr(later, n)] for n in ("writes", "goto", "sends"))
        return TaskRecord(False, writes, goto, sends, resume_values=later.resume_values or self.resume_values)


@dataclass(slots=True)
class Checkpoint:
    """The state between two steps, with what is due to run next."""

    id: str
    parent_id: str | None
    created_at: str
    metadata: dict[str, Any]  # at least its source, step and parents
    values: dict[str, Any]  # only keys that were ever written
    schedule: Schedule
    last_nodes: tuple[str, ...] = ()  # the nodes that edges triggered most recently
    changed: frozenset[str] = frozenset()  # the keys written or cleared since the parent
    has_run: bool = False  # `last_nodes` ran since the parent
    is_resumed: bool = False  # a run was resumed at its parent
    newest_triggers: frozenset[str] = frozenset()  # those that the step before it set or cleared
    lists_as_declared: bool = False  # a run from here takes its nodes in that order, not by name
    is_blank: bool = False  # only edits that wrote nothing lead here, so there is nothing to continue
    records: dict[str, TaskRecord] = field(default_factory=dict)
    stored: object = None  # how its saver holds it, which only that saver reads
    writes: Sequence[Sequence[Write]] = ()  # on its way to a saver: those of each step since the base
    unedited: Collection[str] = ()  # likewise: lists that were only added to, and that no code of the app saw
    is_merged: bool = False  # the saver has put it on top of other runs' steps, and changed its values
    is_imported: bool = False  # from LangGraph, whose ids its tasks and their interrupts keep


@dataclass(slots=True)
class TaskName:
    """All that identifies a task within a step."""

    node: str
    path: tuple[Any, ...]
    triggers: tuple[str, ...]
    within: str = ""  # the namespace of the task that called it, or whose error it handles
