"""An `AgnoWorkflow` as a target: the little of a graph that the judge calls."""

from __future__ import annotations

from typing import Any

from agno_port import AgnoWorkflow, dialect
from agno_port.workflow.persistence import SavedThread


class WorkflowTarget:
    def __init__(self, workflow: AgnoWorkflow[Any]) -> None:
        self._workflow = workflow.compile()

    @property
    def checkpointer(self) -> Any:
        return self._workflow.state_manager.saver

    def copy(self, update: dict[str, Any]) -> WorkflowTarget:
        """Not a copy: the app's nodes may hold the manager, so it is that one which is lent the saver."""
        manager = self._workflow.state_manager
        if manager.saver is not None:
            manager.saver = update["checkpointer"]
            manager._keeper.thread = SavedThread(manager.saver, manager.thread_id, manager._keeper.layout)
        return self

    async def ainvoke(self, input: Any, config: dict[str, Any], context: Any = None) -> Any:
        if not isinstance(input, dialect.current().commands) or self.checkpointer:
            return await self._workflow.ainvoke(input, config)
        raise RuntimeError("The workflow cannot be resumed, because its state manager has no saver")

    async def aget_state(self, config: dict[str, Any]) -> Any:
        return await self._graph().aget_state(self._address())

    async def aupdate_state(self, config: dict[str, Any], values: Any, as_node: str | None) -> Any:
        return await self._graph().aupdate_state(self._address(), values, as_node)

    def _graph(self) -> Any:
        return self._workflow._runnable().copy({"checkpointer": self.checkpointer})

    def _address(self) -> dict[str, Any]:
        return {"configurable": {"thread_id": self._workflow.state_manager.thread_id}}
