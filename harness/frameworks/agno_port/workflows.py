"""An `AgnoWorkflow` as a target: the little of a graph that the judge calls."""

from __future__ import annotations

from typing import Any

from agno_port import AgnoWorkflow, observing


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
            observing.lend_saver(self._workflow.state_manager, update["checkpointer"])
        return self

    async def ainvoke(self, input: Any, config: dict[str, Any], context: Any = None) -> Any:
        return await self._workflow.ainvoke(input, config, context=context)

    async def aget_state(self, config: dict[str, Any]) -> Any:
        return await observing.graph_of(self._workflow).aget_state(self._address())

    async def aupdate_state(self, config: dict[str, Any], values: Any, as_node: str | None) -> None:
        """The manager makes the edit, as it would for the app. The graph's method is only what is traced."""
        await observing.graph_of(self._workflow).aupdate_state(self._address(), values, as_node)

    def _address(self) -> dict[str, Any]:
        return {"configurable": {"thread_id": self._workflow.state_manager.thread_id}}
