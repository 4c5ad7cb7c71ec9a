"""An `AgnoWorkflow` as a target: the little of a graph that the judge calls."""

from __future__ import annotations

from typing import Any

from agno_port import AgnoWorkflow
from agno_port.workflow.persistence import SavedThread


class WorkflowTarget:
    store = None

    def __init__(self, workflow: AgnoWorkflow[Any]) -> None:
        self._workflow = workflow.compile()

    @property
    def checkpointer(self) -> Any:
        return self._workflow.state_manager.saver

    def copy(self, update: dict[str, Any]) -> WorkflowTarget:
        """Not a copy: the app's nodes may hold the manager, so it is that one which is lent the saver."""
        if "checkpointer" in update:
            manager = self._workflow.state_manager
            manager.saver = update["checkpointer"]
            manager._keeper.thread = SavedThread(manager.saver, manager.thread_id, manager._keeper.layout)
        return self

    async def ainvoke(self, input: Any, config: dict[str, Any], context: Any = None) -> Any:
        return await self._workflow.ainvoke(input, config, context=context)

    async def aget_state(self, config: dict[str, Any]) -> Any:
        return await self._graph().aget_state(self._address())

    async def aupdate_state(self, config: dict[str, Any], values: Any, as_node: str | None) -> None:
        """The manager makes the edit, as it would for the app. The graph's method is only what is traced."""

        async def edit(*_: Any) -> None:
            await self._workflow.state_manager.update_state(values, *filter(None, [as_node]))

        graph = self._graph()
        graph._edit = edit
        await graph.aupdate_state(self._address(), values)

    def _graph(self) -> Any:
        return self._workflow._runnable().copy({"checkpointer": self.checkpointer})

    def _address(self) -> dict[str, Any]:
        return {"configurable": {"thread_id": self._workflow.state_manager.thread_id}}
