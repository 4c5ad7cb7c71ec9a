"""From a case's graph to a compiled graph of one engine, whose functions do what the case says."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.errors import NodeError

from harness.fuzz.cases import END, SEND, Behaviour, Call, Graph, Node, Router
from harness.fuzz.libraries import Library, schema, value_for
from harness.fuzz.scheduler import DeterministicLoop
from harness.fuzz.values import Boom, freeze

ALIAS = "to "  # before a target in a path map


@dataclass
class CaseContext:
    """What lies outside the graph, and so outlives retries, resumes and a change of engine."""

    loop: DeterministicLoop | None  # for an async case
    visits: Counter[str] = field(default_factory=Counter)
    ran: list[dict[str, Any]] = field(default_factory=list)
    features: set[str] = field(default_factory=set)


@dataclass
class ScriptedFunction:
    """A node, router or error handler that does what its description says, and notes what it saw."""

    library: Library
    context: CaseContext
    label: str  # the function's path from the root graph
    features: Sequence[str] = ()  # those exercised once it runs

    def enter(self, state: Any) -> dict[str, Any]:
        """Note the visit. Whatever else the function comes to see goes into the returned entry."""
        step = self.library.get_config().get("metadata", {}).get("langgraph_step")
        entry = {"function": self.label, "step": step, "input": freeze(state), "saw": []}
        self.context.ran.append(entry)
        self.context.features.update(self.features)
        return entry

    def act(self, behaviour: Behaviour, entry: dict[str, Any]) -> Any:
        library, features = self.library, self.context.features
        self.library.get_stream_writer()(self.label)
        visit = self._interrupt_and_fail(behaviour, entry)
        mark = f"{self.label}#{visit}"
        update = update_of(library, behaviour, mark)
        features.update(f"key: {key}" for key in update)
        if behaviour.overwrites:
            features.add("Overwrite")
        if not (behaviour.goto or behaviour.to_parent or behaviour.returns_list):
            return update or None
        features.add("Command: PARENT" if behaviour.to_parent else "Command: goto and update")
        command = library.Command(
            update=update or None,
            goto=self._targets(behaviour.goto, visit),
            graph=library.Command.PARENT if behaviour.to_parent else None,
        )
        return [command, {"log": [f"{mark}+"]}] if behaviour.returns_list else command

    def route(self, router: Router, state: Any) -> Any:
        visit = self._interrupt_and_fail(router, self.enter(state))
        return self._targets(router.routes, visit, ALIAS if router.is_mapped else "")

    def _interrupt_and_fail(self, function: Behaviour | Router, entry: dict[str, Any]) -> int:
        kind = "router" if isinstance(function, Router) else "node"
        for number in range(function.questions):
            self.context.features.add(f"interrupt: {'second in a ' if number else 'in a '}{kind}")
            if "/" in self.label:
                self.context.features.add("interrupt: in a subgraph")
            entry["saw"].append(freeze(self.library.interrupt(f"{self.label}?{number}")))
            self.context.features.add("interrupt: answered")
        visit = self.context.visits[self.label]
        self.context.visits[self.label] += 1
        if function.always_fails or visit < function.failures:
            self.context.features.add(f"failure: {kind}, {'always' if function.always_fails else 'at first'}")
            raise Boom
        return visit - function.failures

    def _targets(self, routes: list[list[str]], visit: int, prefix: str = "") -> Any:
        route = routes[visit % len(routes)] if routes else [END]
        if any(target.startswith(SEND) for target in route):
            self.context.features.add("Send")
        targets = targets_of(self.library, route, f"{self.label}#{visit}", prefix)
        return targets[0] if len(targets) == 1 else targets


def update_of(library: Library, writer: Behaviour | Call, mark: str) -> dict[str, Any]:
    return {
        **{key: value_for(key, mark) for key in writer.writes},
        **{key: library.Overwrite(value_for(key, mark)) for key in writer.overwrites},
    }


def targets_of(library: Library, route: list[str], mark: str, prefix: str = "") -> list[Any]:
    return [
        library.Send(target.removeprefix(SEND), {"log": [f"{mark}>{index}"]})
        if target.startswith(SEND)
        else prefix + target
        for index, target in enumerate(route)
    ]


START = "__start__"
HANDLER = "!"  # after a node's label


def build(graph: Graph, library: Library, context: CaseContext, checkpointer: Any, path: str = "") -> Any:
    builder = library.StateGraph(schema(library, tuple(graph.keys), graph.counts_steps))
    for name, node in graph.nodes.items():
        scripted = ScriptedFunction(library, context, path + name, list(_features_of(graph, name)))
        builder.add_node(name, _action(scripted, node), **_options(scripted, node))

    def add_edges(source: str, targets: list[str], router: Router | None) -> None:
        for target in targets:
            builder.add_edge(source, target)
        if router is not None:
            kind = "router: mapped" if router.is_mapped else "router: unmapped"
            scripted = ScriptedFunction(library, context, f"{path}{source}>", [kind])
            path_map = {ALIAS + name: name for name in (*graph.nodes, END)} if router.is_mapped else None
            builder.add_conditional_edges(source, lambda state: scripted.route(router, state), path_map)

    add_edges(START, graph.entry, graph.entry_router)
    for name, node in graph.nodes.items():
        add_edges(name, node.next, node.router)
    for join in graph.joins:
        builder.add_edge(join.sources, join.target)
    return builder.compile(
        checkpointer, interrupt_before=graph.interrupt_before, interrupt_after=graph.interrupt_after
    )


def _action(scripted: ScriptedFunction, node: Node) -> Any:
    if node.subgraph is None:
        return _function(scripted, node)
    child = build(
        node.subgraph,
        scripted.library,
        scripted.context,
        node.subgraph.checkpointer,
        f"{scripted.label}/",
    )
    return _caller(scripted, node, scripted.library.runnable(child)) if node.calls else child


def _options(scripted: ScriptedFunction, node: Node) -> dict[str, Any]:
    options: dict[str, Any] = {"defer": node.is_deferred}
    if node.attempts:
        options["retry_policy"] = scripted.library.RetryPolicy(
            max_attempts=node.attempts, initial_interval=0, jitter=False, retry_on=Boom
        )
    if node.handler is not None:
        handler = ScriptedFunction(
            scripted.library, scripted.context, scripted.label + HANDLER, ["error handler"]
        )
        options["error_handler"] = _handler(handler, node.handler)
    return options


def _function(scripted: ScriptedFunction, node: Node) -> Callable[..., Any]:
    def function(state: Any) -> Any:
        return scripted.act(node, scripted.enter(state))

    async def async_function(state: Any) -> Any:
        await _turn(scripted)
        return function(state)

    return async_function if scripted.context.loop else function


def _caller(scripted: ScriptedFunction, node: Node, child: Any) -> Callable[..., Any]:
    """Both engines find a node's subgraph in its closure, so `child` must be named here."""

    def function(state: Any) -> Any:
        entry = scripted.enter(state)
        for number in range(node.calls):
            entry["saw"].append(freeze(child.invoke({"log": [f"call{number}"]})))
        return scripted.act(node, entry)

    async def async_function(state: Any) -> Any:
        await _turn(scripted)
        entry = scripted.enter(state)
        for number in range(node.calls):
            entry["saw"].append(freeze(await child.ainvoke({"log": [f"call{number}"]})))
        return scripted.act(node, entry)

    return async_function if scripted.context.loop else function


def _handler(scripted: ScriptedFunction, behaviour: Behaviour) -> Callable[..., Any]:
    def handler(state: Any, error: NodeError) -> Any:
        # Handlers of one node's Sends start in any order, so each keeps its own count of visits.
        place = scripted.library.get_config()["metadata"]["langgraph_path"][1]
        label = (
            scripted.label.replace(HANDLER, f".{place}{HANDLER}")
            if isinstance(place, int)
            else scripted.label
        )
        own = dataclasses.replace(scripted, label=label)
        entry = own.enter(state)
        entry["saw"].append(freeze({"node": error.node, "error": error.error}))
        return own.act(behaviour, entry)

    async def async_handler(state: Any, error: NodeError) -> Any:
        await _turn(scripted)
        return handler(state, error)

    return async_handler if scripted.context.loop else handler


async def _turn(scripted: ScriptedFunction) -> None:
    assert scripted.context.loop is not None
    await scripted.context.loop.wait(scripted.label)


def _features_of(graph: Graph, name: str) -> Iterator[str]:
    node = graph.nodes[name]
    if node.is_deferred:
        yield "deferred node"
    if any(join.target == name for join in graph.joins):
        yield "join"
    if node.attempts and (node.failures or node.always_fails):
        yield "retry"
    if graph.counts_steps:
        yield "RemainingSteps"
