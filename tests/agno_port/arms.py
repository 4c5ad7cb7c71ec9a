"""Pushes one case through LangGraph, the native API and `port()`, each sync and async.

A case is a function of an `Arm`. It builds a graph from the arm's names (`arm.StateGraph`, `arm.Send`,
...), runs it with the arm's methods and returns what it saw. LangGraph is the oracle.
"""

import asyncio
import operator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import langgraph.cache.memory
import langgraph.channels
import langgraph.checkpoint.memory
import langgraph.config
import langgraph.errors
import langgraph.func
import langgraph.graph
import langgraph.managed
import langgraph.prebuilt
import langgraph.runtime
import langgraph.types
from typing_extensions import TypedDict

import agno_port
import agno_port.cache
import agno_port.channels
import agno_port.checkpoint
import agno_port.errors
from agno_port import START

_LANGGRAPH = (
    langgraph.graph,
    langgraph.types,
    langgraph.prebuilt,
    langgraph.channels,
    langgraph.managed,
    langgraph.config,
    langgraph.runtime,
    langgraph.errors,
    langgraph.checkpoint.memory,
    langgraph.cache.memory,
    langgraph.func,
)
_NATIVE = (agno_port, agno_port.channels, agno_port.errors, agno_port.checkpoint, agno_port.cache)


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    x: int


def logs(name):
    """A node that appends its name to `log`."""
    return lambda state: {"log": [name]}


def returns(value):
    return lambda state: value


def fails(error):
    def node(state):
        raise error

    return node


@dataclass(frozen=True)
class Arm:
    """Any other attribute is the name in this arm's library."""

    engine: str
    is_async: bool

    def __getattr__(self, name):
        for module in _NATIVE if self.engine == "native" else _LANGGRAPH:
            if hasattr(module, name):
                return getattr(module, name)
        raise AttributeError(f"{self.engine} has no {name}")

    def graph(self, edges, schema=State, /, **nodes):
        """A builder with paths like `"> a b, a c"`, where `>` is START. Nodes not given just log."""
        builder = schema if isinstance(schema, self.StateGraph) else self.StateGraph(schema)
        paths = [path.replace(">", START).split() for path in edges.split(",")]
        for name in dict.fromkeys([*(name for path in paths for name in path), *nodes]):
            if name != START and name not in builder.nodes:
                builder.add_node(name, nodes.get(name, logs(name)))
        for path in paths:
            for source, target in pairwise(path):
                builder.add_edge(source, target)
        return builder

    def compile(self, graph, **options):
        if not isinstance(graph, self.StateGraph):
            return graph
        compiled = graph.compile(**options)
        return agno_port.port(compiled) if self.engine == "ported" else compiled

    def invoke(self, graph, input, config=None, **options):
        graph = self.compile(graph)
        if self.is_async:
            return asyncio.run(graph.ainvoke(input, config, **options))
        return graph.invoke(input, config, **options)

    def thread(self, builder, **options):
        """The graph with a saver, bound to one thread."""
        return Thread(self, self.compile(builder, checkpointer=self.InMemorySaver(), **options))

    def log(self, graph, config=None):
        """The `log` after a run from nothing."""
        return self.invoke(graph, {"log": []}, config)["log"]

    def stream(self, graph, input, config=None, on_event=id, **options):
        """All the events, followed by `Raised` if the run fails."""
        graph, events = self.compile(graph), []

        def read():
            for event in graph.stream(input, config, **options):
                events.append(event)
                on_event(event)

        async def aread():
            async for event in graph.astream(input, config, **options):
                events.append(event)
                on_event(event)

        error = outcome(asyncio.run, aread()) if self.is_async else outcome(read)
        return events if error is None else [*events, error]


THREAD = {"configurable": {"thread_id": "1"}}


@dataclass
class Thread:
    arm: Arm
    graph: object

    def invoke(self, input, config=THREAD, **options):
        """The result, with each interrupt reduced to its value."""
        return without_ids(self.arm.invoke(self.graph, input, config, **options))

    def resume(self, answer, config=THREAD, **command):
        return self.invoke(self.arm.Command(resume=answer, **command), config)

    def stream(self, input, config=THREAD, **options):
        return without_ids(self.arm.stream(self.graph, input, config, **options))

    def state(self, config=THREAD, **options):
        return self._call("get_state", config, **options)

    def update(self, values, as_node=None, config=THREAD):
        return self._call("update_state", config, values, as_node)

    def history(self, config=THREAD, **options):
        async def collect():
            return [snapshot async for snapshot in self.graph.aget_state_history(config, **options)]

        return (
            asyncio.run(collect())
            if self.arm.is_async
            else list(self.graph.get_state_history(config, **options))
        )

    def steps(self):
        """The history in short, newest first."""
        return [(s.metadata["step"], s.metadata["source"], s.next) for s in self.history()]

    def _call(self, method, *args, **kwargs):
        if self.arm.is_async:
            return asyncio.run(getattr(self.graph, f"a{method}")(*args, **kwargs))
        return getattr(self.graph, method)(*args, **kwargs)


def without_ids(value):
    if type(value).__name__ == "Interrupt":
        return value.value
    if type(value) is dict:
        return {key: without_ids(item) for key, item in value.items()}
    return type(value)(map(without_ids, value)) if type(value) in (list, tuple) else value


def asking(arm, *questions, ran=None):
    """A node that logs the answer to each question."""

    def node(state):
        if ran is not None:
            ran.append(questions[0])
        return {"log": [arm.interrupt(question) for question in questions]}

    return node


ARMS = [Arm(engine, is_async) for engine in ("langgraph", "native", "ported") for is_async in (False, True)]
SYNC = [arm for arm in ARMS if not arm.is_async]
ASYNC = [arm for arm in ARMS if arm.is_async]
OURS = [arm for arm in ARMS if arm.engine != "langgraph"]


class Raised:
    """An exception as an outcome. Only the class name counts: each library has its own words."""

    def __init__(self, kind, error=None):
        self.name = kind if isinstance(kind, str) else kind.__name__
        self.error = error

    def __eq__(self, other):
        return isinstance(other, Raised) and self.name == other.name

    def __repr__(self):
        return f"Raised({self.name})"


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return Raised(type(error), error)


def check(case, expected, arms=ARMS):
    """Every arm gives `expected`, and matches the first arm down to types and key order."""
    seen = {arm: outcome(case, arm) for arm in arms}
    for arm, result in seen.items():
        if result != expected:
            cause = result.error if isinstance(result, Raised) else None
            raise AssertionError(f"{arm}\n    gave {result!r}\nexpected {expected!r}") from cause
        assert repr(result) == repr(seen[arms[0]]), f"{arm}: {result!r} is not {seen[arms[0]]!r}"


def gives(expected, arms=ARMS):
    """Makes a test of a case."""

    def decorate(case):
        def test():
            check(case, expected, arms)

        return test

    return decorate


def raises(kind, arms=ARMS):
    return gives(Raised(kind), arms)
