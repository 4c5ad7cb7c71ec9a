"""All that waits for `langgraph.graph`."""

from langgraph.pregel.protocol import PregelProtocol

from agno_port.bridges.langgraph.mixed import markers, nested  # noqa: F401
from agno_port.compiled import CompiledGraph

# So that a LangGraph graph finds ours among its nodes, and can show and edit their state.
PregelProtocol.register(CompiledGraph)
