"""All that waits for `langgraph.graph`. Our graphs and builders count as LangGraph's.

Servers test for its classes before they serve a graph, libraries before they take one as an agent, and a
LangGraph graph before it shows the state of one among its nodes.
"""

from agno_port.bridges.langgraph import compat
from agno_port.bridges.langgraph.partial_move import channel_markers, nested  # noqa: F401
from agno_port.compiled import CompiledGraph
from agno_port.state_graph import StateGraph

with compat.expecting_names():
    from langgraph.graph import state

state.CompiledStateGraph.register(CompiledGraph)
# This one takes no registration. Ours comes first, and has each of its public methods.
StateGraph.__bases__ = (*StateGraph.__bases__, state.StateGraph)
