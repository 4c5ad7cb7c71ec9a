"""From a case's graph to a compiled graph of one engine, whose functions do what the case says."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph.errors import NodeError

from harness.fuzz.cases import END, SEND, Behaviour, Call, Graph, Node, Router, TaskCall
from harness.fuzz.libraries import Library, schema, value_for
from harness.fuzz.scheduler import DeterministicLoop, run_sync
from harness.fuzz.values import Boom, freeze, without_ids

ALIAS = "to "  # before a target in a path map


@dataclass
class CaseContext:
    """What lies outside the graph, and so outlives retries, resumes and a change of engine."""

    loop: DeterministicLoop | None  # for an async case
    has_cache: bool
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

    async def call_tasks(self, tasks: list[TaskCall], entry: dict[str, Any]) -> None:
        """In a sync case it never suspends."""

        async def wait(call: TaskCall, future: Any) -> None:
            try:
                entry["saw"].append(freeze(await future if self.context.loop else future.result()))
            except Boom:
                if not call.is_caught:
                    raise
                self.context.features.add("task: failure caught")

        started = []
        for index, call in enumerate(tasks):
            future = self._task(f"t{index}", call)(len(entry["saw"]))
            if call.is_awaited_last:
                started.append((call, future))
            else:
                await wait(call, future)
        for call, future in started:
            await wait(call, future)

    def _task(self, name: str, call: TaskCall) -> Callable[[int], Any]:
        features = ["task", *["task: cached"] * call.is_cached, *["task: calls tasks"] * bool(call.tasks)]
        own = dataclasses.replace(self, label=f"{self.label}@{name}", features=features)

        async def body(number: int, _: None) -> Any:
            entry = own.enter(number)
            await own.call_tasks(call.tasks, entry)
            own.library.get_stream_writer()(own.label)
            return [f"{own.label}#{own._interrupt_and_fail(call, entry)}"]

        policy = own.library.CachePolicy(key_func=lambda number: f"{own.label} {number}")
        decorate = own.library.task(
            name=name,
            retry_policy=_retry(own, call.attempts),
            cache_policy=policy if call.is_cached else None,
        )
        start: Callable[[int], Any] = decorate(_sync_or_async(own, body))
        return start

    def route(self, router: Router, state: Any) -> Any:
        entry = self.enter(state)
        for message in entry["input"].get("messages", ()):
            # For a router LangGraph merges the write apart, and so draws an id that nothing else has.
            message["id"] = without_ids(message["id"])
        visit = self._interrupt_and_fail(router, entry)
        return self._targets(router.routes, visit, ALIAS if router.is_mapped else "")

    def _interrupt_and_fail(self, function: Behaviour | Router | TaskCall, entry: dict[str, Any]) -> int:
        kind = {Router: "router", TaskCall: "task"}.get(type(function), "node")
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
_RUNTIME = "__pregel_runtime"
_NO_COMMAND = {"goto": [], "to_parent": False, "returns_list": False, "overwrites": []}


def build(graph: Graph, library: Library, context: CaseContext, checkpointer: Any, path: str = "") -> Any:
    cache = library.InMemoryCache() if context.has_cache else None
    if graph.returns:
        return _entrypoint(graph, library, context, path, checkpointer=checkpointer, cache=cache)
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
        checkpointer,
        cache=cache,
        interrupt_before=graph.interrupt_before,
        interrupt_after=graph.interrupt_after,
    )


def _entrypoint(graph: Graph, library: Library, context: CaseContext, path: str, **storage: Any) -> Any:
    name, node = next(iter(graph.nodes.items()), ("a", Node()))
    scripted = ScriptedFunction(library, context, path + name, [f"entrypoint: returns {graph.returns}"])

    async def body(input: Any, child: Any) -> Any:
        previous = library.get_config()["configurable"][_RUNTIME].previous
        entry = scripted.enter({"input": input, "previous": previous})
        await _call_child(scripted, child, node.calls or 1, entry)
        await scripted.call_tasks(node.tasks, entry)
        value = scripted.act(node.model_copy(update=_NO_COMMAND), entry)
        return (
            library.entrypoint.final(value=value, save=len(context.visits))
            if graph.returns == "final"
            else value
        )

    child = _child(scripted, node)
    function = _sync_or_async(scripted, body, child and library.runnable(child))
    function.__name__ = name
    return library.entrypoint(retry_policy=_retry(scripted, node.attempts), **storage)(function)


def _retry(scripted: ScriptedFunction, attempts: int) -> Any:
    policy = scripted.library.RetryPolicy
    return (
        policy(max_attempts=attempts, initial_interval=0, jitter=False, retry_on=Boom) if attempts else None
    )


def _action(scripted: ScriptedFunction, node: Node) -> Any:
    child = _child(scripted, node)
    if child and not node.calls:
        return child
    return _function(scripted, node, child and scripted.library.runnable(child))


def _child(scripted: ScriptedFunction, node: Node) -> Any:
    graph = node.subgraph
    return graph and build(
        graph, scripted.library, scripted.context, graph.checkpointer, f"{scripted.label}/"
    )


def _options(scripted: ScriptedFunction, node: Node) -> dict[str, Any]:
    options: dict[str, Any] = {"defer": node.is_deferred, "retry_policy": _retry(scripted, node.attempts)}
    if node.handler is not None:
        handler = ScriptedFunction(
            scripted.library, scripted.context, scripted.label + HANDLER, ["error handler"]
        )
        options["error_handler"] = _handler(handler, node.handler)
    return options


def _function(scripted: ScriptedFunction, node: Node, child: Any) -> Any:
    async def body(state: Any, child: Any) -> Any:
        entry = scripted.enter(state)
        await _call_child(scripted, child, node.calls, entry)
        await scripted.call_tasks(node.tasks, entry)
        return scripted.act(node, entry)

    return _sync_or_async(scripted, body, child)


async def _call_child(scripted: ScriptedFunction, child: Any, times: int, entry: dict[str, Any]) -> None:
    for number in range(times if child else 0):
        input = {"log": [f"call{number}"]}
        entry["saw"].append(
            freeze(await child.ainvoke(input) if scripted.context.loop else child.invoke(input))
        )


def _sync_or_async(scripted: ScriptedFunction, body: Callable[[Any, Any], Any], child: Any = None) -> Any:
    """Both engines find a node's subgraph in its closure, so `child` must be named here."""

    def function(input: Any) -> Any:
        return run_sync(body(input, child))

    async def async_function(input: Any) -> Any:
        await _turn(scripted)
        return await body(input, child)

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
