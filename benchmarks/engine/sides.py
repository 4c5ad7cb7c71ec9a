"""Who does the work."""

from typing import Any

from benchmarks.engine.bare import Bare
from benchmarks.engine.figures import AGNO, BARE, DELTAS, LANGGRAPH, NATIVE, PORTED
from benchmarks.engine.graphs import Graphs
from benchmarks.engine.on_agno import OnAgno

SIDES: dict[str, Any] = {
    LANGGRAPH: Graphs(),
    DELTAS: Graphs(has_deltas=True),
    AGNO: OnAgno(),
    NATIVE: Graphs(is_native=True),
    PORTED: Graphs(is_ported=True),
    BARE: Bare(),
}


def sides_for(work: str) -> list[str]:
    return [
        name
        for name, side in SIDES.items()
        if hasattr(side, work) and (name != DELTAS or work.startswith("chat"))
    ]
