"""The graph behind an export, with its settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from agno_port.bridges.agno.driving import Outline
from agno_port.bridges.agno.sessions import Sessions
from agno_port.bridges.agno.values import FromText
from agno_port.compiled import CompiledGraph


@dataclass
class Source:
    graph: CompiledGraph
    outline: Outline
    context: Any
    from_text: FromText | None
    sessions: Sessions = field(default_factory=Sessions)

    @property
    def has_lasting_saver(self) -> bool:
        """If so it keeps the threads, even beside an Agno database: it may hold some already."""
        saver = self.graph.checkpointer
        return bool(saver) and "InMemorySaver" not in (kind.__name__ for kind in type(saver).__mro__)
