"""Running a target: a graph, a function that returns one, the app's entry function, or a script."""

from __future__ import annotations

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from agno_port import AgnoWorkflow, either
from agno_port.store import InMemoryStore
from agno_port.store.vectors import as_embeddings
from harness.errors import BadInput
from harness.frameworks.agno.conversation import Conversation, is_workflow
from harness.frameworks.agno_port import probe as on_agno_port
from harness.frameworks.agno_port.exports import ExportTarget, is_export
from harness.frameworks.agno_port.workflows import WorkflowTarget
from harness.frameworks.langgraph import classes
from harness.frameworks.langgraph import probe as on_langgraph
from harness.frameworks.turns import converse, on_a_thread
from harness.patching.wrapping import annotations_of, signature_of
from harness.runner import entry, loading, script
from harness.runner.langgraph_json import Index
from harness.versions import has_langgraph

_PROBES = (on_agno_port, on_langgraph)  # ours first: a ported graph passes for both


class Target:
    """Creating one imports the app; `prepare` builds its graph, where that is a step of its own."""

    def __init__(
        self,
        reference: str,
        *,
        has_input: bool,
        is_async: bool | None = None,
        is_served: bool = False,
        index: Index | None = None,
        turns: Callable[[], list[dict[str, Any]]] = list,
        on_defined: script.OnDefined | None = None,
    ) -> None:
        self._has_input = has_input
        self._is_async = is_async
        self._is_served = is_served
        self._turns = turns
        self.is_script = loading.is_file(reference)
        if self.is_script:
            path = loading.existing_file(reference)
            self._found: Any = lambda: script.run(path, on_defined or {})
        else:
            self._found = loading.resolve(reference)
        if not (_is_graph(self._found) or is_builder(self._found) or callable(self._found)):
            raise BadInput(f"{reference}: expected a graph or a function, found {type(self._found).__name__}")
        self._index = _with_its_embedder(index) if index else None

    @property
    def is_graph(self) -> bool:
        """Whether it is a graph or a builder, rather than a function."""
        return _is_graph(self._found) or is_builder(self._found)

    def call_without_input(self, config: dict[str, Any]) -> Callable[[], Any] | None:
        """A function that calls the target, if that takes no input and so is a factory or the whole app."""
        if self.is_graph or entry.takes_input(self._found, has_input=self._has_input):
            return None
        return functools.partial(entry.call, self._found, config)

    def adopt(self, result: Any) -> bool:
        """If such a call's `result` is a graph or a builder, it is the target from now on."""
        if is_graph := _is_graph(result) or is_builder(result):
            self._found = result
        return is_graph

    def prepare(self, config: dict[str, Any]) -> Callable[[Any], Any]:
        """A function from the input to the result.

        A function that takes no input is called here, since only its result says whether it builds a
        graph or is the whole app. If it is the app, the function given back returns that result.
        """
        config = dict(config)
        context = config.pop("context", None)
        if self._is_served:
            return lambda input: asyncio.run(self._serve(input, config, copy.deepcopy(context)))
        found = self._found
        if not (_is_graph(found) or is_builder(found)):
            if entry.takes_input(found, has_input=self._has_input):
                self._refuse_what_needs_a_graph(context)
                return lambda input: entry.call(entry.with_input(found, input), config)
            found = entry.call(found, config)
        if _is_hand_written(found):
            return lambda input: self._hold(found, input, config, copy.deepcopy(context))
        if (graph := _as_graph(found)) is None:
            self._refuse_what_needs_a_graph(context)
            return lambda input: found
        is_async = is_async_only(_inner(graph)) if self._is_async is None else self._is_async
        is_async = is_async or isinstance(graph, WorkflowTarget)
        if self._turns() or getattr(graph, "checkpointer", None):
            finish = asyncio.run if is_async else either.finish
            talk = functools.partial(converse, graph, config=config, is_async=is_async)
            return lambda input: finish(talk(input, self._turns(), context=copy.deepcopy(context)))

        def options() -> dict[str, Any]:
            return {} if context is None else {"context": copy.deepcopy(context)}  # a run may change it

        if is_async:
            return lambda input: asyncio.run(graph.ainvoke(input, config, **options()))
        return lambda input: graph.invoke(input, config, **options())

    async def _serve(self, input: Any, config: dict[str, Any], context: Any) -> Any:
        """As LangGraph's server would: async, on a thread, with a store. A factory gets the config."""
        settings, config = config.get("configurable", {}), on_a_thread(config)
        async with AsyncExitStack() as stack:
            found = self._found
            if not (_is_graph(found) or is_builder(found)):
                found = found(config) if signature_of(found).parameters else found()
            if inspect.isawaitable(found):
                found = await found
            elif isinstance(found, AbstractAsyncContextManager):
                found = await stack.enter_async_context(found)
            elif isinstance(found, AbstractContextManager):
                found = stack.enter_context(found)
            if _is_hand_written(found):
                return await asyncio.to_thread(self._hold, found, input, config, context)
            if (graph := _as_graph(found)) is None:
                raise BadInput(f"a server needs a graph, but the target gives a {type(found).__name__}")
            if context is None:
                context = _context_for(_inner(graph), settings)
            lent = classes.InMemoryStore if has_langgraph() else InMemoryStore
            graph = graph.copy({"store": graph.store or classes.as_lent(lent(index=self._index))})
            is_async = self._is_async is not False or isinstance(graph, WorkflowTarget)
            return await converse(graph, input, self._turns(), config, is_async=is_async, context=context)

    def _hold(self, workflow: Any, input: Any, config: dict[str, Any], context: Any) -> Any:
        conversation = Conversation(workflow, config, is_async=self._is_async, context=context)
        return conversation.hold(input, self._turns())

    def _refuse_what_needs_a_graph(self, context: Any) -> None:
        if self._turns() or context is not None:
            what = "turns need" if self._turns() else "a context needs"
            raise BadInput(
                f"{what} a target that is a graph, or a function without parameters that returns one"
            )


def _with_its_embedder(index: Index) -> Any:
    embed = loading.resolve(index.embed) if loading.is_file(loading.split(index.embed)[0]) else index.embed
    try:
        return index.model_dump(exclude_none=True) | {"embed": as_embeddings(embed)}
    except Exception as error:
        raise BadInput(f"store.index.embed: {index.embed}: {loading.explain(error)}") from error


def _context_for(graph: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The server makes a run's context of its `configurable`, as far as the graph's schema names those."""
    schema = next((probe.context_schema(graph) for probe in _PROBES if probe.is_graph(graph)), None)
    names = {name for cls in getattr(schema, "__mro__", ()) for name in annotations_of(cls)}
    return {name: value for name, value in settings.items() if not names or name in names}


def _is_hand_written(thing: Any) -> bool:
    return is_workflow(thing) and not is_export(thing)


def _as_graph(thing: Any) -> Any:
    """What the judge can call like a compiled graph, or None."""
    graph = thing.compile() if is_builder(thing) else thing
    if is_export(graph):
        return ExportTarget(graph)
    if isinstance(graph, AgnoWorkflow):
        return WorkflowTarget(graph)
    return graph if _is_graph(graph) else None


def _inner(graph: Any) -> Any:
    return graph.graph if isinstance(graph, ExportTarget) else graph


def _is_graph(thing: Any) -> bool:
    bound = getattr(thing, "bound", None)  # a graph behind `with_retry`, `with_types` and the like
    return is_workflow(thing) or any(probe.is_graph(thing) or probe.is_graph(bound) for probe in _PROBES)


def is_builder(thing: Any) -> bool:
    return hasattr(type(thing), "compile") and hasattr(type(thing), "add_node")


def is_async_only(thing: Any) -> bool:
    """Whether a graph has a node, router or tool that only `ainvoke` can run."""
    for probe in _PROBES:
        if probe.is_graph(thing):
            return any(map(is_async_only, probe.callables(thing)))
    if isinstance(getattr(thing, "tools_by_name", None), dict):
        return any(map(is_async_only, thing.tools_by_name.values()))
    if getattr(thing, "afunc", None) or getattr(thing, "coroutine", None):
        return getattr(thing, "func", None) is None
    return inspect.iscoroutinefunction(thing) or inspect.iscoroutinefunction(type(thing).__call__)
