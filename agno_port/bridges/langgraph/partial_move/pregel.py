"""Our graphs count as `Pregel`s, also for a program that imports nothing else of LangGraph."""

from langgraph.pregel import Pregel

from agno_port.compiled import CompiledGraph

Pregel.register(CompiledGraph)
