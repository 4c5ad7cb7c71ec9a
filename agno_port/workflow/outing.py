"""What belongs to one run of a workflow, where its nodes and the engine's run both find it."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agno_port.workflow.feed import Feed
from agno_port.workflow.keeper import Change
from agno_port.workflow.manager import AgnoStateManager
from agno_port.workflow.turns import Turn


@dataclass(eq=False)
class Outing:
    manager: AgnoStateManager[Any]
    max_steps: int
    pool: ThreadPoolExecutor  # for sync nodes; the loop's own is too small to overlap many
    workflow: Any
    outer: Outing | None  # the run whose node started this one
    turn: Turn = field(default_factory=Turn)
    feed: Feed | None = None
    opening_update: dict[str, Any] | None = None  # that came with an answer
    timings: dict[str, float] = field(default_factory=dict)
    last_step: list[Change] = field(default_factory=list)
    saved_version: int | None = None

    def lineage(self) -> list[Outing]:
        """Those that have not ended; a task that a node starts may outlive its run."""
        own = [] if self.turn.ended.done() else [self]
        return own + (self.outer.lineage() if self.outer else [])


current: ContextVar[Outing] = ContextVar("agno_port_workflow")
