"""A `to_agno` export as a target: it is run by Agno's own `run`, and observed like the graph that it holds."""

from __future__ import annotations

import copy
import dataclasses
import sys
from typing import Any


def is_export(thing: Any) -> bool:
    module = sys.modules.get("agno_port.bridges.agno.workflow")
    return isinstance(thing, getattr(module, "ExportedWorkflow", ()))


class ExportTarget:
    """What is not a run, such as reading or editing the thread, goes to the graph."""

    def __init__(self, workflow: Any) -> None:
        from agno_port.bridges.agno import exports

        self._exports, self._workflow = exports, workflow
        self.graph: Any = exports.graph_of(workflow)
        self._has_db = workflow.db is not None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.graph, name)

    def copy(self, update: dict[str, Any]) -> ExportTarget:
        """Not a copy: the export's steps share its source, so it is that which is lent the saver."""
        self.graph = self._workflow.source.graph = self.graph.copy(update)
        return self

    def invoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        arguments = self._exports.start_arguments(input, config, context)
        return self._exports.result_in(self._workflow.run(**arguments, stream=False))

    async def ainvoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        arguments = self._exports.start_arguments(input, config, context)
        return self._exports.result_in(await self._workflow.arun(**arguments, stream=False))
