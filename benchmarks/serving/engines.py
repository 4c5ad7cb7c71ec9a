"""One way to build a graph for each side: LangGraph's, the same one ported, and ours."""

from importlib import import_module
from typing import Any, NamedTuple

from benchmarks.engine.figures import LANGGRAPH, NATIVE, PORTED


class Engine(NamedTuple):
    """It imports only what its side uses, since a server's memory is measured too."""

    name: str

    @property
    def graphs(self) -> Any:
        return self._module("langgraph.graph")

    @property
    def types(self) -> Any:
        return self._module("langgraph.types")

    @property
    def prebuilt(self) -> Any:
        return self._module("langgraph.prebuilt")

    @property
    def func(self) -> Any:
        return self._module("langgraph.func")

    def ready(self, graph: Any) -> Any:
        return import_module("agno_port").port(graph) if self.name == PORTED else graph

    def _module(self, theirs: str) -> Any:
        return import_module("agno_port" if self.name == NATIVE else theirs)


THEIRS, _, OURS = ENGINES = Engine(LANGGRAPH), Engine(PORTED), Engine(NATIVE)
