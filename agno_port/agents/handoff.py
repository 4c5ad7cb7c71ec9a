"""What travels with a conversation from one agent to the next."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Annotated, Any

from agno_port import metrics
from agno_port.workflow.state import AgnoState


class HandoffError(Exception):
    """A handoff was refused. The conversation stays with the agent that has it."""


class HandoffLoopError(HandoffError):
    """The agents keep passing a conversation on, with nothing new from the user."""


@dataclass(kw_only=True)
class HandoffState(AgnoState):
    """A base for the state of a workflow whose agents hand off."""

    conversation_id: str = ""
    current_agent: str = ""
    execution_history: Annotated[list[dict[str, Any]], operator.add] = field(default_factory=list)
    context_data: Annotated[dict[str, Any], operator.or_] = field(default_factory=dict)


@dataclass(frozen=True)
class Handoff:
    """A conversation on its way to `current_agent`. The last entry of its history is this handoff."""

    conversation_id: str
    current_agent: str
    execution_history: list[dict[str, Any]]
    context_data: dict[str, Any]

    @property
    def source(self) -> str:
        return str(self.execution_history[-1]["source"])

    @property
    def reason(self) -> str:
        return str(self.execution_history[-1]["reason"])

    def as_input(self, state: HandoffState | None = None) -> dict[str, Any]:
        """The input that continues it in a workflow. Give the `state` that has seen it before, if one has.

        Entries that are in that state's history already are then left out, so that they are not added twice.
        The state of another conversation raises `ValueError`.
        """
        if state and state.conversation_id not in ("", self.conversation_id):
            raise ValueError("That state holds another conversation; give each its own state manager")
        seen = {entry["id"] for entry in state.execution_history} if state else set()
        unseen = [entry for entry in self.execution_history if entry["id"] not in seen]
        return vars(self) | {"execution_history": unseen}


def count_handoff(source: str, target: str, outcome: str) -> None:
    if metrics.active:
        metrics.active.handoffs.labels(source, target, outcome).inc()


def count_agent_error(source: str, target: str, kind: str) -> None:
    if metrics.active:
        metrics.active.agent_errors.labels(source, target, kind).inc()
