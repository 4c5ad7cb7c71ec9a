"""The form in which `stream` hands over an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from agno_port.control import START
from agno_port.graph.plan import Plan
from agno_port.results import INTERRUPT
from agno_port.runtime.events import Event

StreamMode = str | Sequence[str]


class Shape(NamedTuple):
    plan: Plan
    stream_mode: StreamMode
    subgraphs: bool
    is_v2: bool

    @property
    def modes(self) -> Sequence[str]:
        return (self.stream_mode,) if isinstance(self.stream_mode, str) else self.stream_mode

    def of(self, event: Event) -> Any:
        namespace, mode, data = event
        if self.is_v2:
            return self._typed(namespace, mode, data)
        if isinstance(self.stream_mode, list):  # a tuple of modes does not label its events
            return event if self.subgraphs else (mode, data)
        return (namespace, data) if self.subgraphs else data

    def _typed(self, namespace: tuple[str, ...], mode: str, data: Any) -> dict[str, Any]:
        if mode == "values":
            interrupts = data.pop(INTERRUPT, ()) if isinstance(data, dict) else ()
            return {
                "type": mode,
                "ns": namespace,
                "data": self.plan.as_output(data),
                "interrupts": interrupts,
            }
        checkpoint = data["payload"] if mode == "debug" and data["type"] == "checkpoint" else data
        is_checkpoint = mode == "checkpoints" or checkpoint is not data
        model = self.plan.entry.reader.model
        if (
            is_checkpoint
            and model
            and isinstance(checkpoint["values"], dict)
            and START not in checkpoint["next"]
        ):
            checkpoint["values"] = model(**checkpoint["values"])
        return {"type": mode, "ns": namespace, "data": data}
