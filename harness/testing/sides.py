"""Running one side of an assertion, so that nothing it changes reaches the other side or the caller."""

from __future__ import annotations

import contextvars
import copy
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.capture.order import moments
from harness.formats.outcome import Outcome, Refusal
from harness.formats.trace import Trace
from harness.frameworks import adapters
from harness.frameworks.protocol import Graph, RunInputs, Runner
from harness.observe.observer import Observer
from harness.secrets.scrubber import Secrets
from harness.testing.calls import LiveCalls
from harness.testing.observing import observing
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.ids import UUID
from harness.versions import unsupported_langgraph


@dataclass
class Side:
    outcome: Outcome
    error: Exception | None
    calls: LiveCalls


def graph_from(given: Any) -> Graph:
    """The compiled graph, where `given` is a graph, compiled or not, or a function that builds one."""
    found = given() if callable(given) and adapters.framework_of(given) is None else given
    graph = found.compile() if adapters.is_builder(found) else found
    framework = adapters.framework_of(graph)
    if framework is None or not (runner := _runner(graph)).fits_assertions:
        raise TypeError(f"expected a graph, or a function that returns one; got {type(found).__name__}")
    if runner.keeps_state and found is given:
        raise TypeError("a workflow keeps its state from run to run, so give a function that builds it")
    if cause := _self_test_fault(framework.self_test):
        raise RuntimeError(unsupported_langgraph(cause))
    return graph


def needs_async(*graphs: Graph) -> bool:
    return any(_runner(graph).is_async(None) for graph in graphs)


async def run_side(
    graph: Any,
    input: Any,
    turns: list[dict[str, Any]],
    config: dict[str, Any],
    context: Any,
    is_async: bool,
    secrets: Secrets,
    original_node: Callable[[str], str] = lambda node: node,
) -> Side:
    try:
        input, turns = copy.deepcopy((input, turns))
    except (TypeError, copy.Error) as error:
        raise TypeError(f"each graph needs its own copy of the input, which failed: {error}") from error
    inputs = RunInputs(input, turns, _own_containers(config), _own_containers(context))
    runner = _runner(graph).with_own_storage()
    with observing() as observer:
        observer.original_node = original_node
        calls = LiveCalls(observer, secrets)
        trace, failure = Trace("", observer.runs, stores=observer.stores, details=observer.details), None
        try:
            trace.result = freeze(await runner.run(inputs, is_async=is_async))
        except Exception as error:
            trace.error, failure = describe(error), error
        if observer.faults:
            raise observer.faults[0]
        trace.moments = moments.noted()
        refusals = [Refusal(*refusal) for refusal in observer.refused]
        outcome = Outcome(trace, refusals=refusals, input_afterwards=_without_generated_ids(freeze(input)))
        calls.finish()
        return Side(outcome, failure, calls)


def _runner(graph: Graph) -> Runner:
    runner = adapters.runner_of(graph)
    assert runner is not None
    return runner


@functools.cache
def _self_test_fault(self_test: Callable[[Observer], str | None]) -> str | None:
    try:
        with observing() as observer:
            return contextvars.Context().run(self_test, observer)  # outside any run of the caller's
    except (AttributeError, ImportError) as error:
        return f"{type(error).__name__}: {error}"


def _own_containers(value: Any) -> Any:
    """The objects in a config, such as clients and callbacks, are meant to be shared."""
    if type(value) is dict:
        return {key: _own_containers(item) for key, item in value.items()}
    return type(value)(map(_own_containers, value)) if type(value) in (list, tuple, set) else value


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
