"""All that waits for `langgraph.graph`. A LangGraph graph finds ours among its nodes, to show their state."""

from typing import Any

from agno_port.bridges.langgraph import compat
from agno_port.bridges.langgraph.partial_move import channel_markers, nested  # noqa: F401
from agno_port.compiled import CompiledGraph

with compat.expecting_names():
    from langgraph.pregel import _read
    from langgraph.pregel.protocol import PregelProtocol

    _find_subgraph = _read.find_subgraph_pregel  # type: ignore[attr-defined]


def _find_saved_subgraph(runnable: Any) -> Any:
    """LangGraph asks only its own graphs whether they are saved."""
    found = _find_subgraph(runnable)
    return None if getattr(found, "checkpointer", None) is False else found


PregelProtocol.register(CompiledGraph)
_read.find_subgraph_pregel = _find_saved_subgraph  # type: ignore[attr-defined, assignment]
