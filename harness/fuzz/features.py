"""Which features a case really exercised, going by its run on LangGraph and not by its description."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from harness.fuzz.arms import Observation, Seen
from harness.fuzz.cases import Call, Case, Graph


def exercised(case: Case, oracle: Observation) -> set[str]:
    features = {"async" if case.is_async else "sync", "saver" if case.has_saver else "no saver"}
    features |= oracle.features
    before: Seen = {}
    functions: set[str] = set()
    for call, seen in zip(case.calls, oracle.calls, strict=False):
        features.update(_of_run(seen), _of_call(call, seen, before))
        functions.update(entry["function"] for entry in seen["ran"])
        before = seen
    return features | set(_of_subgraphs(case.graph, functions, ""))


def _of_run(seen: Seen) -> Iterator[str]:
    nodes = [entry for entry in seen["ran"] if entry["function"].isalnum()]  # of the root graph
    visits = {(entry["step"], entry["function"]) for entry in nodes}
    if len({step for step, _ in visits}) >= 3:
        yield "three steps or more in a call"
    if max(Counter(step for step, _ in visits).values(), default=0) > 1:
        yield "parallel nodes"
    if max(Counter(name for _, name in visits).values(), default=0) > 1:
        yield "cycle"
    if _has_raised(seen):
        yield f"raised: {seen['result'][1:-1]}"
    elif isinstance(state := seen.get("state"), dict):
        if len(state["interrupts"]) > 1:
            yield "interrupt: in parallel"
        if state["next"] and not state["interrupts"] and isinstance(seen["result"], dict | None) and nodes:
            yield "interrupt: static"


def _of_call(call: Call, seen: Seen, before: Seen) -> Iterator[str]:
    if call.kind == "edit":
        if not _has_raised(seen):
            yield "edit: as a node" if call.as_node else "edit: without as_node"
        return
    if not seen["ran"]:
        return
    yield from (f"stream: {mode}" for mode in call.modes or ("invoke",))
    if call.subgraphs:
        yield "stream: subgraphs"
    if call.durability:
        yield f"durability: {call.durability}"
    state = before.get("state")
    if not isinstance(state, dict):
        return
    if call.kind == "input":
        yield "new input: paused thread" if state["next"] else "new input: finished thread"
    elif call.kind == "continue":
        yield "resume: None"
    elif call.resume and state["interrupts"]:
        yield "resume: bare" if call.resume == "bare" else "resume: by id"
        if call.writes or call.goto:
            yield "resume: with update or goto"
    elif not call.resume:
        yield "Command as input"


def _of_subgraphs(graph: Graph, functions: set[str], path: str) -> Iterator[str]:
    for name, node in graph.nodes.items():
        inside = f"{path}{name}/"
        if node.subgraph and any(function.startswith(inside) for function in functions):
            yield "subgraph: called in a node" if node.calls else "subgraph: as a node"
            yield f"subgraph: checkpointer={node.subgraph.checkpointer}"
            if path:
                yield "subgraph: in a subgraph"
            yield from _of_subgraphs(node.subgraph, functions, inside)


def _has_raised(seen: Seen) -> bool:
    return isinstance(seen["result"], str)
