"""The base of dataclass states."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from agno_port.checkpoint.codec.as_json import from_json, to_json

VERSION, TIMESTAMPS, METRICS = BOOKKEEPING = ("state_version", "state_timestamps", "performance_metrics")


@dataclass(kw_only=True)
class AgnoState:
    """Subclass it with `@dataclass`. A field annotated as `Annotated[T, reducer]` combines its updates."""

    state_version: int = field(default=0, compare=False)
    state_timestamps: dict[str, float] = field(default_factory=dict, compare=False)
    performance_metrics: Annotated[dict[str, Any], operator.or_] = field(default_factory=dict, compare=False)

    __iter__ = None  # or Python would iterate through `__getitem__`

    def __getitem__(self, key: str) -> Any:
        """So that a node written for a dict can still read it."""
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return any(one.name == key for one in dataclasses.fields(self))

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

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
