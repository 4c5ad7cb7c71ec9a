"""A node as a compiled graph's `nodes` show it."""

from __future__ import annotations

from typing import Any

from agno_port.graph.actions import is_runnable
from agno_port.graph.plan import Node
from agno_port.graph.settings import FixedAttribute
from agno_port.graph.subgraphs import subgraph_of


def _as_runnable(view: NodeView) -> Any:
    action = view._node.action
    if is_runnable(action.source):
        return action.source
    from langchain_core.runnables import RunnableLambda

    function: Any = action.func or action.afunc
    return RunnableLambda(function, name=view._node.name)


def _subgraphs(view: NodeView) -> list[Any]:
    return [] if (graph := subgraph_of(view._node)) is None else [graph]


class NodeView:
    """What tools and tests read of a node. It cannot be changed."""

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    bound: Any = FixedAttribute(_as_runnable)
    subgraphs = FixedAttribute(_subgraphs)
    metadata: Any = FixedAttribute(lambda view: view._node.spec.metadata)
    retry_policy = FixedAttribute(lambda view: view._node.retry or None)
    cache_policy = FixedAttribute(lambda view: view._node.spec.cache_policy)
    timeout = FixedAttribute(lambda view: view._node.timeout)

    def invoke(self, input: Any, config: Any = None) -> Any:
        """Call the node alone, as a test of it does."""
        return self.bound.invoke(input, config)

    async def ainvoke(self, input: Any, config: Any = None) -> Any:
        return await self.bound.ainvoke(input, config)
