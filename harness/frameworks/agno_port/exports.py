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
        self._workflow, graph = workflow, workflow.source.graph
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
        return self._workflow.result(self._workflow.run(**_arguments(input, config, context)))

    async def ainvoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        return self._workflow.result(await self._workflow.arun(**_arguments(input, config, context)))


def _arguments(input: Any, config: Any, context: Any) -> dict[str, Any]:
    """Those with which `run` or `arun` does what `invoke` would. The input may be None or a Command."""
    extras = {"config": config, "resume": input is None} | ({} if context is None else {"context": context})
    thread_id = ((config or {}).get("configurable") or {}).get("thread_id")
    session_id = None if thread_id is None else str(thread_id)
    return {"input": input, "additional_data": extras, "session_id": session_id, "stream": False}
