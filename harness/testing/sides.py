"""Running one side of an assertion, so that nothing it changes reaches the other side or the caller."""

from __future__ import annotations

import contextvars
import copy
import functools
import re
from dataclasses import dataclass
from typing import Any

import agno_port
from agno_port import cache, either, store
from harness.formats.outcome import Outcome, Refusal
from harness.formats.trace import Trace
from harness.frameworks.agno_port.workflows import WorkflowTarget
from harness.frameworks.langgraph import classes, self_test
from harness.frameworks.turns import converse
from harness.runner.target import is_async_only, is_builder
from harness.testing.observing import observing
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.ids import UUID
from harness.versions import has_langgraph, unsupported_langgraph

if has_langgraph():
    from langgraph.cache.base import BaseCache
    from langgraph.cache.memory import InMemoryCache

_GRAPHS = (agno_port.CompiledGraph, classes.Pregel)


@dataclass
class Side:
    outcome: Outcome
    error: Exception | None
    input_afterwards: Frozen


def graph_from(given: Any) -> Any:
    """`given` is a graph, compiled or not, or a function that builds one."""
    found = given() if callable(given) and not isinstance(given, _GRAPHS) else given
    if isinstance(found, agno_port.AgnoWorkflow):
        if found is given:
            raise TypeError("a workflow keeps its state from run to run, so give a function that builds it")
        return WorkflowTarget(found)
    graph = found.compile() if is_builder(found) else found
    if not isinstance(graph, _GRAPHS):
        raise TypeError(f"expected a graph, or a function that returns one; got {type(found).__name__}")
    if isinstance(graph, classes.Pregel) and (cause := _self_test_fault()):
        raise RuntimeError(unsupported_langgraph(cause))
    return graph


def needs_async(*graphs: Any) -> bool:
    return any(isinstance(graph, WorkflowTarget) or is_async_only(graph) for graph in graphs)


async def run_side(
    graph: Any, input: Any, turns: list[dict[str, Any]], config: dict[str, Any], context: Any, is_async: bool
) -> Side:
    try:
        input, turns = copy.deepcopy((input, turns))
    except (TypeError, copy.Error) as error:
        raise TypeError(f"each graph needs its own copy of the input, which failed: {error}") from error
    config, context = _own_containers(config), _own_containers(context)
    if isinstance(graph, _GRAPHS):
        graph = graph.copy({"store": _own_store(graph.store), "cache": _empty_cache(graph.cache)})
    with observing() as observer:
        trace, failure = Trace("", observer.runs, stores=observer.stores), None
        try:
            if turns or graph.checkpointer:
                result = await converse(graph, input, turns, config, is_async=is_async, context=context)
            else:
                result = await either.call(is_async, graph, "invoke", input, config, context=context)
            trace.result = freeze(result)
        except Exception as error:
            trace.error, failure = describe(error), error
        if observer.faults:
            raise observer.faults[0]
        outcome = Outcome(trace, refusals=[Refusal(*refusal) for refusal in observer.refused])
        return Side(outcome, failure, _without_generated_ids(freeze(input)))


@functools.cache
def _self_test_fault() -> str | None:
    try:
        with observing() as observer:
            return contextvars.Context().run(self_test.fault, observer)  # outside the caller's run, if any
    except (AttributeError, ImportError) as error:
        return f"{type(error).__name__}: {error}"


def _own_containers(value: Any) -> Any:
    """The objects in a config, such as clients and callbacks, are meant to be shared."""
    if type(value) is dict:
        return {key: _own_containers(item) for key, item in value.items()}
    return type(value)(map(_own_containers, value)) if type(value) in (list, tuple, set) else value


def _own_store(given: Any) -> Any:
    if given is None:
        return None
    if not isinstance(given, store.InMemoryStore | classes.InMemoryStore):
        raise TypeError(
            f"each graph needs its own copy of the store, and a {type(given).__name__} cannot be copied; "
            "compile the graph with an InMemoryStore"
        )
    duplicate = copy.copy(given)  # with the same embeddings
    duplicate._data, duplicate._vectors = copy.deepcopy((given._data, given._vectors))
    return duplicate


def _empty_cache(given: Any) -> Any:
    """From a shared one, the candidate would be served the baseline's writes."""
    if has_langgraph() and isinstance(given, BaseCache) and not isinstance(given, cache.InMemoryCache):
        return InMemoryCache(serde=given.serde)
    return None if given is None else cache.InMemoryCache()


def _without_generated_ids(value: Frozen) -> Frozen:
    """Whether an engine writes its message ids into the caller's objects is not the graph's doing."""
    if isinstance(value, list):
        return list(map(_without_generated_ids, value))
    if not isinstance(value, dict):
        return value
    return {
        key: _without_generated_ids(item)
        for key, item in value.items()
        if not (key == "id" and (item is None or re.fullmatch(UUID, str(item))))
    }
