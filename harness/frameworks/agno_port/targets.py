"""An `AgnoWorkflow` and a `to_agno` export as targets: each acts like a graph, for `GraphRunner`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from harness.frameworks.graph_runner import GraphRunner
from harness.frameworks.names import ENGINE_PACKAGE, package_of
from harness.frameworks.protocol import Graph, Runner
from harness.frameworks.saved_threads import in_place_of, is_durable
from harness.patching.wrapping import Wrap

if TYPE_CHECKING:
    from agno_port import AgnoWorkflow, CompiledGraph


class WorkflowRunner(GraphRunner):
    keeps_state = True

    def is_async(self, wanted: bool | None) -> bool:
        return True

    def with_own_storage(self) -> Runner:
        return self  # it has no store and no cache


class WorkflowTarget:
    """The little of a graph that the judge calls, for an `AgnoWorkflow`."""

    store = None

    def __init__(self, workflow: AgnoWorkflow[Any]) -> None:
        self._workflow = workflow.compile()

    @property
    def checkpointer(self) -> Any:
        return self._workflow.state_manager.saver

    def copy(self, update: dict[str, Any]) -> WorkflowTarget:
        """Not a copy: the app's nodes may hold the manager, so it is that one which is lent the saver."""
        from agno_port import observing

        if "checkpointer" in update:
            observing.lend_saver(self._workflow.state_manager, update["checkpointer"])
        return self

    async def ainvoke(self, input: Any, config: dict[str, Any], context: Any = None) -> Any:
        return await self._workflow.ainvoke(input, config, context=context)

    async def aget_state(self, config: dict[str, Any]) -> Any:
        return await self._graph().aget_state(self._thread())

    async def aupdate_state(self, config: dict[str, Any], values: Any, as_node: str | None) -> None:
        await self._graph().aupdate_state(self._thread(), values, as_node)

    def _graph(self) -> CompiledGraph:
        from agno_port import observing

        return observing.graph_of(self._workflow)

    def _thread(self) -> dict[str, Any]:
        return {"configurable": {"thread_id": self._workflow.state_manager.thread_id}}


def is_export(thing: object) -> bool:
    """By its class's name, since importing that class needs Agno."""
    bases = ((package_of(cls.__module__), cls.__name__) for cls in type(thing).__mro__)
    return (ENGINE_PACKAGE, "ExportedWorkflow") in bases


class ExportRunner(GraphRunner):
    fits_assertions = False

    def _compiled(self) -> Graph:
        return self.graph.graph


class ExportTarget:
    """An export, run by Agno's own `run`. What is not a run, such as reading the thread, goes to its graph.

    `wraps` has the probe's wrappers for `invoke` and `ainvoke`, for as long as the probe is installed.
    """

    def __init__(self, workflow: Any, wraps: Mapping[str, Wrap]) -> None:
        from agno_port.checkpoint import InMemorySaver

        self._workflow, self._wraps, graph = workflow, wraps, workflow.source.graph
        if workflow.db is not None:  # it keeps only a thread's end, and a check compares the history
            saver = graph.checkpointer or InMemorySaver()
            saver, workflow.db = saver if is_durable(saver) else in_place_of(workflow.db, saver), None
            graph = graph.copy({"checkpointer": saver})
        self.graph = graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self.graph, name)

    def copy(self, update: dict[str, Any]) -> ExportTarget:
        """The export's steps share its source, so from now on they all run the copy."""
        self._workflow.source.graph = self.graph.copy(update)
        return ExportTarget(self._workflow, self._wraps)

    def invoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        return self._observed("invoke", ExportTarget._run)(self, input, config, context=context)

    async def ainvoke(self, input: Any, config: Any = None, context: Any = None) -> Any:
        return await self._observed("ainvoke", ExportTarget._arun)(self, input, config, context=context)

    def _observed(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        return self._wraps[name](method) if name in self._wraps else method

    def _run(self, input: Any, config: Any, context: Any) -> Any:
        return self._workflow.result(self._workflow.run(**_arguments(input, config, context)))

    async def _arun(self, input: Any, config: Any, context: Any) -> Any:
        return self._workflow.result(await self._workflow.arun(**_arguments(input, config, context)))


def _arguments(input: Any, config: Any, context: Any) -> dict[str, Any]:
    """Those with which `run` or `arun` does what `invoke` would. The input may be None or a Command."""
    extras = {"config": config, "resume": input is None} | ({} if context is None else {"context": context})
    thread_id = ((config or {}).get("configurable") or {}).get("thread_id")
    session_id = None if thread_id is None else str(thread_id)
    return {"input": input, "additional_data": extras, "session_id": session_id, "stream": False}
