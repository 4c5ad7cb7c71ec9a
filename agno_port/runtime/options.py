"""What a run is told besides its input and its config."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agno_port.runtime.state_owner import StateOwner


@dataclass(slots=True)
class Options:
    """The graph's settings, with those of one call on top."""

    name: str
    output_keys: str | Sequence[str]
    is_async: bool
    modes: frozenset[str] = frozenset()
    printed_modes: Collection[str] = ()
    subgraphs: bool = False
    context: Any = None
    store: Any = None
    cache: Any = None
    checkpointer: Any = None
    interrupt_before: Any = ()
    interrupt_after: Any = ()
    durability: str | None = None
    control: Any = None
    step_timeout: float | None = None
    stream_eager: bool = False
    state_owner: StateOwner | None = None

    @property
    def is_bare(self) -> bool:
        """Whether the run is neither saved nor streamed, and is given nothing for its nodes."""
        given = (self.context, self.store, self.cache, self.checkpointer, self.durability)
        is_streamed = self.modes or self.printed_modes or self.subgraphs or self.step_timeout
        return not is_streamed and not any(map(operator.is_not, given, itertools.repeat(None)))
