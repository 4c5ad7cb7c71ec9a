"""From a description to a compiled graph of one engine."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from langgraph.errors import NodeError

from harness.fuzz.acting import ALIAS, Actor, World
from harness.fuzz.description import END, Behaviour, Graph, Node, Router
from harness.fuzz.freezing import Boom, freeze
from harness.fuzz.libraries import Library, schema

START = "__start__"
HANDLER = "!"  # after a node's label


def build(graph: Graph, library: Library, world: World, checkpointer: Any, path: str = "") -> Any:
    builder = library.StateGraph(schema(library, tuple(graph.keys), graph.counts_steps))
    for name, node in graph.nodes.items():
        actor = Actor(library, world, path + name, list(_features_of(graph, name)))
        builder.add_node(name, _action(actor, node), **_options(actor, node))

    def add_edges(source: str, targets: list[str], router: Router | None) -> None:
        for target in targets:
            builder.add_edge(source, target)
        if router is not None:
            kind = "router: mapped" if router.is_mapped else "router: unmapped"
            actor = Actor(library, world, f"{path}{source}>", [kind])
            path_map = {ALIAS + name: name for name in (*graph.nodes, END)} if router.is_mapped else None
            builder.add_conditional_edges(source, lambda state: actor.route(router, state), path_map)

    add_edges(START, graph.entry, graph.entry_router)
    for name, node in graph.nodes.items():
        add_edges(name, node.next, node.router)
    for join in graph.joins:
        builder.add_edge(join.sources, join.target)
    return builder.compile(
        checkpointer, interrupt_before=graph.interrupt_before, interrupt_after=graph.interrupt_after
    )


def _action(actor: Actor, node: Node) -> Any:
    if node.subgraph is None:
        return _function(actor, node)
    child = build(node.subgraph, actor.library, actor.world, node.subgraph.checkpointer, f"{actor.label}/")
    return _caller(actor, node, actor.library.runnable(child)) if node.calls else child


def _options(actor: Actor, node: Node) -> dict[str, Any]:
    options: dict[str, Any] = {"defer": node.is_deferred}
    if node.attempts:
        options["retry_policy"] = actor.library.RetryPolicy(
            max_attempts=node.attempts, initial_interval=0, jitter=False, retry_on=Boom
        )
    if node.handler is not None:
        handler = Actor(actor.library, actor.world, actor.label + HANDLER, ["error handler"])
        options["error_handler"] = _handler(handler, node.handler)
    return options


def _function(actor: Actor, node: Node) -> Callable[..., Any]:
    def function(state: Any) -> Any:
        return actor.act(node, actor.enter(state))

    async def async_function(state: Any) -> Any:
        await _turn(actor)
        return function(state)

    return async_function if actor.world.turnstile else function


def _caller(actor: Actor, node: Node, child: Any) -> Callable[..., Any]:
    """Both engines find a node's subgraph in its closure, so `child` must be named here."""

    def function(state: Any) -> Any:
        entry = actor.enter(state)
        for number in range(node.calls):
            entry["saw"].append(freeze(child.invoke({"log": [f"call{number}"]})))
        return actor.act(node, entry)

    async def async_function(state: Any) -> Any:
        await _turn(actor)
        entry = actor.enter(state)
        for number in range(node.calls):
            entry["saw"].append(freeze(await child.ainvoke({"log": [f"call{number}"]})))
        return actor.act(node, entry)

    return async_function if actor.world.turnstile else function


def _handler(actor: Actor, behaviour: Behaviour) -> Callable[..., Any]:
    def handler(state: Any, error: NodeError) -> Any:
        # Handlers of one node's Sends start in any order, so each keeps its own count of visits.
        place = actor.library.get_config()["metadata"]["langgraph_path"][1]
        label = actor.label.replace(HANDLER, f".{place}{HANDLER}") if isinstance(place, int) else actor.label
        own = dataclasses.replace(actor, label=label)
        entry = own.enter(state)
        entry["saw"].append(freeze({"node": error.node, "error": error.error}))
        return own.act(behaviour, entry)

    async def async_handler(state: Any, error: NodeError) -> Any:
        await _turn(actor)
        return handler(state, error)

    return async_handler if actor.world.turnstile else handler


async def _turn(actor: Actor) -> None:
    assert actor.world.turnstile is not None
    await actor.world.turnstile.wait(actor.label)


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
