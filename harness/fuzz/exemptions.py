"""The only differences from LangGraph that are allowed: where it crashes.

Two more are never generated: a reducer that changes its left argument, whose write LangGraph may
apply twice, and a tuple in the state, which our savers keep and LangGraph's turn into a list.
"""

from __future__ import annotations

from harness.fuzz.description import Call, Case, Graph
from harness.fuzz.observing import Seen


def comparable(case: Case, oracle: list[Seen]) -> tuple[list[Seen], str | None]:
    """What LangGraph showed up to its first crash, and the name of that crash."""
    for index, (call, seen) in enumerate(zip(case.calls, oracle, strict=False)):
        if _is_empty_resume(call, seen):
            return oracle[:index], "Command(resume=None)"
        if _is_sync_without_saver(case, call, seen):
            return oracle[:index], "sync durability without a saver"
        if seen.get("state") == "<InvalidUpdateError>":
            readable = {part: value for part, value in seen.items() if part != "state"}
            return [*oracle[:index], readable], "unreadable thread after conflicting writes"
    return oracle, None


def _is_empty_resume(call: Call, seen: Seen) -> bool:
    return call.kind == "command" and call.resume is None and seen.get("result") == "<UnboundLocalError>"


def _is_sync_without_saver(case: Case, call: Call, seen: Seen) -> bool:
    lacks_saver = not case.has_saver or _opts_out(case.graph)
    # A handler may have taken the crash, so it need not be the result.
    return call.durability == "sync" and lacks_saver and "<AttributeError>" in repr(seen)


def _opts_out(graph: Graph) -> bool:
    children = [node.subgraph for node in graph.nodes.values() if node.subgraph]
    return graph.checkpointer is False or any(map(_opts_out, children))
