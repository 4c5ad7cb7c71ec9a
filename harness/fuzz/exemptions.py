"""The only differences allowed: where LangGraph crashes or corrupts, and how it stores deltas.

Two more are never generated: a reducer that changes its left argument, whose write LangGraph may
apply twice, and a tuple in the state, which our savers keep and LangGraph's turn into a list.
"""

from __future__ import annotations

from typing import Any

from harness.fuzz.description import Call, Case, Graph
from harness.fuzz.observing import Seen


def comparable(case: Case, oracle: list[Seen]) -> tuple[list[Seen], str | None]:
    """What LangGraph showed up to the first of those, and its name."""
    for index, (call, seen) in enumerate(zip(case.calls, oracle, strict=False)):
        if _is_empty_resume(call, seen):
            return oracle[:index], "Command(resume=None)"
        if _is_sync_without_saver(case, call):
            return oracle[:index], "sync durability without a saver"
        if _has_placeholder(seen):
            return oracle[:index], "a placeholder checkpoint for a DeltaChannel's writes"
        if case.has_saver and _loses_delta(call, seen, oracle[:index]):
            return oracle[:index], "a caller's write to a DeltaChannel is not saved"
        if call.kind == "edit" and seen.get("result") == "<KeyError>" and _has_asking_router(case.graph):
            return oracle[:index], "interrupt() in a router that update_state runs"
        if "archive" in call.writes and _is_first_command(call, oracle[:index]) and case.has_saver:
            return oracle[:index], "a first Command's write to an accumulating Topic is saved twice"
        if flaw := _flaw_in_saving(case, call, seen) or _mixed_result(call, seen, oracle[:index]):
            unsaved = {part: value for part, value in seen.items() if part not in ("history", "state")}
            return [*oracle[:index], unsaved], flaw
        if seen.get("state") == "<InvalidUpdateError>":
            readable = {part: value for part, value in seen.items() if part != "state"}
            return [*oracle[:index], readable], "unreadable thread after conflicting writes"
    return oracle, None


def _has_placeholder(seen: Seen) -> bool:
    """With `durability="exit"` LangGraph hangs a new thread's deltas on a step -2. We store values whole."""
    history = seen.get("history")
    return isinstance(history, list) and any(snapshot["metadata"]["step"] == -2 for snapshot in history)


def _is_first_command(call: Call, earlier: list[Seen]) -> bool:
    return call.kind == "command" and not any(before.get("history") for before in earlier)


def _mixed_result(call: Call, seen: Seen, earlier: list[Seen]) -> str | None:
    """A saver keeps the first write at each position, so part of an edit lands in its task's old result."""
    if call.kind != "edit" or not earlier:
        return None
    before = _results_in(earlier[-1].get("history"))
    for task, result in _results_in(seen.get("history")).items():
        has_edit = f"'call{len(earlier)}'" in repr(result)
        if has_edit and (before.get(task) is not None or result.keys() != {*call.writes, *call.overwrites}):
            return "the history shows an edit mixed into a task's earlier result"
    return None


def _results_in(history: object) -> dict[str, Any]:
    snapshots = history if isinstance(history, list) else []
    return {task["id"]: task["result"] for snapshot in snapshots for task in snapshot["tasks"]}


def _loses_delta(call: Call, seen: Seen, earlier: list[Seen]) -> bool:
    """A thread's first Command does, and so does an edit as a node whose task has finished."""
    if "delta" not in (*call.writes, *call.overwrites):
        return False
    if _is_first_command(call, earlier):
        return True
    is_saved_edit = call.kind == "edit" and not call.in_subgraph and isinstance(seen.get("result"), dict)
    return is_saved_edit and f"'call{len(earlier)}'" not in repr(_deltas_in(seen.get("history")))


def _deltas_in(history: object) -> list[object]:
    return [snapshot["values"].get("delta") for snapshot in history] if isinstance(history, list) else []


def _flaw_in_saving(case: Case, call: Call, seen: Seen) -> str | None:
    if call.durability == "exit" and ("InvalidUpdateError" in repr(seen) or "<TypeError>" in repr(seen)):
        return "exit durability saves half of a step whose writes cannot be applied"
    if call.durability == "exit" and _leaks_paused_step(case.graph, seen):
        return "exit durability saves a paused step's writes to a join or a Topic early"
    if seen.get("history") == "<InvalidUpdateError>":
        return "unreadable history after two Commands conflict"
    if "'untracked'" in repr([seen.get("history"), seen.get("state")]):
        return "an edit or exit durability saves untracked values"
    return None


def _has_asking_router(graph: Graph) -> bool:
    routers = [graph.entry_router, *(node.router for node in graph.nodes.values())]
    children = [node.subgraph for node in graph.nodes.values() if node.subgraph]
    return any(router and router.questions for router in routers) or any(map(_has_asking_router, children))


def _leaks_paused_step(graph: Graph, seen: Seen) -> bool:
    """LangGraph changes these two kinds of channel in place, under a checkpoint that it has yet to save."""
    state = seen.get("state")
    sources = {source for join in graph.joins for source in join.sources}
    for task in state["tasks"] if isinstance(state, dict) else ():
        node = graph.nodes.get(task["name"])
        has_returned = task["result"] is not None or (node and node.router and node.router.questions)
        if node and has_returned and ("archive" in node.writes or task["name"] in sources):
            return True
    return False


def _is_empty_resume(call: Call, seen: Seen) -> bool:
    return call.kind == "command" and call.resume is None and seen.get("result") == "<UnboundLocalError>"


def _is_sync_without_saver(case: Case, call: Call) -> bool:
    lacks_saver = not case.has_saver or _opts_out(case.graph)
    # A handler may take the crash or a sibling's error hide it, so it need not show.
    return call.durability == "sync" and lacks_saver


def _opts_out(graph: Graph) -> bool:
    children = [node.subgraph for node in graph.nodes.values() if node.subgraph]
    return graph.checkpointer is False or any(map(_opts_out, children))
