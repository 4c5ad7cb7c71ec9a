"""One call of a node, and what came of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agno_port.checkpoint.records import TaskName, TaskRecord
from agno_port.compat.constants import SENT, TRIGGERED
from agno_port.graph.plan import Node
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write


class Task:
    """One call of a node. It has its input when it is due, and collects writes and routes as it runs."""

    # What few tasks have is left to class-level defaults, which keeps the others cheap to make.
    result: Any = ABSENT  # of a `@task` call
    is_handled = False
    shown: Any = None  # what its `updates` event has, if that is not its writes
    may_retry = True
    has_a_worker = False  # it runs on a thread of the run's pool, and not on the caller's
    resume_values: Sequence[Any] = ()  # those that its `interrupt()` calls took
    router_resume_count = 0  # how many of them its routers took
    id: str | None = None
    cache_key: Any = None
    depth = 0  # how many callers a `@task` call has above it
    callbacks: Any = None  # for a `@task` call, those of the code that called it
    abandoned = 0  # how many attempts have timed out
    failed: Task | None = None  # for an error handler, the task it takes over from

    def __init__(self, node: Node, input: Any, send_index: int | None = None) -> None:
        self.node = node
        self.input = input
        self.send_index = send_index
        self.writes: list[Write] = []
        self.has_returned = False  # the node returned, so its edges fire
        self.goto: tuple[str, ...] = ()
        self.sends: Sequence[Any] = ()
        self.error: Any = None
        self.reduced: dict[str, Any] | None = None  # its writes after the reducers, if a router needed them
        self.caller: Task | None = None  # for a `@task` call, which is numbered by `send_index`

    @property
    def path(self) -> tuple[Any, ...]:
        if self.failed is not None:
            return (*self.failed.path[:3], "node_error_handler", False)
        if self.caller is not None:
            return (SENT, self.caller.path, self.send_index, True)
        return (TRIGGERED, self.node.name) if self.send_index is None else (SENT, self.send_index, False)

    @property
    def triggers(self) -> tuple[str, ...]:
        return self.node.triggers if self.send_index is None and self.failed is None else (SENT,)

    @property
    def has_output(self) -> bool:
        """If a router fails, what its node did before that still counts."""
        return self.has_returned if self.error is None else self.has_effect

    @property
    def has_effect(self) -> bool:
        routes = self.goto or self.sends or self.node.next or self.node.joins
        return bool(self.writes or (self.has_returned and routes))

    def name(self) -> TaskName:
        outer = self.caller or self.failed
        within = (
            ""
            if outer is None
            else "|".join(filter(None, (outer.name().within, f"{outer.node.name}:{outer.id}")))
        )
        return TaskName(self.node.name, self.path, self.triggers, within)

    def write_order(self) -> tuple[bool, Any, bool]:
        task = self.failed or self
        is_sent = task.send_index is not None
        return is_sent, task.send_index if is_sent else task.node.name, task is not self

    def record(self) -> TaskRecord:
        ending = TaskRecord(resume_values=self.resume_values, error=self.error, is_handled=self.is_handled)
        if not self.has_output:
            return ending
        record = TaskRecord(True, self.writes, self.goto, self.sends, self.result).updated(ending)
        record.router_resume_count = self.router_resume_count
        return record

    def restore(self, record: TaskRecord) -> None:
        self.has_returned = True
        self.writes = [write for write in record.writes if write[0] in self.node.writable]
        self.goto, self.sends, self.result = tuple(record.goto), record.sends, record.result

    def reset(self) -> None:
        """Forget a failed attempt."""
        self.has_returned, self.writes, self.goto, self.sends, self.resume_values = False, [], (), (), ()
        self.router_resume_count, self.shown = 0, None
