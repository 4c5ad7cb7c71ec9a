"""One way to build a graph for each side: LangGraph's, the same one ported, and ours."""

from typing import Any, NamedTuple

from langgraph import graph as their_graph
from langgraph import prebuilt as their_prebuilt
from langgraph import types as their_types

import agno_port
from benchmarks.engine.figures import LANGGRAPH, NATIVE, PORTED


class Engine(NamedTuple):
    name: str
    graphs: Any  # the module with `StateGraph`
    types: Any
    prebuilt: Any

    def ready(self, graph: Any) -> Any:
        return agno_port.port(graph) if self.name == PORTED else graph


THEIRS = Engine(LANGGRAPH, their_graph, their_types, their_prebuilt)
OURS = Engine(NATIVE, agno_port, agno_port, agno_port)
ENGINES = (THEIRS, THEIRS._replace(name=PORTED), OURS)
