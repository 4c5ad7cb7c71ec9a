"""The base of dataclass states."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from agno_port.checkpoint.codec.as_json import from_json, to_json

VERSION, TIMESTAMPS, METRICS = BOOKKEEPING = ("state_version", "state_timestamps", "performance_metrics")


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | new


@dataclass(kw_only=True)
class AgnoState:
    """Subclass it with `@dataclass`. A field annotated as `Annotated[T, reducer]` combines its updates."""

    state_version: int = field(default=0, compare=False)
    state_timestamps: dict[str, float] = field(default_factory=dict, compare=False)
    performance_metrics: Annotated[dict[str, Any], _merged] = field(default_factory=dict, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """JSON data, from which `from_dict` makes the same state."""
        return to_json(values_of(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Fields that `data` lacks get their defaults. An unknown key or a wrong type is an error."""
        from agno_port.workflow.layout import layout_of

        layout = layout_of(cls)
        state: Self = layout.state_from(layout.loaded(from_json(dict(data))))
        return state


def values_of(state: Any) -> dict[str, Any]:
    return {one.name: getattr(state, one.name) for one in dataclasses.fields(state)}
