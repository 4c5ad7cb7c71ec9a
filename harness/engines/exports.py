"""A `to_agno` export as a target: run by Agno's own `run`, and observed like the graph that it holds."""

from __future__ import annotations

import sys
from typing import Any

from agno_port.checkpoint import InMemorySaver


def is_export(thing: Any) -> bool:
    module = sys.modules.get("agno_port.bridges.agno.workflow")
    return isinstance(thing, getattr(module, "ExportedWorkflow", ()))


class ExportTarget:
    """What is not a run, such as reading or editing the thread, goes to the graph."""

    def __init__(self, workflow: Any) -> None:
        from agno_port.bridges.agno import exports

        self._exports, self._workflow = exports, workflow
        graph: Any = exports.graph_of(workflow)
        if workflow.db is not None:  # it keeps only a thread's end, and a check compares the history
            workflow.db = None
            graph = graph.copy({"checkpointer": graph.checkpointer or InMemorySaver()})
        self.graph = graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self.graph, name)

    def copy(self, update: dict[str, Any]) -> ExportTarget:
        """The export's steps share its source, so from now on they all run the copy."""
        self._workflow.source.graph = self.graph.copy(update)
        return ExportTarget(self._workflow)

    def invoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        arguments = self._exports.start_arguments(input, config, context)
        return self._exports.result_in(self._workflow.run(**arguments, stream=False))

    async def ainvoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        arguments = self._exports.start_arguments(input, config, context)
        return self._exports.result_in(await self._workflow.arun(**arguments, stream=False))
